"""The default study in pandas and scikit-learn: `python -m benchmarks.plain.study STUDY OUT JOBS`.

As in `fusion run`: ten folds and five by site, three inner folds in each for the fusion weights and conformal sets,
five more in every fit for the penalty, the temperature and whether to focus on 100 features; a signature of ten; and
1,000 bootstrap draws of patients.
It writes two tables and a joblib file. It has no store, audit, report or registry.
"""

import sys
import warnings
from pathlib import Path

import joblib
import numpy as np
import pandas as pd
from scipy.optimize import minimize
from sklearn.calibration import CalibratedClassifierCV
from sklearn.decomposition import PCA
from sklearn.feature_selection import SelectKBest
from sklearn.linear_model import LogisticRegression, LogisticRegressionCV
from sklearn.model_selection import PredefinedSplit, StratifiedGroupKFold
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer, StandardScaler

from benchmarks.plain.files import read_study
from benchmarks.plain.predict import fuse, score
from benchmarks.plain.transforms import Tmm, Winsoriser

STRENGTHS, FOCUS, DRAWS = np.logspace(-1, 3.5, 10), 100, 1000


def folds_of(labels, count, by="patient"):
    return list(StratifiedGroupKFold(count, shuffle=True, random_state=0).split(labels, labels["label"], labels[by]))


def fit(frame, labels, signature=False):
    labels = labels[labels.index.isin(frame.index)]
    labels = labels.groupby("label").filter(lambda rows: rows["patient"].nunique() >= 5)  # one for each inner fold
    values, y, inner = frame.loc[labels.index].to_numpy(), labels["label"].to_numpy(), folds_of(labels, 5)
    steps = [Tmm()] if (values[0] % 1 == 0).all() else []
    steps += [SelectKBest(k=10)] if signature else []
    prepare = make_pipeline(*steps, Winsoriser(), StandardScaler())
    values = prepare.fit_transform(values, y)
    # A rotation changes no L2 fit, and makes the search on a wide matrix four times shorter.
    rotate = PCA() if values.shape[1] > 2 * len(values) else FunctionTransformer()
    rotated, strengths = rotate.fit_transform(values), STRENGTHS / values.shape[1]
    scores = search(rotated, y, inner, strengths)
    if values.shape[1] > max(len(values), FOCUS):
        best = [SelectKBest(k=FOCUS).fit(values[train], y[train]).transform(values) for train, _ in inner]
        focused = np.mean([search(x, y, [fold], STRENGTHS / FOCUS) for x, fold in zip(best, inner, strict=True)], 0)
        if focused.max() > scores.max():
            model = make_pipeline(SelectKBest(k=FOCUS), LogisticRegression(C=STRENGTHS[focused.argmax()] / FOCUS))
            return make_pipeline(prepare, calibrated(model, values, y, inner))
    model = LogisticRegression(C=strengths[scores.argmax()])
    return make_pipeline(prepare, rotate, calibrated(model, rotated, y, inner))


def search(values, y, folds, strengths):
    """Each strength's mean held-out log likelihood."""
    options = {"scoring": "neg_log_loss", "l1_ratios": (0,), "use_legacy_attributes": False, "refit": False}
    return LogisticRegressionCV(Cs=strengths, cv=folds, **options).fit(values, y).scores_.mean(axis=(0, 1))


def calibrated(model, values, y, folds):
    return CalibratedClassifierCV(model, method="temperature", cv=folds, ensemble=False).fit(values, y)


def held_out(frames, train, test, signature=False):
    models = {name: fit(frame, train, signature) for name, frame in frames.items()}
    return score(models, {name: frame[frame.index.isin(test.index)] for name, frame in frames.items()})


def weigh(scores, labels):
    """The weights with the least log loss, and the probability that 95% of each class reach under them."""
    truth = pd.get_dummies(labels["label"])

    def of_true_class(weights):
        return fuse(scores, dict(zip(scores, weights, strict=True))).where(truth)

    def loss(weights):
        return -np.nanmean(np.log(of_true_class(weights) + 1e-6))

    weights = minimize(loss, np.ones(len(scores)), bounds=[(1e-3, 1)] * len(scores), tol=1e-4).x
    return dict(zip(scores, weights, strict=True)), of_true_class(weights).quantile(0.05)


