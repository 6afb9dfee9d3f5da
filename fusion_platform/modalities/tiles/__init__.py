"""Slides, and tile embeddings made elsewhere."""
