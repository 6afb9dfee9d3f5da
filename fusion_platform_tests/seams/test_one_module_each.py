"""An outcome and a kind that the package knows nothing of, each from files to a champion that answers."""

import numpy as np
import pandas as pd
import pytest
from sklearn.linear_model import LinearRegression

from fusion_platform import load_model
from fusion_platform.study.source import SourceSpec
from fusion_platform_tests.seams import toy_outcome  # noqa: F401
from fusion_platform_tests.support.running import invoke, results_of

pytestmark = pytest.mark.slow

IDS = [f"P{number:03d}" for number in range(60)]


@pytest.fixture
def letters_kind(monkeypatch):
    """Importing a kind registers it. That is undone here, since other tests list the package's own kinds."""
    monkeypatch.setattr(SourceSpec, "kinds", dict(SourceSpec.kinds))
    from fusion_platform_tests.seams.toy_kind import LettersSpec

    SourceSpec.kinds["letters"] = LettersSpec


def write_study(folder, labels, settings):
    pd.DataFrame({"patient_id": IDS, "label": labels}).to_csv(folder / "labels.csv", index=False)
    common = 'cancer_type = "toy"\nlabels.path = "labels.csv"\nevaluation = { folds = 3, resamples = 100 }\n'
    (folder / "study.toml").write_text(common + settings)
    return folder / "study.toml"


def write_toy_outcome(folder, signal):
    rng = np.random.default_rng(0)
    first, second = rng.normal(8, 1, (2, 60, 3))
    for name, values in {"first": first, "second": second}.items():
        pd.DataFrame(values, IDS, list("ABC")).round(3).to_csv(folder / f"{name}.csv", index_label="sample_id")
    return write_study(
        folder,
        (signal * (first[:, 0] + second[:, 0]) + rng.normal(0, 0.5, 60)).round(3),
        """labels.outcome = "toy"
        modalities.first = { kind = "expression", path = "first.csv", units = "log2" }
        modalities.second = { kind = "expression", path = "second.csv", units = "log2" }""",
    )


def test_a_new_outcome(registry_home, tmp_path):
    printed = invoke("run", write_toy_outcome(tmp_path, 1))
    assert "in_order" in printed and "(champion)" in printed
    [report] = registry_home.glob("reports/toy/*/report.html")
    assert "Share of pairs in order" in report.read_text() and "AUC" not in report.read_text()

    low, high = load_model("toy").predict([{"first": {"A": a, "B": 8, "C": 8}} for a in (7, 9)])["toy"]
    features, labels = pd.read_csv(tmp_path / "first.csv", index_col=0), pd.read_csv(tmp_path / "labels.csv")["label"]
    assert high - low == pytest.approx(2 * LinearRegression().fit(features, labels).coef_[0], abs=1e-3)


def test_a_new_outcome_is_audited(tmp_path):
    blocking = [check.name for check in results_of(write_toy_outcome(tmp_path, 0)).checks if check.blocks]
    assert blocking == ["above_chance"]


def test_a_new_kind(registry_home, letters_kind, tmp_path):
    rng, labels = np.random.default_rng(0), ["even", "rich"] * 30
    (tmp_path / "reads").mkdir()
    for name, label in zip(IDS, labels, strict=True):
        chances = [0.15, 0.35, 0.35, 0.15] if label == "rich" else None
        (tmp_path / "reads" / f"{name}.seq").write_text("".join(rng.choice(list("ACGT"), 60, p=chances)))
    printed = invoke("run", write_study(tmp_path, labels, 'modalities.reads = { kind = "letters", path = "reads" }'))
    assert "(champion)" in printed

    answers = load_model("toy").predict([{"reads": {"letters": text}} for text in ("ACGT", "ACCGGCGT")])
    assert answers["predicted"].tolist() == ["even", "rich"]
