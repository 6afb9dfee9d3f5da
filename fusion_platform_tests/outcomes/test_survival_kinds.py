"""Survival from each kind of modality, on synthetic data."""

import json

import numpy as np
import polars as pl
import pytest

from fusion_platform.demo.aperio import write_svs
from fusion_platform.demo.tissue import draw_slide
from fusion_platform.workflows.heatmap_export import export_heatmaps
from fusion_platform_tests.support.bags import write_h5
from fusion_platform_tests.support.planted_survival import LABELS, follow_up
from fusion_platform_tests.support.running import results_of
from fusion_platform_tests.support.xrays import draw_xray, write_png

pytestmark = [pytest.mark.slow, pytest.mark.usefixtures("home")]


def study_of(folder, log_hazards, modality):
    pl.DataFrame({"patient_id": ids(log_hazards)} | follow_up(log_hazards)).write_csv(folder / "labels.csv")
    (folder / "study.toml").write_text(
        'cancer_type = "kinds"\nevaluation = { folds = 2, resamples = 100 }\n'
        f'[labels]\npath = "labels.csv"\n{LABELS}[modalities.data]\n{modality}'
    )
    return results_of(folder / "study.toml")


def ids(rows):
    return [f"p{number}" for number in range(len(rows))]


def write_matrix(path, values, name):
    table = pl.DataFrame(values, [name.format(column) for column in range(values.shape[1])])
    table.insert_column(0, pl.Series("sample_id", ids(values))).write_csv(path)


def counts_study(folder, effect, depth_effect):
    """The first ten genes rise with the hazard by `effect`, and the depth by `depth_effect`."""
    random = np.random.default_rng(0)
    hazards = random.normal(0, 1.2, 160)
    logs = random.normal(1.5, 1.8, 600) + random.normal(0, 0.3, (160, 600)) + depth_effect * hazards[:, None]
    logs[:, :10] += 3 + effect * hazards[:, None]
    write_matrix(folder / "rna.csv", random.poisson(np.exp(logs)), "GENE{}")
    return study_of(folder, hazards, 'kind = "expression"\npath = "rna.csv"\nunits = "counts"\nsignature = 10')


def test_counts_give_a_signature_of_the_genes_that_matter(tmp_path):
    results = counts_study(tmp_path, effect=0.4, depth_effect=0)
    assert min(results.evaluation.primary(model)["value"] for model in ("data", "data:signature")) > 0.7
    signature = results.tables["signatures"].collect().filter(fold="consensus")["feature"]
    assert len({f"GENE{number}" for number in range(10)}.intersection(signature)) >= 8
    assert not any(check.blocks for check in results.checks)


def test_sequencing_depth_alone_makes_no_champion(tmp_path):
    checks = counts_study(tmp_path, effect=0, depth_effect=0.6).checks
    assert "depth_alone" in [check.name for check in checks if not check.passed]
    assert any(check.blocks for check in checks)


def test_methylation(tmp_path):
    random, hazards = np.random.default_rng(0), np.arange(60) % 2 * 3.0 - 1
    write_matrix(tmp_path / "b.csv", random.beta(3 + 2 * np.outer(hazards, np.arange(80) < 10), 4), "cg{:08}")
    assert study_of(tmp_path, hazards, 'kind = "methylation"\npath = "b.csv"').evaluation.primary()["low"] > 0.55


def test_radiographs(tmp_path):
    random, hazards = np.random.default_rng(0), np.arange(30) % 2 * 4.0 - 1
    for name, hazard in zip(ids(hazards), hazards, strict=True):
        pixels, tumour, _ = draw_xray(random, mottled=hazard > 0)
        write_png(tmp_path / "xrays" / f"{name}.png", pixels)
        write_png(tmp_path / "masks" / f"{name}.png", tumour)
    modality = 'kind = "radiographs"\npath = "xrays"\nmasks = "masks"\nsize = 96'
    assert study_of(tmp_path, hazards, modality).evaluation.primary()["value"] > 0.65


def test_slides(tmp_path):
    hazards = np.arange(16) % 2 * 5.0 - 1
    (tmp_path / "slides").mkdir()
    for number, name in enumerate(ids(hazards)):
        tissue = draw_slide({("LUAD", "LUSC")[number % 2]: 1.0}, np.random.default_rng(number), columns=1, rows=1)
        write_svs(tmp_path / "slides" / f"{name}.svs", tissue[:256, 256:768], mpp=0.499)
    modality = 'kind = "slides"\npath = "slides"\nencoder = "handcrafted"\ntile_size = 128'
    assert study_of(tmp_path, hazards, modality).evaluation.primary()["value"] > 0.65


def test_a_heatmap_of_embeddings_shows_the_tiles_that_raise_the_risk(tmp_path):
    random, hazards = np.random.default_rng(0), np.arange(60) % 2 * 3.0 - 1
    (tmp_path / "bags").mkdir()
    for name, hazard in zip(ids(hazards), hazards, strict=True):
        tiles = random.normal(size=(24, 6)).astype(np.float32)
        tiles[:6, 0] += 8 * (hazard > 0)
        write_h5(tmp_path / "bags" / f"{name}.h5", tiles)
    export_heatmaps(study_of(tmp_path, hazards, 'kind = "embeddings"\npath = "bags"').run, tmp_path, ["p59"], None)
    tiles = json.loads((tmp_path / "data" / "p59.geojson").read_text())["features"]
    risks = [tile["properties"]["measurements"]["Risk"] for tile in tiles]
    assert np.mean(risks[:6]) > np.mean(risks[6:]) + 0.5
    assert (tmp_path / "data" / "p59.jpg").exists()
