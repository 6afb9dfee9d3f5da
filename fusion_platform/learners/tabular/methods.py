"""The classifiers that a study can name, and the reductions that can go before them.

A classifier has `fit(values, y, patients)`, `predict_proba(values)` and `classes_`. `y` holds class numbers, in the
study's order of classes. `patients` keeps a patient's samples together in any inner split. One that has a natural
measure of each column's importance leaves it in `importances_`. One that calibrates itself on inner folds also takes
`reselect`, and leaves `confidence_`; `calibration.py` explains both.
"""

LEARNERS = {
    "logistic": "fusion_platform.learners.tabular.logistic:Logistic",
    "svm": "fusion_platform.learners.tabular.svm:Svm",
    "forest": "fusion_platform.learners.tabular.forest:Forest",
    "adaboost": "fusion_platform.learners.tabular.forest:AdaBoost",
    "knn": "fusion_platform.learners.tabular.simple:Knn",
    "nearest-centroid": "fusion_platform.learners.tabular.simple:NearestCentroid",
    "lda": "fusion_platform.learners.tabular.simple:Lda",
    "diagonal-lda": "fusion_platform.learners.tabular.simple:DiagonalLda",
    "cnn": "fusion_platform.learners.tabular.cnn:Cnn",
    "cnn-shallow": "fusion_platform.learners.tabular.cnn:ShallowCnn",
    "nested": "fusion_platform.learners.tabular.nested:NestedChoice",
}

REDUCTIONS = {
    "pca": "fusion_platform.learners.tabular.reduction:Pca",
    "pls": "fusion_platform.learners.tabular.reduction:Pls",
    "importance": "fusion_platform.learners.tabular.reduction:ImportanceFilter",
}
