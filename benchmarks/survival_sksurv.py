"""scikit-survival's side of `benchmarks.survival_speed`, run by the Python of its own environment."""

import json
import sys
import time
import warnings

import numpy as np
import scipy.linalg  # noqa: F401  # it has a BLAS of its own, and only a loaded one can be limited
from sklearn.model_selection import GridSearchCV, StratifiedKFold
from sklearn.preprocessing import StandardScaler
from sksurv.linear_model import CoxnetSurvivalAnalysis
from sksurv.metrics import concordance_index_censored
from sksurv.util import Surv
from threadpoolctl import threadpool_limits


def coxnet(**settings):
    """Its guide's mixture. The path ends at a tenth of the largest penalty, since the rest is slow and overfits."""
    return CoxnetSurvivalAnalysis(l1_ratio=0.9, alpha_min_ratio=0.1, **settings)


def grid_search(values, y, new, splits):
    alphas = coxnet(n_alphas=int(sys.argv[2])).fit(values, y).alphas_
    return GridSearchCV(coxnet(), {"alphas": [[alpha] for alpha in alphas]}, cv=splits).fit(values, y).predict(new)


def one_path_a_fold(values, y, new, splits):
    """Its fastest way: each fit starts from the last penalty's."""
    whole = coxnet(n_alphas=int(sys.argv[2])).fit(values, y)
    scores = np.zeros(len(whole.alphas_))
    for train, test in splits:
        model = coxnet(alphas=whole.alphas_).fit(values[train], y[train])
        risks = (model.predict(values[test], alpha) for alpha in whole.alphas_)
        scores += [concordance_index_censored(y[test]["event"], y[test]["time"], risk)[0] for risk in risks]
    return whole.predict(new, whole.alphas_[scores.argmax()])


def nested(search, values, y, folds):
    wall, cpu, risks = time.perf_counter(), time.process_time(), np.empty(len(y))
    for fold in np.unique(folds):
        train = folds != fold
        scaled = StandardScaler().fit(values[train]).transform(values)
        splits = list(StratifiedKFold(5, shuffle=True, random_state=0).split(scaled[train], y[train]["event"]))
        risks[~train] = search(scaled[train], y[train], scaled[~train], splits)
    return time.perf_counter() - wall, time.process_time() - cpu, risks.tolist()


if __name__ == "__main__":
    warnings.simplefilter("ignore")
    data = np.load(sys.argv[1])
    given = data["values"].astype(float), Surv.from_arrays(data["y"][:, 1] > 0, data["y"][:, 0]), data["folds"]
    chosen = [way for way in (grid_search, one_path_a_fold) if way.__name__ in sys.argv[3:]]
    with threadpool_limits(1):
        ways = {way.__name__.replace("_", " "): nested(way, *given) for way in chosen}
    print(json.dumps(ways))
