"""Registering, promoting and rolling back, against MLflow's SQLite store. The studies are synthetic."""

import json
import os
import re
import signal
import subprocess
import sys
import time
import zipfile
from pathlib import Path

import mlflow
import pandas as pd
import pytest

from fusion_platform import FeatureStore, FusionError, load_model
from fusion_platform.core.errors import SourceDown
from fusion_platform.learners.tabular.logistic import Logistic
from fusion_platform.registry.card import row_keepers
from fusion_platform.registry.client import connect
from fusion_platform.registry.lookup import load_champion
from fusion_platform.registry.versions import Versions, versions_of
from fusion_platform.store import registry_settings as settings
from fusion_platform.workflows.publishing import register_run
from fusion_platform_tests.support.running import free_port, invoke, results_of
from fusion_platform_tests.support.served import published, write_panel

pytestmark = pytest.mark.slow

SAMPLE = {"rna": dict(zip("ABCDEFGH", [9.1, 8.5, 9.2, 9.0, 8.1, 7.7, 8.3, 8.2], strict=True))}


def aliases():
    with versions_of("panel") as versions:
        return versions.aliases(), len(versions.all())


def answer():
    return load_model("panel").predict(SAMPLE)


def shown():
    return FeatureStore().sql("SELECT model_version, promotion, promotion_reason FROM studies").row(0)


def test_corrupted_labels_do_not_take_the_alias_and_a_rollback_restores_the_answers(registry_home, tmp_path):
    assert load_champion("panel") is None
    first = published(write_panel(tmp_path))
    assert (first.version, first.promotion) == (1, "champion")
    earlier = answer()

    assert published(write_panel(tmp_path, 50)).promotion == "champion"
    later = answer()
    assert later["model_version"].item() == 2 and later["probability_a"].item() != earlier["probability_a"].item()
    assert load_champion("panel").patients == {f"P{number:03d}" for number in range(50)}

    # Swapped throughout, these labels score as well as the true ones on their own terms.
    swapped = {f"P{number:03d}": "ba"[number % 2] for number in range(50)}
    corrupted = published(write_panel(tmp_path, 50, swapped))
    assert corrupted.promotion == "challenger" and "labels of 50 of the samples differ" in corrupted.promotion_reason
    assert aliases() == ({"champion": 2, "challenger": 3}, 3) and answer().equals(later)
    assert "label differs: 50" in invoke("models", "compare", "panel")
    assert re.search(r"panel +3 +challenger .* needs a person's approval", invoke("models"))

    invoke("models", "promote", "panel", "--reason", "relabelled on review")
    assert aliases() == ({"champion": 3}, 3) and answer()["predicted"].item() != later["predicted"].item()
    assert shown()[:2] == (3, "champion") and shown()[2].endswith(": relabelled on review.")

    invoke("models", "rollback", "panel", "--reason", "a mistake")
    assert answer().equals(later) and shown()[:2] == (3, "retired")
    invoke("models", "rollback", "panel")
    assert answer().equals(earlier)
    with pytest.raises(FusionError, match="Version 1 is the first champion"):
        invoke("models", "rollback", "panel")
    record = invoke("models", "show", "panel", "3")
    assert re.search(r"approval.*\n.*Promoted by .*review.*\n.*Rolled back to version 2 by .*: a mistake", record)

    # Going back to the data of version 2 finds that version, and leaves the rollback standing.
    again = published(write_panel(tmp_path, 50))
    assert (again.version, again.promotion) == (2, "retired") and aliases() == ({"champion": 1}, 3)


def test_a_worse_model_stays_challenger_and_an_unchanged_one_registers_nothing(registry_home, tmp_path):
    study = write_panel(tmp_path, settings="registry.promote = false")
    assert published(study).promotion == "challenger"
    with pytest.raises(FusionError, match=r"no champion. Version 1: It qualifies.* fusion models promote panel 1"):
        load_model("panel")
    assert published(write_panel(tmp_path)).promotion == "champion"

    with (tmp_path / "genes.csv").open("a") as file:
        file.write("unlabelled,8.1,8.2,8.3,8.4,8.5,8.6,8.7,8.8\n")
    same = published(study)
    assert same.version == 1 and aliases() == ({"champion": 1}, 1)
    run_id, _, artifact = register_run(results_of(study)).report_url.split("/runs/")[1].split("/", 2)
    [linked] = registry_home.glob(f"mlflow/**/{run_id}/artifacts/{artifact}")
    assert "unlabelled" in linked.with_name("exclusions.csv").read_text(encoding="utf-8")

    worse = published(write_panel(tmp_path, noise=2))
    assert worse.promotion == "challenger" and "more than 0.01 lower" in worse.promotion_reason


def test_a_failed_blocking_check_bars_promotion_unless_forced(registry_home, tmp_path):
    study = write_panel(tmp_path, 50)
    genes = pd.read_csv(tmp_path / "genes.csv")
    genes["label_copy"] = genes.index % 2 + 0.5
    genes.to_csv(tmp_path / "genes.csv", index=False)
    blocked = published(study)
    assert blocked.promotion == "challenger" and blocked.promotion_reason.startswith("Blocking checks failed")
    with pytest.raises(FusionError, match=r"failed blocking checks.*--force"):
        invoke("models", "promote", "panel")
    invoke("models", "promote", "panel", "--force")
    assert shown()[1] == "champion" and "despite failed checks" in shown()[2]


