"""The normalisations that a study can name."""

NORMALIZATIONS = {
    "tmm": "fusion_platform.omics.counts:Tmm",
    "tmm-reference": "fusion_platform.omics.counts:ReferenceTmm",
    "deseq2": "fusion_platform.omics.counts:MedianOfRatios",
    "log": "fusion_platform.omics.normalizer:LogValues",
    "ranks": "fusion_platform.omics.normalizer:NormalScores",
    "none": "fusion_platform.omics.normalizer:FilledValues",
}

# Logarithms tame the outliers of counts and linear values. Z-scores may have been taken on any scale, often a linear
# one, so only their order can be trusted.
NORMALIZATION_FOR_UNITS = {"counts": "tmm", "linear": "log", "log2": "none", "zscore": "ranks", "discrete": "none"}
