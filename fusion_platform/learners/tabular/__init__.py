"""Learners for samples that are rows of a matrix."""
