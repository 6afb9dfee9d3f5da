"""The asset graph against what really runs, on a synthetic study that uses every sort of step."""

import shutil
from collections import defaultdict
from types import SimpleNamespace

import dagster as dg
import pytest

from fusion_platform.defs.launch import add_partitions
from fusion_platform.defs.partitions import FOLD_KEYS
from fusion_platform.store.steps import Step
from fusion_platform.study.loading import load_study, record
from fusion_platform_tests.support.lineage import GRAPH, NAMES, has_folds, marks, materializations, materialize
from fusion_platform_tests.support.served import STUDY, write_cohort

pytestmark = pytest.mark.slow

EVERY_STEP = (
    STUDY.replace("by_site = false", "by_site = false, inner_folds = 2, learning_curve = [0.7]")
    .replace('fusion.rule = "mean"', 'fusion = { rule = "mean", compare = ["early"] }')
    .replace('path = "rna"', 'path = "rna"\nselection = { method = "f-test", size = 5 }')
)
FITTED = {"normalizers", "rankings", "models", "joint_models", "rules"}


@pytest.fixture(scope="module")
def run(tmp_path_factory):
    """Materializes three single assets in an empty home, and notes each step with the steps that it runs."""
    home, steps, calls, stack = tmp_path_factory.mktemp("home"), {}, defaultdict(set), []
    run_step = Step.run

    def spy(step):
        steps.setdefault(step.path, step)
        calls[stack[-1] if stack else None].add(step.path)
        stack.append(step.path)
        try:
            return run_step(step)
        finally:
            stack.pop()

    with pytest.MonkeyPatch.context() as patch, dg.instance_for_test() as instance:
        patch.setenv("FUSION_HOME", str(home))
        patch.setattr(Step, "run", spy)
        record(load_study(write_cohort(tmp_path_factory.mktemp("cohort"), study=EVERY_STEP)))
        add_partitions(instance, ["nsclc"])
        recorded = []
        for name, fold in (("fusion_weights", "0"), ("fusion_weights", "final"), ("unlabelled_predictions", None)):
            materialize(instance, "nsclc", name, fold)
            recorded.append({n: [event.partition_key for event in materializations(instance, n)] for n in NAMES})
        patch.setattr(Step, "run", run_step)
        ends = sorted((event.timestamp, name) for name in NAMES for event in materializations(instance, name))
        objects = home / "store" / "objects"
        files = (path for path in objects.rglob("*") if path.is_file())
        maker = {path: next(name for end, name in ends if end >= path.stat().st_mtime) for path in files}
        yield SimpleNamespace(
            instance=instance, objects=objects, steps=steps, calls=calls, maker=maker, recorded=recorded
        )


def parents(name):
    return {key.to_user_string() for key in GRAPH.get(dg.AssetKey(name)).parent_keys}


def ancestors(name):
    return parents(name).union(*map(ancestors, parents(name)))


def test_an_asset_whose_upstream_is_missing_records_just_that_upstream(run):
    one_fold, final, whole = run.recorded
    assert {name for name in NAMES if one_fold[name]} == {"fusion_weights"} | ancestors("fusion_weights") & {*NAMES}
    assert one_fold["modality_scores"] == ["nsclc|0"]
    assert set(final["modality_scores"]) == {f"nsclc|{fold}" for fold in FOLD_KEYS}
    assert final["fusion_weights"] == ["nsclc|final", "nsclc|0"]
    assert whole["cohort"] == whole["champion"] == ["nsclc"]  # once each
    assert {name for name, mark in marks(run.instance, "nsclc").items() if mark != "FRESH"} == {"tile_index"}


def test_final_says_that_it_needs_every_fold(run):
    def needed(fold):
        keys = dg.AssetKey("modality_scores"), dg.AssetKey("fusion_weights")
        with dg.partition_loading_context(dynamic_partitions_store=run.instance):
            return set(GRAPH.get_parent_partition_keys_for_child(fold, *keys).partitions_subset.get_partition_keys())

    assert needed("nsclc|1") == {"nsclc|1"}
    assert needed("nsclc|final") == {f"nsclc|{fold}" for fold in FOLD_KEYS}
    assert "prospective_test" in parents("champion") and parents("unlabelled_predictions") == {"champion"}


def test_each_piece_of_work_belongs_to_one_asset(run):
    makers = defaultdict(set)
    for path, step in run.steps.items():
        kind = path.parent.name
        if "70% of its patients" in step.about:
            kind = "refits on fewer patients"
        elif kind in FITTED - {"joint_models"} and "inner" in step.about:
            kind = "inner fits"
        makers["tile models" if kind == "models" and step.about.startswith("slide") else kind].add(run.maker[path])
    assert makers == {
        "normalizers": {"normalized_expression"},
        "rankings": {"selected_signatures"},
        "models": {"modality_models"},
        "tile models": {"tile_models"},
        "inner fits": {"inner_models"},
        "joint_models": {"early_fusion_models"},
        "scores": {"modality_scores"},
        "tile_predictions": {"tile_predictions"},
        "heatmaps": {"tile_predictions"},
        "refits on fewer patients": {"learning_curve"},
        "rules": {"fusion_weights"},
        "predictions": {"fold_predictions"},
    }
    assert not {"evaluation_report", "registered_model", "champion"} & set(run.maker.values())


def test_the_assets_deps_are_what_their_steps_need(run):
    steps_of, features_of = defaultdict(set), defaultdict(set)
    for path, step in run.steps.items():
        for need in step.needs:
            (steps_of if isinstance(need, Step) else features_of)[run.maker[path]] |= {
                *map(run.maker.get, need.outputs)
            }
    steps_of["tile_predictions"].add("modality_scores")  # only a fine-tuned network's: one pass over a slide gives both
    for name in filter(has_folds, NAMES):
        assert steps_of[name] - {name} == set(filter(has_folds, parents(name))), name
        if not steps_of[name] - {name}:  # otherwise the features' keys reach it within those steps' keys
            assert features_of[name] == parents(name) & set().union(*features_of.values()), name


def test_a_step_runs_exactly_the_steps_that_it_declares(run):
    for path, step in run.steps.items():
        assert run.calls[path] == {need.path for need in step.needs if isinstance(need, Step)}, (path, step.about)


def test_a_step_works_with_nothing_in_the_store_but_what_it_declares(run, tmp_path):
    sorts = {(path.parent.name, step.about.split(",")[0]): step for path, step in run.steps.items()}
    whole = run.objects.rename(run.objects.with_name("whole"))
    try:
        for sort, step in sorts.items():
            declared = {path for need in step.needs for path in need.outputs}
            for path in declared:
                path.parent.mkdir(parents=True, exist_ok=True)
                shutil.copy(whole / path.relative_to(run.objects), path)
            step.write(tmp_path / "made")
            assert {path for path in run.objects.rglob("*.*") if path.stem != step.path.stem} == declared, sort
            shutil.rmtree(run.objects)
    finally:
        shutil.rmtree(run.objects, ignore_errors=True)
        whole.rename(run.objects)
