"""A survival study of one table, in scikit-survival's environment: `python -m benchmarks.plain.survival FOLDER JOBS`.

As in `fusion run`: ten folds and five by site; in every fit, five more for eight penalties of a nearly pure ridge, and
for whether to focus on 30 features; a baseline hazard from out-of-fold risks; and 1,000 bootstrap draws of the C-index.
It fits one path of penalties a fold, on principal components, and has no further inner folds for the baseline.
"""

import sys
import warnings
from pathlib import Path

import joblib
import numpy as np
import pandas as pd
from sklearn.decomposition import PCA
from sklearn.model_selection import StratifiedGroupKFold, StratifiedKFold
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sksurv.linear_model import CoxnetSurvivalAnalysis
from sksurv.linear_model.coxph import BreslowEstimator
from sksurv.util import Surv

from benchmarks.plain.transforms import Winsoriser

PENALTIES, FOCUS, DRAWS, MONTHS = np.geomspace(100, 0.03, 8), 30, 1000, [12, 36, 60]


def path(values, y):
    """Features x penalties."""
    alphas = PENALTIES * values.var(axis=0).sum() / len(values)
    found = CoxnetSurvivalAnalysis(l1_ratio=1e-6, alphas=alphas, tol=1e-4).fit(values, y).coef_
    return np.pad(found, [(0, 0), (0, len(PENALTIES) - found.shape[1])], "edge")  # a path may end early


def focused_path(values, y):
    """On the features that go most with the martingale residuals."""
    at_risk = y["time"][:, None] <= y["time"]
    residuals = y["event"] - (y["event"] / at_risk.sum(axis=1)) @ at_risk
    best = np.argsort(-np.abs(residuals.astype(values.dtype) @ values))[:FOCUS]
    weights = np.zeros((values.shape[1], len(PENALTIES)))
    weights[best] = path(values[:, best], y)
    return weights


def comparable(y):
    """Samples x samples: whether the first had the event before the second's time."""
    return y["event"][:, None] & (y["time"][:, None] < y["time"])


def search(fit_path, values, y, folds):
    """The best penalty's C-index, its weights and its out-of-fold risks."""
    risks, concordant, pairs = np.empty((len(y), len(PENALTIES))), 0, 0
    for train, test in folds:
        risks[test] = values[test] @ fit_path(values[train], y[train])
        first, second = np.nonzero(comparable(y[test]))
        concordant, pairs = concordant + (risks[test][first] > risks[test][second]).sum(axis=0), pairs + len(first)
    return concordant.max() / pairs, fit_path(values, y)[:, concordant.argmax()], risks[:, concordant.argmax()]


def fit(values, y):
    warnings.simplefilter("ignore")
    prepare = make_pipeline(Winsoriser(), StandardScaler())
    values = prepare.fit_transform(values)
    folds = list(StratifiedKFold(5, shuffle=True, random_state=0).split(values, y["event"]))
    rotate = PCA().fit(values)  # changes no ridge fit, and coordinate descent then needs few passes
    even, weights, risks = search(path, rotate.transform(values), y, folds)
    weights = weights @ rotate.components_
    if values.shape[1] > 100 and (focused := search(focused_path, values, y, folds))[0] > even:
        _, weights, risks = focused
    baseline = BreslowEstimator().fit(risks, y["event"], y["time"]).baseline_survival_
    return prepare, weights, baseline(np.clip(MONTHS, *baseline.domain))


def held_out(values, y, train, test):
    prepare, weights, baseline = fit(values[train], y[train])
    risks = prepare.transform(values[test]) @ weights
    return pd.DataFrame(baseline ** np.exp(risks)[:, None], test, MONTHS).assign(risk=risks)


def bootstrap(rows, y):
    """Harrell's C over pairs of the same fold. Draw 0 is the cohort itself, and all draws are taken at once."""
    folds, risks, count = rows["fold"].to_numpy(), rows["risk"].to_numpy(), len(rows)
    pairs = comparable(y[rows.index]) & (folds[:, None] == folds)
    drawn = np.random.default_rng(0).multinomial(count, np.full(count, 1 / count), DRAWS)
    weights = np.vstack([np.ones(count), drawn])
    right, every = ((weights @ which * weights).sum(axis=1) for which in (pairs & (risks[:, None] > risks), pairs))
    return [right[0] / every[0], *np.quantile(right / every, [0.025, 0.975])]


def main(folder, jobs):
    labels = pd.read_csv(folder / "labels.csv", index_col="sample_id")
    values = pd.read_csv(folder / "table.csv", index_col=0).loc[labels.index].to_numpy(np.float32)
    y = Surv.from_arrays(labels["os_event"], labels["os_months"])
    own = StratifiedKFold(10, shuffle=True, random_state=0).split(values, y["event"])
    by_site = StratifiedGroupKFold(5).split(values, y["event"], labels.index.str[5:7])
    splits = {(name, n): split for name, folds in (("cv", own), ("site", by_site)) for n, split in enumerate(folds)}
    tasks = [joblib.delayed(held_out)(values, y, *split) for split in splits.values()]
    *parts, model = joblib.Parallel(jobs)([*tasks, joblib.delayed(fit)(values, y)])
    joblib.dump(model, folder / "model.joblib")
    risks = pd.concat(parts, keys=splits, names=["scheme", "fold", "row"]).reset_index(["scheme", "fold"])
    risks.set_axis(labels.index[risks.index]).to_csv(folder / "risks.csv")
    metrics = {(scheme, "fused", "c_index"): bootstrap(rows, y) for scheme, rows in risks.groupby("scheme")}
    pd.DataFrame(metrics, ["value", "low", "high"]).T.to_csv(folder / "metrics.csv")


if __name__ == "__main__":
    main(Path(sys.argv[1]), int(sys.argv[2]))
