"""Site-robust training: the default learners' remedy for features that differ between sites or batches."""
