"""Expression and methylation studies, on synthetic files in the real formats."""

import numpy as np
import polars as pl
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from fusion_platform.core import persistence
from fusion_platform.core.errors import FusionError
from fusion_platform.core.items import Item
from fusion_platform.core.matrix import Matrix
from fusion_platform.modalities.training import MAIN
from fusion_platform.sources.omics.panels import read_panel
from fusion_platform.store import matrices
from fusion_platform.store.objects import Store
from fusion_platform_tests.support.running import results_of

SAMPLES = [f"TCGA-AA-{number:04d}-01A" for number in range(40)]
Y = np.arange(len(SAMPLES)) % 2
GENES = [f"G{number}" for number in range(80)]
PLANTED = set(GENES[:6])


def counts():
    random = np.random.default_rng(0)
    means = random.uniform(100, 1000, len(GENES)) * random.uniform(0.5, 2, (len(Y), 1))
    means[Y == 1, :6] *= 8
    return random.negative_binomial(20, 20 / (20 + means))


def study(folder, settings="", values=None, kind="expression", labelled=None):
    """`values` go in a matrix, unless the folder `omics` holds files already."""
    path = "omics" if (folder / "omics").exists() else "omics.csv"
    table = pl.DataFrame(counts() if values is None else values, GENES, orient="row")
    table.insert_column(0, pl.Series("sample_id", SAMPLES)).write_csv(folder / "omics.csv")
    labels = pl.DataFrame({"sample_id": SAMPLES, "label": np.array(["a", "b"])[Y]})
    labels[:labelled].write_csv(folder / "labels.csv")
    (folder / "study.toml").write_text(
        f'cancer_type = "t"\nlabels = {{ path = "labels.csv" }}\nfusion = {{ rule = "mean" }}\n'
        f"evaluation = {{ folds = 2, coverage = false, by_site = false, resamples = 20 }}\n"
        f'[modalities.x]\nkind = "{kind}"\npath = "{path}"\n{settings}'
    )
    return results_of(folder / "study.toml")


def accuracies(results):
    right = (pl.col("predicted") == pl.col("label")).mean()
    return dict(results.predictions.filter(pl.col("model") != "fused").group_by("model").agg(right).rows())


def tables(results):
    run = results.run
    found = run.trainers["x"].tables(run.features("x"), run.folds("x", run.splits)) | results.explanations.tables("x")
    return {name: rows.collect() for name, rows in found.items()}


def model(results, variant=MAIN, split=0):
    run = results.run
    return persistence.load(run.trainers["x"].model(run.fold("x", run.splits[split]), variant).run())


def notes(results):
    return {row["check"]: row for row in results.run.modalities["x"].notes(results.run.features("x"))}


def test_by_default_all_features_are_used_and_a_signature_stands_beside_them(tmp_path):
    results = study(tmp_path)
    assert accuracies(results) == {"x": 1, "x:signature": 1}
    assert model(results).columns is None
    assert type(model(results).normalizer).__name__ == "Tmm"
    found = tables(results)
    assert found["signatures"].filter(fold="final")["rank"].to_list() == list(range(1, 11))
    assert set(found["signatures"].filter(pl.col("rank") <= 6)["feature"]) == PLANTED
    assert len(found["importances"].filter(fold="final")) == np.count_nonzero(
        model(results, split=-1).learner.importances_
    )
    assert set(found["importances"].filter(pl.col("rank") <= 3)["feature"]) <= PLANTED
    assert len(found["training_times"].filter(pl.col("seconds") > 0)) == 3 * 2


def test_the_default_signature_can_be_switched_off_and_never_fails_for_want_of_features(tmp_path):
    assert study(tmp_path, "signature = false").run.trainers["x"].variants() == [MAIN]
    assert len(model(study(tmp_path, "signature = 500"), "signature").columns) == len(GENES)


def test_sizes_and_learners_are_compared_side_by_side(tmp_path):
    settings = """
        selection = { method = "f-test", size = "25%", compare_sizes = [3, "10 %"] }
        learner = "lda"
        compare = ["knn", { method = "knn", neighbors = 1 }]"""
    results = study(tmp_path, settings)
    sizes = {variant: len(model(results, variant).columns) for variant in results.run.trainers["x"].variants()}
    assert sizes == {MAIN: 20, "3": 3, "10%": 8, "knn": 20, "knn-2": 20}
    assert model(results, "knn-2").learner.neighbors == 1
    assert accuracies(results).keys() == {"x", "x:3", "x:10%", "x:knn", "x:knn-2"}


