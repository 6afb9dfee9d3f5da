"""A table model on new samples: names, order, gaps and units. The data is synthetic, but for the last test."""

import numpy as np
import pandas as pd
import polars as pl
import pytest

from fusion_platform.core.errors import FusionError
from fusion_platform.learners.base import Context
from fusion_platform.learners.tabular.logistic import Logistic
from fusion_platform.modalities.table.input_scale import InputScale
from fusion_platform.modalities.table.model import TableModel
from fusion_platform.omics.normalizer import FilledValues, LogValues

IDS = [f"ENSG{number:011d}" for number in range(40)]
SYMBOLS = [f"GENE{number}" for number in range(38)] + ["TWIN", "TWIN"]
SIGNATURE = np.array([3, 0, 7, 11, 20, 31])
Y = np.arange(60) % 2
COUNTS = np.random.default_rng(0).poisson(2 ** np.random.default_rng(1).normal(9 + Y[:, None], 1, (60, 40))) * 1.0
LOG2 = np.log2(COUNTS + 1)
IN_UNITS = {
    "counts": COUNTS,
    "linear": COUNTS / COUNTS.sum(axis=1, keepdims=True) * 1e5,
    "log2": LOG2,
    "zscore": (LOG2 - LOG2.mean(axis=0)) / LOG2.std(axis=0),
    "beta": COUNTS / (COUNTS + 600),
}


def model_of(units="counts", names=IDS, columns=SIGNATURE, file_column=None):
    values = IN_UNITS[units].astype(np.float32)
    normalizer = (LogValues() if units in ("counts", "linear") else FilledValues()).fit(values, Y)
    learner = Logistic(folds=2).fit(normalizer.transform(values)[:, columns], Y, Context(np.arange(60), Y))
    features = pl.DataFrame({"feature": names, "symbol": SYMBOLS, "units": units})
    return TableModel(np.array(names), normalizer, columns, learner).expect(features, values, file_column)


@pytest.fixture(scope="module")
def model():
    return model_of()


def scored(model, *inputs):
    return model.predict(model.prepare(inputs))


def as_trained(model, rows=slice(1), units="counts"):
    return model.predict(IN_UNITS[units][rows].astype(np.float32))


def named(names, values=COUNTS[0]):
    return dict(zip(names, values.tolist(), strict=True))


@pytest.mark.parametrize("form", [dict, pd.Series])
@pytest.mark.parametrize(
    "given",
    [
        named(IDS),
        named(IDS[::-1], COUNTS[0, ::-1]),
        named(IDS) | {"ENSG99999999999": 5, "remark": "words"},
        named([f"{name}.17" for name in IDS]) | {f"{IDS[0]}.17_PAR_Y": 0},
        named(SYMBOLS),
        named([f" {symbol.lower()}" for symbol in SYMBOLS]),
        {IDS[column]: str(COUNTS[0, column]) for column in SIGNATURE},
    ],
    ids=["plain", "reversed", "extras", "versions", "symbols", "typed symbols", "signature only, as text"],
)
def test_spelling_order_and_extra_genes_do_not_matter(model, form, given):
    assert scored(model, form(given)) == pytest.approx(as_trained(model), abs=1e-12)


def test_a_batch_may_mix_spellings_and_scores_as_its_samples_do_alone(model, monkeypatch):
    monkeypatch.setattr("fusion_platform.modalities.table.model._VALUES_PER_BATCH", 7 * len(IDS))
    orders = [np.random.default_rng(row % 3).permutation(38) for row in range(60)]
    inputs = [
        pd.Series(COUNTS[row, order], np.array([IDS, SYMBOLS][row % 2])[order]) for row, order in enumerate(orders)
    ]
    assert scored(model, *inputs) == pytest.approx(as_trained(model, slice(None)), abs=1e-12)
    assert scored(model, inputs[59]) == pytest.approx(as_trained(model, slice(59, 60)), abs=1e-12)


@pytest.mark.parametrize(
    ("given", "message"),
    [
        (named(IDS[4:], COUNTS[0, 4:]), r"lacks 2 of the 6 .* GENE0 \(ENSG00000000000\), GENE3"),
        (named(IDS) | {IDS[7]: None}, f"no value for {IDS[7]}"),
        (named(IDS) | {IDS[7]: float("inf")}, "infinite"),
        (named(IDS) | {IDS[7]: "high"}, f"value of {IDS[7]} is not a number: 'high'"),
        (named([f"{name}.1" for name in IDS]) | {f"{IDS[7]}.2": 4}, "more than one value for GENE7"),
        (COUNTS[0].tolist(), "values by feature name"),
    ],
)
def test_bad_input_names_its_cause(model, given, message):
    with pytest.raises(FusionError, match=message):
        model.prepare([given])


