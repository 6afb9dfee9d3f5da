"""The blocks of the report that only survival has."""

import numpy as np
import polars as pl

from fusion_platform.evaluation.blocks import Block, Image, Table, with_interval
from fusion_platform.evaluation.estimates import FUSED, POOLED, Estimates, Row
from fusion_platform.evaluation.plots import draw
from fusion_platform.outcomes.survival import plots
from fusion_platform.outcomes.survival.curves import LifeTable
from fusion_platform.outcomes.survival.hazard_ratios import hazard_ratios, log_rank
from fusion_platform.outcomes.survival.prognosis import RISK_GROUPS
from fusion_platform.outcomes.survival.times import time_in_words

FEW_EVENTS = 30
"""With fewer, the interval of a C-index is over 0.2 wide."""
_AT_A_TIME = ("time_auc", "brier", "predicted_survival", "observed_survival")


def patients_of(estimates: Estimates, scheme: str = "cv") -> pl.DataFrame:
    """The fused model's first prediction for each person, since these statistics take rows as independent."""
    return estimates.fused(scheme).unique("person", keep="first", maintain_order=True)


def verdict(estimates: Estimates, scheme: str) -> str:
    patients = patients_of(estimates, scheme)
    events = int(patients["y"].arr.get(1).sum())
    text = (
        f"Among {len(patients)} {'external' if scheme == 'external' else 'held-out'} patients with {events} events, "
        f"the model's C-index is {estimates.shown('c_index', scheme)}, where 0.5 is chance."
    )
    if ratios := [row for row in hazard_ratios(patients) if row["contrast"].startswith("per SD")]:
        row = ratios[-1]
        adjusted = f", adjusted for {row['adjusted_for']}," * (row["adjusted_for"] != "nothing")
        text += f" The hazard ratio {row['contrast']}{adjusted} is {_ratio_in_words(row)}."
    return text + " So few events make every figure rough." * (events < FEW_EVENTS)


def blocks(estimates: Estimates, times: list[float], unit: str) -> dict[str, list[Block]]:
    """By section."""
    if (patients := patients_of(estimates)).is_empty():
        return {}
    main = estimates.figures.filter(pl.col("model").is_in(list(estimates.main_models)), scheme="cv", fold=POOLED)
    by_time, overall = main.drop_nulls("class").rename({"class": "time"}), main.filter(pl.col("class").is_null())
    last = time_in_words(times[-1], unit)
    return {
        "Results": [
            *_risk_groups(patients, unit),
            estimates.table("at_times", "Figures at each time.", by_time, ["model", "time"], _AT_A_TIME),
        ],
        "Calibration": [
            Image(
                f"Calibration of the {FUSED} model: Kaplan-Meier survival, with its 95% interval, in groups of "
                "patients with like predictions.",
                draw(plots.calibration, patients, times, unit),
            ),
            estimates.table(
                "calibration",
                f"Calibration. The slope and the ratio of events by {last} should be 1; a slope under 1 means "
                f"predictions that are too bold. The Brier score, from 0 (best), is the mean up to {last}.",
                overall.drop("class"),
                ["model"],
                ("calibration_slope", "observed_expected", "integrated_brier"),
            ),
        ],
    }


def _risk_groups(patients: pl.DataFrame, unit: str) -> list[Block]:
    caption = "Held-out patients' survival. The groups are cut at the thirds of the training patients' risks."
    remark = ""
    if test := log_rank(patients["y"].to_numpy(), patients["predicted"].to_numpy()):
        statistic, freedom, p = test
        remark = f"Log-rank p = {p:.2g}"
        caption += f" {remark} (chi-square {statistic:.1f}, {freedom} df)."
    ratios = hazard_ratios(patients)
    shown = [
        {"Contrast": row["contrast"], "Adjusted for": row["adjusted_for"], "Patients": row["patients"]}
        | {"Events": row["events"], "Hazard ratio": _ratio_in_words(row), "p": row["p"]}
        for row in ratios
    ]
    groups = pl.DataFrame(
        {"Group": name, "Patients": len(y), "Events": int(y[:, 1].sum()), f"Median survival, {unit}": _median(y)}
        for name in RISK_GROUPS
        if len(y := patients.filter(predicted=name)["y"].to_numpy())
    )
    blocks: list[Block] = [
        Image(caption, draw(plots.kaplan_meier, patients, unit, remark)),
        Table("risk_groups", "Held-out patients by risk group.", groups),
        Table(
            "hazard_ratios",
            "Held-out hazard ratios, with 95% intervals.",
            pl.DataFrame(ratios),
            pl.DataFrame(shown),
        ),
    ]
    if patients["fold"].n_unique() > 1:
        blocks.append(
            "The log-rank test and the hazard ratios take the folds as independent, though each helped to train the "
            "others' models, so their p-values are somewhat too small. The audit's test against chance allows for that."
        )
    return blocks


def _ratio_in_words(row: Row) -> str:
    return with_interval(row["hazard_ratio"], row["low"], row["high"], ".2f")


def _median(y: np.ndarray) -> str:
    survival = LifeTable.of(y).survival()
    reached = survival.times[survival.values[0, 1:] <= 0.5 + 1e-12]
    return f"{reached[0]:.4g}" if len(reached) else "not reached"
