import polars as pl
import pytest

from fusion_platform.core.errors import FusionError
from fusion_platform.evaluation.across_studies import variance_across_studies


def figures():
    """Made up, and unbalanced: one study has no slides."""
    rows = []
    for i in range(36):
        cancer, endpoint = ("kirc", "ov")[i % 2], ("grade", "survival")[i // 2 % 2]
        modality = ("gene", "exon", "slide")[i // 4 % 3]
        value = 0.6 + 0.1 * (i % 2) + i * i * 7 % 23 / 200 + 0.03 * ((modality, endpoint) == ("slide", "grade"))
        rows.append({"cancer_type": f"{cancer}-{endpoint}", "modality": modality, "value": value})
    return pl.DataFrame(rows).remove(cancer_type="ov-grade", modality="slide")


def test_agrees_with_r():
    """R's `drop1(lm(value ~ (cancer + endpoint + modality)^2), test = "F")`, and nested `lm`s for the share."""
    found = variance_across_studies(figures()).rows_by_key("term", named=True, unique=True)
    expected = {
        "cancer x endpoint": (1, 0.05516, 0.81640),
        "cancer x modality": (2, 0.04709, 0.95409),
        "endpoint x modality": (2, 2.43530, 0.10982),
    }
    for term, values in expected.items():
        assert [found[term][name] for name in ("df", "f", "p")] == pytest.approx(values, abs=1e-5)
    assert found["cancer"]["share"] == pytest.approx(0.69568593)
    assert (found["residual"]["df"], found["residual"]["share"]) == (23, pytest.approx(0.02128438 / 0.11289697))


def test_a_factor_with_one_level_has_no_row():
    found = variance_across_studies(figures().filter(pl.col("cancer_type").str.starts_with("kirc")))
    assert found["term"].to_list() == ["endpoint", "modality", "endpoint x modality", "residual"]


def test_one_figure_for_each_cell_is_refused():
    with pytest.raises(FusionError, match="differ between the splits"):
        variance_across_studies(figures().filter(modality="gene").unique("cancer_type"))