def test_a_symbol_that_two_genes_share_finds_neither():
    with pytest.raises(FusionError, match=f"lacks 1 .*{IDS[38]}"):
        model_of(columns=np.array([0, 1, 38])).prepare([named(SYMBOLS)])


WRONG_UNITS = {
    "counts": ["linear", "log2", "zscore", "beta"],
    "linear": ["counts", "log2", "zscore", "beta"],
    "log2": ["counts", "linear", "zscore"],
    "zscore": ["counts", "linear", "log2"],
    "beta": ["counts", "linear", "log2", "zscore"],
}


@pytest.mark.parametrize("trained", WRONG_UNITS)
def test_other_units_are_refused_and_the_right_ones_never(trained):
    model = model_of(trained)
    model.prepare([model.example(), *(named(IDS, row) for row in IN_UNITS[trained])])
    for given in WRONG_UNITS[trained]:
        with pytest.raises(FusionError, match="wrong units"):
            model.prepare([named(IDS, IN_UNITS[given][0])])


def test_a_few_masked_probes_are_filled_as_in_training():
    model, gapped = model_of("beta"), IN_UNITS["beta"][:1].astype(np.float32)
    gapped[0, 7] = np.nan
    assert scored(model, named(IDS, gapped[0])) == pytest.approx(model.predict(gapped))
    with pytest.raises(FusionError, match="no value for"):
        model.prepare([dict.fromkeys(IDS) | {IDS[0]: 0.5}])


def star_file(path):
    header = "gene_id\tgene_name\tgene_type\tunstranded\tstranded_first\tstranded_second\ttpm_unstranded"
    rows = zip([*IDS, f"{IDS[3]}"], [*SYMBOLS, "GENE3"], [*COUNTS[0], 0], [*IN_UNITS["linear"][0], 0], strict=True)
    lines = [f"{name}.4\t{symbol}\tlncRNA\t{count:.0f}\t0\t0\t{tpm}" for name, symbol, count, tpm in rows]
    lines[-1] = lines[-1].replace(".4", ".4_PAR_Y", 1)
    path.write_text("\n".join([header, "N_unmapped\t\t\t9\t9\t9\t", *lines]))
    return path


@pytest.mark.parametrize(
    "settings", [{}, {"names": [*SYMBOLS[:39], "TWIN#2"]}, {"units": "linear", "file_column": "tpm_unstranded"}]
)
def test_a_star_file_is_read_as_the_study_read_its_own(settings, tmp_path):
    model = model_of(**settings)
    [raw] = model.read(star_file(tmp_path / "new.tsv")).values()
    assert scored(model, raw) == pytest.approx(as_trained(model, units=settings.get("units", "counts")), abs=1e-6)


@pytest.mark.parametrize("turned", [False, True])
def test_a_matrix_may_lie_either_way(model, turned, tmp_path):
    matrix = pd.DataFrame(COUNTS[:3, :38], ["a", "b", "c"], SYMBOLS[:38])
    (matrix.T if turned else matrix).to_csv(tmp_path / "new.csv")
    found = model.read(tmp_path / "new.csv")
    assert list(found) == ["a", "b", "c"]
    assert scored(model, *found.values()) == pytest.approx(as_trained(model, slice(3)), abs=1e-12)


def test_a_file_that_repeats_a_signature_gene_is_refused(model, tmp_path):
    pd.DataFrame({"a": [1, *COUNTS[0]]}, pd.Index([IDS[7], *IDS], name="gene")).to_csv(tmp_path / "new.csv")
    with pytest.raises(FusionError, match="more than one value for GENE7"):
        model.prepare(list(model.read(tmp_path / "new.csv").values()))


@pytest.mark.parametrize("genes", [3, 6, 50])
@pytest.mark.parametrize(
    ("file", "units"), [("nsclc/rna_51_genes.csv", "log2"), ("kirc/kirc_rna_zscores.csv.gz", "zscore")]
)
def test_real_held_out_samples_are_not_taken_for_other_units(reference, file, units, genes):
    table = pd.read_csv(reference / file).select_dtypes("float")
    for seed in range(10):
        chosen = table.sample(genes, axis=1, random_state=seed).sample(frac=1, random_state=seed)
        values = chosen.to_numpy(np.float32)
        InputScale(units).fit(values[:200]).check(values[200:], chosen.columns.to_numpy())
