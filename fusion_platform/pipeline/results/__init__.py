"""The held-out estimates, the audit and the published tables."""