def one_split(frames, scheme, train, test):
    warnings.simplefilter("ignore")  # of solvers that stop early at the weakest penalties
    inner = [held_out(frames, train.iloc[rows], train.iloc[others]) for rows, others in folds_of(train, 3)]
    weights, floors = weigh({name: pd.concat(fold[name] for fold in inner) for name in frames}, train)
    scores = held_out(frames, train, test)
    scores["fused"] = fuse(scores, weights)
    if scheme == "cv":
        omics = {name: frame for name, frame in frames.items() if "rna" in name}
        scores |= {f"{name}:signature": part for name, part in held_out(omics, train, test, signature=True).items()}
    table = pd.concat(scores, names=["model", "sample_id"])[floors.index].fillna(0)
    return table.assign(scheme=scheme, predicted=table.idxmax(axis=1), set_size=(table >= floors).sum(axis=1))


def bootstrap(rows, classes):
    """Draw 0 is the cohort itself. All draws at once, as weights: a loop of `roc_auc_score` is far slower."""
    patients, names = pd.factorize(rows["patient"])
    drawn = np.random.default_rng(0).multinomial(len(names), np.full(len(names), 1 / len(names)), DRAWS)
    weights, aucs = np.vstack([np.ones(len(names)), drawn])[:, patients], []
    for name in set(rows["label"]):
        order = np.argsort(rows[name].to_numpy())
        positive = weights[:, order] * (rows["label"] == name).to_numpy()[order]
        below = (weights[:, order] - positive).cumsum(axis=1)
        aucs.append((positive * below).sum(axis=1) / positive.sum(axis=1) / below[:, -1])
    squares = ((rows[classes].to_numpy() - np.equal.outer(rows["label"].to_numpy(), classes)) ** 2).sum(axis=1)
    right, shares = (rows["predicted"] == rows["label"]).to_numpy(), weights / weights.sum(axis=1, keepdims=True)
    draws = pd.DataFrame({"auc": np.mean(aucs, axis=0), "accuracy": shares @ right, "brier": shares @ squares / 2})
    return pd.DataFrame({"value": draws.iloc[0], "low": draws.quantile(0.025), "high": draws.quantile(0.975)})


def main(study, out, jobs):
    warnings.simplefilter("ignore")
    labels, frames = read_study(study)
    own = PredefinedSplit(labels["fold"]).split() if "fold" in labels else folds_of(labels, 10)
    splits = [("cv", *split) for split in own] + [("site", *split) for split in folds_of(labels, 5, "site")]
    tasks = [joblib.delayed(one_split)(frames, name, labels.iloc[a], labels.iloc[b]) for name, a, b in splits]
    finals = [joblib.delayed(fit)(frame, labels) for frame in frames.values()]
    done = joblib.Parallel(jobs)(tasks + finals)

    predictions, classes = pd.concat(done[: len(tasks)]), sorted(set(labels["label"]))
    own = predictions[predictions["scheme"] == "cv"]
    weights, floors = weigh({name: own.loc[name, classes] for name in frames}, labels)
    models = dict(zip(frames, done[len(tasks) :], strict=True))
    columns = {name: frame.columns for name, frame in frames.items()}
    joblib.dump({"models": models, "columns": columns, "weights": weights, "floors": floors}, out / "model.joblib")
    predictions = predictions.join(labels, on="sample_id")
    predictions.to_csv(out / "predictions.csv")
    scored = predictions[predictions["in_paper_table"] == 1] if "in_paper_table" in labels else predictions
    metrics = scored.groupby(["scheme", "model"]).apply(bootstrap, classes)
    metrics.rename_axis(["scheme", "model", "metric"]).to_csv(out / "metrics.csv")


if __name__ == "__main__":
    main(Path(sys.argv[1]), Path(sys.argv[2]), int(sys.argv[3]))
