"""The classifiers that a study can name, and the reductions that can go before them."""

from fusion_platform.core.part import located

LEARNERS = located(
    "learners.tabular",
    logistic="logistic:Logistic",
    svm="svm:Svm",
    forest="forest:Forest",
    adaboost="forest:AdaBoost",
    knn="simple:Knn",
    nearest_centroid="simple:NearestCentroid",
    lda="simple:Lda",
    diagonal_lda="simple:DiagonalLda",
    cnn="cnn:Cnn",
    cnn_shallow="cnn:ShallowCnn",
    pairs="pairs:Pairs",
    nested="nested:NestedChoice",
)
REDUCTIONS = located(
    "learners.tabular", pca="reduction:Pca", pls="reduction:Pls", importance="reduction:ImportanceFilter"
)
