"""Drafts a study file from a lab's folder, for `fusion init --from`."""
