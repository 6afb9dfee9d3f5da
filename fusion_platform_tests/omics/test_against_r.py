"""The stored outputs are R's, on synthetic counts: see from_r/make.R."""

from pathlib import Path

import numpy as np
import polars as pl
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from fusion_platform.learners.selection import mrmr
from fusion_platform.learners.selection.limma import moderated_t
from fusion_platform.learners.selection.rankings import Limma
from fusion_platform.omics.counts import MedianOfRatios, ReferenceTmm, Tmm


def from_r(name):
    return pl.read_csv(Path(__file__).parent / "from_r" / f"{name}.csv", null_values="NA", infer_schema_length=None)


Y = np.repeat([0, 1, 2], [20, 14, 11])
COUNTS = from_r("counts").to_numpy().astype(np.float32)
TRAIN = COUNTS[: len(Y)]
LOG_CPM = from_r("edger_log_cpm").to_numpy()


def test_filter_and_tmm_are_edgers():
    tmm = Tmm().fit(TRAIN, Y)
    assert_array_equal(tmm.kept_, from_r("edger_kept")["gene"])
    assert len(tmm.kept_) < 400
    assert_allclose(tmm.factors(TRAIN[:, tmm.kept_]), from_r("factors")["tmm"][: len(Y)], rtol=1e-6)
    assert_allclose(tmm.transform(TRAIN), LOG_CPM, atol=1e-5)


def test_tmm_against_a_reference_follows_the_kidney_papers_formula():
    factors = from_r("factors")["tmm_against_last"].to_numpy()
    factors = factors / np.exp(np.log(factors[: len(Y)]).mean())
    totals = COUNTS.sum(axis=1, dtype=float)
    expected = np.log2(COUNTS / (totals * factors)[:, None] * totals[: len(Y)].mean() + 1)
    tmm = ReferenceTmm().with_references(COUNTS[-1:]).fit(TRAIN, Y)
    assert_allclose(tmm.transform(COUNTS), expected[:, tmm.kept_], atol=1e-4)


def test_size_factors_are_deseq2s_for_training_and_new_samples():
    sizes = from_r("factors")["deseq2"].to_numpy()
    deseq = MedianOfRatios().fit(TRAIN, Y)
    assert_allclose(deseq.depths(COUNTS[:, deseq.kept_]), sizes, rtol=1e-6)
    assert_allclose(deseq.transform(COUNTS), np.log2(COUNTS[:, deseq.kept_] / sizes[:, None] + 1), atol=1e-5)


def test_moderated_t_is_limmas():
    expected, ours = from_r("limma"), moderated_t(LOG_CPM, Y)
    assert_allclose(ours.log_fold_changes.T, expected.select("^change.*$"), atol=1e-6)
    assert_allclose(ours.t.T, expected.select("^t.*$"), atol=1e-5)
    assert_allclose(ours.adjusted_p.T, expected.select(r"^p\..*$"), rtol=1e-4)
    assert_allclose(ours.f, expected["f"], rtol=1e-4)


@pytest.mark.parametrize(("coverage", "contrasts"), [(0, 1), (1, 2), (2, 3), (None, 3)])
def test_a_gene_must_pass_more_contrasts_than_the_coverage(coverage, contrasts):
    genes = Limma(log_fold_change=1.5, coverage=coverage).passing(LOG_CPM, Y, 1)
    assert_array_equal(np.sort(genes), np.flatnonzero(from_r("limma")["passed"] >= contrasts))


def test_mrmr_is_prazniks():
    expected, two_classes = from_r("praznik"), (Y == 0) ^ (np.arange(len(Y)) % 6 == 5)
    assert_array_equal(mrmr.by_information(LOG_CPM, Y, 30), expected["all"])
    assert_array_equal(mrmr.by_information(LOG_CPM, two_classes, 30), expected["two"])
    assert_array_equal(mrmr.by_information(LOG_CPM[14:36], Y[14:36], 30), expected["few"])
