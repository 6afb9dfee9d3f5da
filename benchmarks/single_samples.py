"""The learner `pairs`, trained on TCGA's RNA-seq and given lung microarrays one sample at a time.

python -m benchmarks.single_samples
"""

import os
import tempfile
from pathlib import Path

import pandas as pd
from sklearn.metrics import roc_auc_score

from fusion_platform.cli.output import print_table
from fusion_platform.registry.packaging import make_bundle
from fusion_platform.serving.predictor import Predictor
from fusion_platform_tests.support.running import results_of

DATA = Path(os.environ.setdefault("FUSION_REFERENCE_DATA", "../shared/data")).resolve()
EXTERNAL = DATA / "lung_external"
TRAINING = {
    "51 genes": (DATA / "nsclc/labels.csv", DATA / "nsclc/rna_51_genes.csv", "log2"),
    "12,673 genes": (EXTERNAL / "labels.csv", EXTERNAL / "tcga_paired_counts.parquet", "linear"),
}
STUDY = """
cancer_type = "pairs"
labels = {{ path = "{}", classes = ["LUAD", "LUSC"] }}
modalities.rna = {{ kind = "expression", path = "{}", units = "{}", learner = "pairs" }}
evaluation = {{ folds = 5, coverage = false, by_site = false }}
"""


def measured(name, folder):
    (folder / "study.toml").write_text(STUDY.format(*TRAINING[name]))
    results = results_of(folder / "study.toml")
    own = results.metrics.filter(scheme="cv", model="fused", fold="pooled").row(0, named=True)
    model, labels = Predictor(make_bundle(results)), pd.read_csv(EXTERNAL / "labels.csv")
    finder = model.bundle.model.modalities["rna"].finder
    yield name, "held-out folds", len(finder.names), own["samples"], own["errors"], own["auc"], None
    for cohort in ("gse3141_bild", "gse29016"):
        truth = labels[(labels.study == cohort) & labels.label.isin(["LUAD", "LUSC"])]
        values = pd.read_parquet(EXTERNAL / f"{cohort}.parquet").set_index("gene")
        answers = pd.concat(model.predict([{"rna": values[sample]}]) for sample in truth.sample_id)
        errors = int((answers.predicted.to_numpy() != truth.label.to_numpy()).sum())
        area = roc_auc_score(truth.label == "LUSC", answers.probability_LUSC)
        found, far = finder.count_found(values.index.tolist()), int(answers.far_from_training.sum())
        yield name, cohort, found, len(truth), errors, float(area), far


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        os.environ["FUSION_HOME"] = f"{scratch}/home"
        rows = [row for name in TRAINING for row in measured(name, Path(scratch))]
    print_table(("trained on", "tested on", "genes", "samples", "errors", "auc", "flagged far"), rows)
