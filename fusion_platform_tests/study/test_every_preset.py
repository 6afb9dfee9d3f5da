"""Each preset as `fusion init` writes it, on synthetic data, with only its budgets cut."""

import re

import pytest
from sklearn.metrics import roc_auc_score

from benchmarks.papers import with_shuffled_labels
from fusion_platform.cli.init import PRESETS
from fusion_platform.pipeline.results.tables import Results
from fusion_platform.study.loading import load_study
from fusion_platform_tests.support import preset_data
from fusion_platform_tests.support.loopback_gdc import LoopbackGdc
from fusion_platform_tests.support.running import STUDIES, invoke, results_of

pytestmark = pytest.mark.slow

NAMES = sorted(path.stem for path in PRESETS.glob("*.toml"))
OF_CLASSES = [name for name in NAMES if name != "luad-overall-survival"]
"""That one is run in `outcomes/test_survival_served.py`."""
CUTS = {
    r"sizes = 100, folds = 5": "sizes = [3, 10], folds = 2",
    r"trials = 20": "trials = 2, trees = 10, folds = 2",
    r"epochs = 20, batch_size = 128": "epochs = 6, batch_size = 8",
    r"size = [35]000, compare_sizes = \[.*\]": "size = 50, compare_sizes = [100]",
    r"trees = 50": "trees = 20, components = [1, 4]",
    r'"forest",\n    "adaboost"': '{ method = "forest", trees = 10 },\n    { method = "adaboost", rounds = 3 }',
    r"^(holdout = 0.\d\nrepeats = 10|folds = \d+)$": "holdout = 0.5",
    r"^(inner_folds|by_site|tile_size|encoder) = .*\n": "",
    r"^\[evaluation\]$": "[evaluation]\ninner_folds = 2\ncoverage = false\nby_site = false\nresamples = 20",
    r'"finetune", epochs = 25': '"finetune", epochs = 4, learning_rate = 1e-2, batch_size = 8',
    r'^kind = "radiographs"$': 'kind = "radiographs"\nsize = 96',
}
EXPECTED = {
    "nsclc": {"slide", "rna", "rna:3", "rna:10"},
    "kirc-grade": {"gene", "slide", "isoform", "exon", "junction", "fused:mean"},
    "kirc-survival": {"gene", "slide", "fused:mean"},
    "ov-grade": {"gene", "slide", "fused:mean"},
    "ov-survival": {"gene", "slide", "fused:mean"},
    "luad-stage": {"rna", "rna:100", "rna:cnn-shallow", "rna:svm", "rna:knn", "rna:forest", "rna:adaboost"},
    "lusc-stage": {"rna", "rna:100", "rna:cnn-shallow", "rna:svm", "rna:knn", "rna:forest", "rna:adaboost"},
    "osteosarcoma": {"xray", "rna", "fused:mean"},
    "skcm-braf": {"slide", "clinical", "methylation", "fused:logistic", "fused:slide+clinical"},
}


def small_network(folder):
    """An untrained ResNet to fine-tune, so that nothing is downloaded."""
    import safetensors.torch
    import timm
    import torch

    torch.manual_seed(0)
    safetensors.torch.save_model(timm.create_model("test_resnet"), folder / "small.safetensors")
    return '{ name = "test_resnet", weights = "small.safetensors", input_size = 64 }'


@pytest.fixture(scope="module", params=OF_CLASSES)
def preset(request, tmp_path_factory):
    name, folder = request.param, tmp_path_factory.mktemp(request.param)
    invoke("init", name, "--out", folder)
    path = folder / f"{name}.toml"
    text = path.read_text()
    if name == "kirc-grade":  # with the tables that a user brings
        text = re.sub(r"^# \[modalities.*\n(# .+\n)+", lambda block: block[0].replace("# ", ""), text, flags=re.M)
    for pattern, cut in CUTS.items():
        text = re.sub(pattern, cut, text, flags=re.M)
    encoder = small_network(folder) if name == "nsclc" else '"handcrafted"'
    text = text.replace('kind = "slides"', f'kind = "slides"\ntile_size = 128\nprecision = "fp32"\nencoder = {encoder}')
    path.write_text(f"synthetic = true\n{text}")
    with LoopbackGdc() as gdc, pytest.MonkeyPatch.context() as patch:
        patch.setenv("FUSION_GDC_API", gdc.url)
        if name == "osteosarcoma":
            preset_data.write_bone_cohort(folder)
        elif name == "nsclc":
            preset_data.publish_lung_subtypes(gdc)
        else:
            preset_data.publish_project(gdc, f"TCGA-{name.split('-')[0].upper()}", folder)
        yield path


def auc_of(results, model):
    rows = results.predictions.filter(model=model, scheme="cv")
    y, probabilities = rows["y"].to_numpy(), rows["scores"].to_numpy()
    return sum(roc_auc_score(y == k, probabilities[:, k]) for k in set(y)) / len(set(y))


def test_finds_the_planted_signal_in_every_modality(preset):
    results = results_of(preset)
    assert EXPECTED[preset.stem] <= set(results.predictions["model"])
    aucs = {model: auc_of(results, model) for model in ["fused", *results.run.modalities]}
    assert min(aucs.values()) > 0.85, aucs
    assert results.final_model().modalities.keys() == results.run.modalities.keys()


def test_scores_at_chance_with_shuffled_labels(preset):
    """On 24 held-out patients the AUC of chance has an SD of 0.12. Genes chosen before the split would give 0.95."""
    shuffled = preset.with_stem("shuffled")  # no gene would pass the lung paper's thresholds
    shuffled.write_text(preset.read_text().replace('"limma-mrmr"', '"limma-mrmr", log_fold_change = 0, p_value = 1'))
    auc = auc_of(Results(with_shuffled_labels(shuffled)), "fused")
    assert auc < 0.5 + 2.5 * 0.12


@pytest.mark.parametrize("name", NAMES)
def test_each_preset_has_a_study_on_the_reference_data(reference, name):
    assert load_study(STUDIES / f"{name}.toml").study.cancer_type == name
