"""An amount, such as purity or a drug response."""
