"""Rules that combine the modalities' scores or features."""