def test_a_nested_choice_is_served_from_the_features_that_it_chose(tmp_path):
    results = study(tmp_path, 'learner = { method = "nested", sizes = 3, folds = 2 }', np.log2(counts() + 1))
    signature = tables(results)["signatures"].filter(fold="final")["feature"].to_list()
    assert set(signature) <= PLANTED
    assert tables(results)["training_times"]["chosen"].str.contains("classifier .*, features").all()
    run = results.run
    served = run.trainers["x"].for_serving(run.fold("x", run.splits[-1]))
    given = [{gene: row[GENES.index(gene)] for gene in signature} for row in np.log2(counts() + 1)]
    assert (served.predict(served.prepare(given)).argmax(axis=1) == Y).mean() > 0.9


@pytest.mark.parametrize(
    "settings",
    [
        'selection = { method = "limma-mrmr", size = 3 }\nlearner = { method = "svm", costs = [1, 4], gammas = [1] }',
        'normalization = "deseq2"\nreduction = "pls"\nlearner = "lda"',
        'normalization = "tmm-reference"\nlearner = { method = "nested", sizes = 2, folds = 2 }',
        'normalization = "ranks"',
    ],
)
def test_held_out_values_do_not_reach_the_model(tmp_path, settings):
    before = study(tmp_path, settings, labelled=36)
    held_out = np.isin(SAMPLES, before.run.fold("x", before.run.splits[0]).test.ids)
    expected, changed = model(before).predict(counts()), counts()
    changed[held_out] = changed[held_out, ::-1] * 3
    assert_array_equal(model(study(tmp_path, settings, changed, labelled=36)).predict(counts()), expected)


def test_the_tmm_reference_is_a_sample_with_no_label(tmp_path):
    normalizer = model(study(tmp_path, 'normalization = "tmm-reference"', labelled=36)).normalizer
    assert np.flatnonzero((counts() == normalizer.reference_).all(axis=1))[0] >= 36
    with pytest.raises(FusionError, match="needs samples of patients with no label"):
        model(study(tmp_path, 'normalization = "tmm-reference"'))


def test_a_panel_limits_the_features_but_not_the_size_factors(tmp_path):
    settings = 'normalization = "deseq2"\npanel = "panel.txt"'
    (tmp_path / "panel.txt").write_text("g2\nG50\nG51\nMISSING\n")
    results = study(tmp_path, settings)
    assert set(tables(results)["signatures"]["feature"]) == {"G2", "G50", "G51"}
    assert tables(results)["importances"].filter(rank=1)["feature"].to_list() == ["G2"] * 3
    assert len(model(results).normalizer.common_) == len(GENES)
    assert (notes(results)["panel"]["value"], notes(results)["panel"]["which"]) == ("3 of 4 found", "MISSING")

    (tmp_path / "panel.txt").write_text("G3\n")
    assert set(tables(study(tmp_path, settings))["signatures"]["feature"]) == {"G3"}
    (tmp_path / "panel.txt").write_text("ENSG00000141510\n")
    with pytest.raises(FusionError, match=r"nothing in .*panel.txt \(ENSG00000141510\).* named like G0"):
        study(tmp_path, settings).run.features("x")


@pytest.mark.parametrize(
    "text",
    [
        "TP53\nENSG00000139687.16\n",
        "\ufeffGene Symbol\r\n tp53 \r\n\r\nENSG00000139687\r\nTP53",
        "gene,why\nTP53,a suppressor\nRB1,another\n",
        "reason\tsymbol\nfirst\tTP53\nsecond\tRB1\n",
        "TP53, RB1\n",
        "TP53\tfirst\nRB1\tsecond\n",
        "# from the literature\nTP53\nRB1\n",
    ],
)
def test_a_panel_is_read_as_people_write_it(tmp_path, text):
    (tmp_path / "panel.txt").write_bytes(text.encode())
    features = pl.DataFrame({"feature": ["TP53|7157", "ENSG00000139687", "X"], "symbol": ["TP53", "RB1", "X"]})
    panel = read_panel(tmp_path / "panel.txt")
    assert panel.matches(features).tolist() == [True, True, False]
    assert panel.absent_from(features) == []


def test_count_files_show_their_depth_and_assigned_share(tmp_path):
    (tmp_path / "omics").mkdir()
    values = counts()
    values[1] //= 100
    values[2] = 0
    for index, (sample, row) in enumerate(zip(SAMPLES, values, strict=True)):
        unassigned = row.sum() * 9 if index == 3 else row.sum() // 4
        lines = [*(f"{gene}\t{count}" for gene, count in zip(GENES, row, strict=True)), f"__no_feature\t{unassigned}"]
        (tmp_path / "omics" / f"{sample}.htseq.counts").write_text("\n".join(lines) + "\n")
    results = study(tmp_path)
    found = notes(results)
    assert found["library size"]["which"] == SAMPLES[1]
    assert found["assigned-read share"]["which"] == SAMPLES[3]
    assert found["assigned-read share"]["value"] == "median 80% (10% to 80%)"
    assert [(e.item[:16], e.reason) for e in results.run.features("x").left_out] == [(SAMPLES[2], "it has no reads")]


