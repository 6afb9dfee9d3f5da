"""From the real lung data to a model that another process finds by its alias."""

import json
import subprocess
import sys

import pytest
from scipy.stats import binom

from fusion_platform_tests.support.running import STUDIES, fusion, results_of
from fusion_platform_tests.support.served import at_training_time

SAMPLE = "TCGA-05-4244-01A"
SCRIPT = """
import json, pathlib, sys
import mlflow

model = mlflow.pyfunc.load_model("models:/fusion-nsclc@champion")
record = {name: pathlib.Path(path) for name, path in json.loads(sys.argv[2]).items()}
print(model.predict([{"sample_id": sys.argv[1], **record}]).to_json(orient="records", double_precision=12))
"""


def assert_better_than_the_paper_with_honest_sets(results):
    figures = results.evaluation.figures.filter(scheme="cv", model="fused", fold="pooled")
    found = {(metric, name): value for metric, name, value in figures.select("metric", "class", "value").iter_rows()}
    assert found["samples", None] == 950 and found["errors", None] < 46
    assert found["set_size", None] < 1.2
    for name in results.run.outcome.columns:
        count = found["samples", name]
        assert found["coverage", name] * count >= binom.ppf(0.025, count, 0.95)


def test_the_lung_study_ends_in_a_champion_that_predicts(reference, home, tmp_path, monkeypatch):
    done = fusion("run", STUDIES / "nsclc.toml")
    assert done.returncode == 0, done.stderr
    assert "models:/fusion-nsclc/1" in done.stdout
    [report] = home.glob("reports/nsclc/*/report.html")
    verdict = report.read_text(encoding="utf-8").split('id="audit"')[0]
    assert "The site code alone predicts" in verdict and "With whole site codes held out, the AUC of slide" in verdict

    results = results_of(STUDIES / "nsclc.toml")
    assert_better_than_the_paper_with_honest_sets(results)
    inputs = {"rna": str(reference / "nsclc/rna_51_genes.csv")}
    for name in ("mirna", "slide"):
        [item] = results.run.cohort.members[name][SAMPLE]
        inputs[name] = next(str(file.path) for file in results.run.files[name].files if file.name == item)
    expected = at_training_time(results).loc[SAMPLE]

    monkeypatch.setenv("MLFLOW_TRACKING_URI", f"sqlite:///{home}/mlflow/mlflow.db")
    monkeypatch.delenv("FUSION_HOME")
    (tmp_path / "app").mkdir()
    command = [sys.executable, "-c", SCRIPT, SAMPLE, json.dumps(inputs)]
    fresh = subprocess.run(command, cwd=tmp_path / "app", capture_output=True, text=True)
    assert fresh.returncode == 0, fresh.stderr
    [answer] = json.loads(fresh.stdout)
    assert (answer["predicted"], answer["model_version"], answer["synthetic"]) == ("LUAD", 1, False)
    assert all(answer[f"weight_{name}"] > 0 for name in inputs) and not answer["far_from_training"]
    assert [answer[column] for column in expected.index] == pytest.approx(expected.tolist(), abs=1e-6)
