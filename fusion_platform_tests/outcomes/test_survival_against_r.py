"""Survival's statistics beside those of R's `survival`, which `from_r/make.R` stored."""

from pathlib import Path

import numpy as np
import polars as pl
import pytest

from fusion_platform.outcomes.survival import concordance, metrics
from fusion_platform.outcomes.survival.curves import LifeTable, cumulative_hazard, martingale_residuals
from fusion_platform.outcomes.survival.hazard_ratios import hazard_ratios, log_rank
from fusion_platform.outcomes.survival.prognosis import Prognosis
from fusion_platform.outcomes.survival.times import grid_to

FOLDER = Path(__file__).with_name("from_r")
PATIENTS, R = pl.read_csv(FOLDER / "patients.csv"), dict(pl.read_csv(FOLDER / "figures.csv").rows())
Y, RISK, TIMES = PATIENTS["time", "event"].to_numpy().astype(float), PATIENTS["risk"].to_numpy(), [12.5, 36.5]
ROWS = PATIENTS.with_columns(
    y=Y, scores=RISK[:, None], curve=np.exp(-np.outer(np.exp(RISK), grid_to(TIMES)) / 40), predicted="group"
)


def figures(rows=ROWS, stratum=0, weights=None):
    weights = np.ones((1, len(rows))) if weights is None else weights
    found = metrics.draws(rows.with_columns(stratum=stratum), weights, TIMES, "months")
    return {key: draws[-1] for key, (draws, _) in found.items()}


@pytest.mark.parametrize(
    ("metric", "time", "stratum", "name"),
    [
        ("c_index", None, 0, "harrell"),
        ("c_index", None, "fold", "harrell_within_folds"),
        ("uno_c", None, 0, "uno"),
        ("time_auc", "12.5 months", 0, "auc_12"),
        ("time_auc", "36.5 months", 0, "auc_36"),
        ("brier", "36.5 months", 0, "brier_36"),
        ("integrated_brier", None, 0, "integrated_brier"),
        ("calibration_slope", None, "fold", "slope"),
        ("observed_survival", "36.5 months", 0, "survival_36"),
    ],
)
def test_a_metric_is_rs(metric, time, stratum, name):
    assert figures(stratum=stratum)[metric, time] == pytest.approx(R[name], abs=1e-6)


def test_a_draw_gives_the_figures_of_the_cohort_that_it_stands_for(monkeypatch):
    monkeypatch.setattr(concordance, "_PAIRS_AT_ONCE", 500)
    counts = PATIENTS["weight"].to_numpy()
    weights, repeated = np.vstack([np.ones(len(Y)), counts]), ROWS[np.repeat(np.arange(len(Y)), counts)]
    assert figures(weights=weights)["c_index", None] == pytest.approx(R["harrell_of_a_draw"])
    assert figures(stratum="fold", weights=weights) == pytest.approx(figures(repeated, "fold"), abs=1e-6)


def test_no_figure_is_given_for_a_time_past_the_follow_up():
    found = figures(ROWS.with_columns(y=np.column_stack([Y[:, 0].clip(max=20), Y[:, 1] * (Y[:, 0] < 20)])))
    unknown = {metric for (metric, time), value in found.items() if np.isnan(value) and time != "12.5 months"}
    assert unknown == {"time_auc", "brier", "integrated_brier", "observed_survival", "observed_expected"}
    assert found["time_auc", "12.5 months"] == pytest.approx(R["auc_12"])


def test_the_curves_are_rs():
    assert LifeTable.of(Y).band().at([36])[:, 0] == pytest.approx([R["survival_36_low"], R["survival_36_high"]])
    assert martingale_residuals(Y) == pytest.approx(PATIENTS["martingale"].to_numpy())
    hazard = cumulative_hazard(Y, 0.75 * (RISK - 1), np.ones(len(Y))).at([36]).item()
    assert np.exp(-hazard) == pytest.approx(R["breslow_survival_36"])


def test_the_log_rank_test_and_the_hazard_ratios_are_rs():
    assert log_rank(Y, PATIENTS["group"].to_numpy())[:2] == pytest.approx((R["log_rank"], 2))
    assert log_rank(Y, np.zeros(len(Y))) is None
    _, adjusted, ends, _ = hazard_ratios(ROWS.with_columns(stratum="fold"))
    assert adjusted["adjusted_for"] == "stage and age"
    expected = [R["adjusted"], R["adjusted_low"], R["adjusted_high"], R["high_against_low"]]
    found = [adjusted["hazard_ratio"], adjusted["low"], adjusted["high"], ends["hazard_ratio"]]
    assert found == pytest.approx(expected, rel=1e-5)


def test_a_risk_that_only_restates_the_stage_has_no_adjusted_hazard_ratio():
    rows = ROWS.with_columns(stratum=0, scores=(PATIENTS["stage"] == "III").to_numpy().astype(float)[:, None])
    assert [row["adjusted_for"] for row in hazard_ratios(rows) if "SD" in row["contrast"]] == ["nothing"]


@pytest.mark.parametrize("boldness", [0.2, 1, 5])
def test_the_prognosis_finds_the_true_chances_however_bold_the_risks(boldness):
    random = np.random.default_rng(0)
    truth = random.normal(size=4000)
    death, seen = random.exponential(30 * np.exp(-truth)), random.uniform(0, 80, len(truth))
    y = np.column_stack([np.minimum(death, seen), death <= seen])
    prognosis = Prognosis("months", [12, 36]).fit(boldness * truth[:, None] + 3, y, np.ones(len(y)))
    new = np.array([-1.0, 0, 1])
    assert prognosis.chances(boldness * new + 3) == pytest.approx(np.exp(-np.outer(np.exp(new), [0.4, 1.2])), abs=0.025)
    assert prognosis.percentiles(boldness * new + 3) == pytest.approx([15.9, 50, 84.1], abs=2)
    assert prognosis.groups(boldness * new + 3) == ["low risk", "medium risk", "high risk"]


def test_a_risk_that_pointed_the_wrong_way_in_training_gives_everyone_the_same_chances():
    chances = Prognosis("months", [36]).fit(-RISK[:, None], Y, np.ones(len(Y))).chances(np.array([-2.0, 2]))
    assert chances[:, 0] == pytest.approx([R["survival_36"]] * 2, abs=0.01)
