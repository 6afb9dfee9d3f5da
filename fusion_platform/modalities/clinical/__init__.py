"""Clinical variables."""
