"""The default learner of survival from bags."""

from fusion_platform.learners.bags.pooling import MeanPooling
from fusion_platform.learners.tabular.cox import PenalisedCox


class MeanRisk(MeanPooling):
    """Cox regression on the mean of a sample's tile features."""

    table_learner, takes_prior = PenalisedCox, True
