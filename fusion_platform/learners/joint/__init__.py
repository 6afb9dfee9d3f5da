"""A network over all modalities at once."""
