"""Modalities whose samples are rows of a matrix."""
