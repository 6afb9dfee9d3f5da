"""`evaluation.learning_curve`, on synthetic studies."""

import polars as pl
import pytest

from fusion_platform.core.errors import FusionError
from fusion_platform.report.learning_curve import whether_more_would_help
from fusion_platform.report.writing import report
from fusion_platform_tests.support.planted import Planted
from fusion_platform_tests.support.planted_amounts import planted_amounts
from fusion_platform_tests.support.planted_survival import planted_survival


def asking(planted, shares, folder):
    planted.options["evaluation"] += f"learning_curve = {shares}\n"
    return planted.results(folder)


@pytest.mark.slow
@pytest.mark.parametrize("make", [Planted.make, planted_survival, planted_amounts])
def test_it_ends_at_the_studys_figure_and_refits_nothing_that_exists(make, home, tmp_path):
    planted = make(90)
    before = planted.results(tmp_path)
    assert before.tables["learning_curve"].collect().is_empty()
    stored = {path: path.stat().st_mtime_ns for path in home.glob("store/objects/*/*")}
    results = asking(planted, "[0.5, 0.1, 1]", tmp_path)
    curve = results.tables["learning_curve"].collect()
    assert curve["share"].to_list() == [0.1, 0.5, 1] and curve["patients"].to_list()[1:] == [30, 60]
    assert curve["value"][-1] == pytest.approx(before.evaluation.primary()["value"])
    assert curve["gain"][0] == pytest.approx(curve["value"][-1] - curve["value"][0]) and curve["gain"][0] > 0
    assert results.key != before.key and results.predictions.equals(before.predictions)
    assert stored == {path: path.stat().st_mtime_ns for path in stored}
    assert "From 30 to 60 training patients" in report(results).read_text()


def test_the_subsets_are_nested_stratified_and_of_whole_training_patients(home, tmp_path):
    planted = Planted.make(120)
    planted.labels = planted.labels.with_columns(patient_id=pl.int_range(120) % 60)
    results = asking(planted, "true", tmp_path)
    for split in results.run.splits[:3]:
        quarter, half, most = smaller = results.curve.within([split])
        assert quarter.train < half.train < most.train < split.train
        assert all(one.test == split.test for one in smaller)
        assert results.run.cohort.of_patients(quarter.train)["label"].value_counts()["count"].to_list() == [10, 10]


@pytest.mark.parametrize("shares", ["[25, 50]", "[0]", '"yes"'])
def test_shares_must_be_shares(shares, home, tmp_path):
    with pytest.raises(FusionError, match="learning_curve"):
        asking(Planted.make(), shares, tmp_path)


@pytest.mark.parametrize(
    ("low", "high", "has_signal", "expected"),
    [
        (0.01, 0.09, True, "still rising"),
        (-0.01, 0.015, True, "levelled off"),
        (-0.01, 0.09, True, "too uncertain"),
        (0.01, 0.09, False, "not clearly above chance"),
    ],
)
def test_the_sentence_rests_on_the_gain_from_half(low, high, has_signal, expected):
    columns = {"share": [0.25, 0.5, 1.0], "patients": [25, 50, 100], "gain": [0.2, (low + high) / 2, None]}
    curve = pl.DataFrame(columns | {"gain_low": [0.1, low, None], "gain_high": [0.3, high, None]})
    assert expected in whether_more_would_help(curve, "AUC", has_signal)