def test_the_served_model_reads_the_column_that_the_study_read(tmp_path):
    (tmp_path / "omics").mkdir()
    files = [tmp_path / "omics" / f"{sample}.rna_seq.augmented_star_gene_counts.tsv" for sample in SAMPLES]
    for path, row in zip(files, counts(), strict=True):
        strands = {"unstranded": row[::-1], "stranded_first": row // 50, "stranded_second": row}
        pl.DataFrame({"gene_id": GENES, "gene_name": GENES, **strands}).write_csv(path, separator="\t")
    run = study(tmp_path, 'column = "stranded_second"').run
    (given,) = run.trainers["x"].for_serving(run.fold("x", run.splits[-1])).read(files[0]).values()
    assert dict(given) == dict(zip(GENES, counts()[0], strict=True))


def betas():
    values = np.random.default_rng(0).beta(2, 5, (len(Y), len(GENES)))
    values[Y == 1, 10:30] = 1 - values[Y == 1, 10:30]
    return values


def test_methylation_joins_arrays_on_their_common_probes(tmp_path):
    (tmp_path / "omics").mkdir()
    for index, (sample, row) in enumerate(zip(SAMPLES, betas(), strict=True)):
        probes = range(5, 80) if index < 10 else range(70)  # two arrays
        lines = [f"cg{probe:08d}\t{'NA' if probe == index else row[probe]}\n" for probe in probes]
        (tmp_path / "omics" / f"{sample}.methylation_array.sesame.level3betas.txt").write_text("".join(lines))
    results = study(tmp_path, 'learner = { method = "forest", trees = 15 }\nsignature = false', kind="methylation")
    assert results.run.features("x").dimensions == 65
    assert accuracies(results)["x"] > 0.9
    assert notes(results)["probes without a value"]["value"] == "median 1.5% (up to 1.5%)"


def test_a_methylation_matrix_drops_probes_that_only_one_array_has(tmp_path):
    values = betas()
    values[:14, 0] = np.nan
    assert 0 not in model(study(tmp_path, "", values, "methylation"), split=-1).normalizer.kept_


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ('selection = { method = "f-test", size = "120%" }', "share of them"),
        ('selection = { method = "f-test", size = 0.25 }', "share of them"),
        ('selection = { method = "f-test", size = 81 }', "asks for 81 features, and only 80"),
        ('selection = { method = "limma", p_value = 5 }', "selection.p_value"),
        ('selection = "mrmr"\nsignature = 5', "take the place of `signature`"),
        ('normalization = "voom"', "unknown method 'voom'"),
        ('normalization = "tmm"\nunits = "linear"', "tmm takes counts, and these values are linear"),
        ('compare = [{ method = "knn", k = 3 }]', "compare: knn has no setting 'k'"),
        ('learner = { method = "svm", costs = [] }', "learner.costs"),
        ('learner = { method = "svm", costs = [inf] }', "learner.costs"),
        ('learner = { method = "forest", trees = true }', "learner.trees"),
        ('reduction = { method = "pca", components = 0 }', "reduction.components"),
    ],
)
def test_bad_settings_are_named(tmp_path, settings, message):
    with pytest.raises(FusionError, match=message):
        model(study(tmp_path, settings))


def test_methylation_must_be_beta_values(tmp_path):
    with pytest.raises(FusionError, match="between 0 and 1"):
        model(study(tmp_path, "", betas() * 4 - 2, "methylation"))


def test_a_large_matrix_is_mapped_and_its_cache_mends_itself(home, monkeypatch):
    monkeypatch.setattr(matrices, "MAPPED_FROM", 100)
    monkeypatch.setattr(matrices, "_VALUES_PER_ROW_GROUP", 1000)
    values, stored = betas().astype(np.float32), matrices.StoredMatrix(Store.open(), "key")
    values[3, 4] = np.nan
    stored.write(Matrix([Item(name, name) for name in SAMPLES], np.array(GENES), values))
    assert_allclose(stored.rows(SAMPLES[::-1]), values[::-1])
    matrices._load.cache_clear()
    cache = stored.values_path.with_suffix(".raw")
    cache.write_bytes(cache.read_bytes()[:100])
    assert_allclose(stored.rows(SAMPLES), values)
