"""One of two or more classes."""