def test_runs_that_end_at_any_step_leave_one_whole_version(registry_home, tmp_path, monkeypatch):
    study = write_panel(tmp_path)
    script = (
        "import os, sys, pathlib, mlflow; from fusion_platform_tests.support.served import published\n"
        "mlflow.MlflowClient.log_text = lambda *_: os.kill(os.getpid(), 9)\n"
        "published(pathlib.Path(sys.argv[1]))"
    )
    killed = subprocess.run([sys.executable, "-c", script, study], cwd=Path(__file__).parents[2])
    assert killed.returncode == -signal.SIGKILL

    for step in (
        "create_model_version",
        "log_model_artifacts",
        "set_registered_model_alias",
        "delete_registered_model_alias",
    ):
        real = getattr(mlflow.MlflowClient, step)

        def then_end(*arguments, real=real, **options):
            real(*arguments, **options)
            raise KeyboardInterrupt

        with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
            patch.setattr(mlflow.MlflowClient, step, then_end)
            published(study)
        assert FeatureStore().sql("FROM studies").is_empty()

    assert published(study).promotion == "champion"
    assert aliases() == ({"champion": 1}, 1) and answer()["model_version"].item() == 1
    with connect() as client:
        runs = client.search_runs([client.get_experiment_by_name("fusion-panel").experiment_id])
    assert sorted((run.info.run_name, run.info.status) for run in runs) == [
        (name, "FINISHED") for name in ("fold 0", "fold 1", "panel")
    ]


def test_a_server_that_is_down_gives_a_message_and_the_next_run_recovers(registry_home, tmp_path, monkeypatch):
    study, port = write_panel(tmp_path), free_port()
    monkeypatch.setenv("MLFLOW_TRACKING_URI", f"http://me:secret@127.0.0.1:{port}")
    monkeypatch.setattr(time, "sleep", lambda seconds: pytest.fail("it waited to try again"))
    for attempt in (lambda: published(study), lambda: load_model("panel")):
        with pytest.raises(FusionError, match=f"MLflow at http://127.0.0.1:{port} cannot be reached .*refused") as down:
            attempt()
        assert "secret" not in str(down.value) and isinstance(down.value, SourceDown)
    monkeypatch.undo()
    monkeypatch.setenv("FUSION_HOME", str(registry_home))
    assert FeatureStore().sql("FROM studies").is_empty()
    assert published(study).promotion == "champion"


def test_loading_is_quiet_and_leaves_the_callers_mlflow_alone(served, tmp_path, monkeypatch, capfd, recwarn):
    monkeypatch.chdir(tmp_path)
    before = dict(os.environ), mlflow.get_tracking_uri()
    load_model("nsclc", 1)
    assert (dict(os.environ), mlflow.get_tracking_uri()) == before
    assert capfd.readouterr() == ("", "") and not list(tmp_path.iterdir())
    with pytest.raises(FusionError, match="It has nsclc"):
        load_model("o'x")


def test_a_version_carries_its_papers_and_no_patient(served, tmp_path, monkeypatch):
    monkeypatch.setenv("MLFLOW_TRACKING_URI", settings.local_uri())
    with connect() as client:
        version = Versions(client, "nsclc").find(1)
        run = client.get_run(version.run_id)
        folds = client.search_runs([run.info.experiment_id], f"tags.mlflow.parentRunId = '{version.run_id}'")
        assert "report.html" in [file.path for file in client.list_artifacts(version.run_id)]
        logged = {metric.key: metric.value for metric in client.get_logged_model(version.source[8:]).metrics}
    auc = FeatureStore().table("metrics", "nsclc", 1).filter(scheme="cv", model="fused", fold="pooled", metric="auc")
    assert run.data.metrics["fused/auc"] == logged["fused/auc"] == auc["value"].item()
    assert len(folds) == 2 and all("rna/accuracy" in fold.data.metrics for fold in folds)
    assert version.tags["fusion.synthetic"] == "true" and "Trained on synthetic data" in version.description

    model = mlflow.pyfunc.load_model("models:/fusion-nsclc/1", dst_path=str(tmp_path))
    assert version.tags["fusion.data_fingerprint"] in (tmp_path / "MODEL_CARD.md").read_text()
    assert model.metadata.get_input_schema().input_names() == ["sample_id", "rna", "slide", "clinical"]
    [example] = json.loads((tmp_path / "serving_input_example.json").read_text())["inputs"]
    assert model.predict([example]).filter(like="weight_").gt(0).all(axis=None)
    requirements = (tmp_path / "requirements.txt").read_text().split()
    assert len(requirements) > 20 and all(re.fullmatch(r"[\w.-]+==[\w.]+", line) for line in requirements)

    files = [path for path in tmp_path.rglob("*") if path.is_file()]
    assert not [path for path in files if path.suffix in (".pkl", ".png", ".jpg", ".parquet")]
    with zipfile.ZipFile(next(tmp_path.rglob("*.skops"))) as parts:
        contents = [path.read_bytes() for path in files] + [parts.read(name) for name in parts.namelist()]
    # In any case of letters, since a clinical table's levels are stored in lower case.
    for encoding in ("utf-8", "utf-32-le"):
        assert not any("tcga-".encode(encoding) in content.lower() for content in contents)


def test_the_card_names_parts_that_keep_training_rows(served, monkeypatch):
    assert not any("Logistic" in keeper for keeper in row_keepers(served.model.bundle))
    monkeypatch.setattr(Logistic, "keeps_training_rows", True, raising=False)
    assert "Logistic in clinical" in row_keepers(served.model.bundle)


def test_a_champion_that_cannot_be_compared_leaves_the_choice_to_a_person(registry_home, tmp_path):
    published(write_panel(tmp_path))
    next(registry_home.glob("mlflow/artifacts/*/artifacts/held_out.parquet")).unlink()
    assert published(write_panel(tmp_path, 50)).promotion_reason.startswith("Version 1 cannot be compared")
    with pytest.raises(FusionError, match="Version 1 of panel has lost its held-out predictions"):
        invoke("models", "compare", "panel")
