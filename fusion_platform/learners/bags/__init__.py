"""Learners for samples that are bags of tiles."""
