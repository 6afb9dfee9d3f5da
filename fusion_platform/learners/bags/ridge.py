"""Mean pooling for amounts."""

from fusion_platform.learners.bags.pooling import MeanPooling
from fusion_platform.learners.tabular.ridge import Ridge


class RidgePooling(MeanPooling):
    """Ridge regression on the mean of a sample's tile features."""

    table_learner = Ridge
