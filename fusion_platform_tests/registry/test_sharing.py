"""Export and import, on synthetic studies and on the versions that the first release made."""

import hashlib
import io
import json
import shutil
import tarfile
import zipfile
from pathlib import Path

import numpy as np
import onnx
import pandas as pd
import pytest
import skops.io
from sklearn.feature_extraction.text import CountVectorizer
from sklearn.tree import DecisionTreeClassifier

from fusion_platform import FeatureStore, load_model
from fusion_platform.core.errors import FusionError
from fusion_platform.core.foreign_parts import load_foreign
from fusion_platform.core.part import Part
from fusion_platform.outcomes.classes.outcome import Classes
from fusion_platform.registry.local_models import local_version
from fusion_platform.registry.model_file import _MEMBER, CONTENTS
from fusion_platform.registry.vetting import _check_encoder
from fusion_platform.workflows import champion
from fusion_platform_tests.released import questions
from fusion_platform_tests.support.planted import CHEAP, Planted
from fusion_platform_tests.support.planted_amounts import planted_amounts
from fusion_platform_tests.support.planted_survival import planted_survival
from fusion_platform_tests.support.running import invoke, results_of
from fusion_platform_tests.support.served import _empty_registry, published, write_labels, write_panel

pytestmark = pytest.mark.slow

PARTS, ABOUT = "bundle/parts.skops", "bundle/about.json"


@pytest.fixture(scope="module")
def new_home(tmp_path_factory):
    """A function that makes a home with an empty registry, and moves there."""
    with pytest.MonkeyPatch.context() as patch:

        def move():
            home = tmp_path_factory.mktemp("home")
            shutil.copytree(_empty_registry(tmp_path_factory.getbasetemp() / "empty"), home / "mlflow")
            patch.setenv("FUSION_HOME", str(home))
            return home

        yield move


@pytest.fixture(scope="module")
def panel(new_home, tmp_path_factory):
    """The exported file, the home that it is from, and that home's answers."""
    home, folder = new_home(), tmp_path_factory.mktemp("panel")
    published(write_panel(folder))
    said = invoke("models", "export", "panel", "--out", folder / "panel.model")
    assert "No part keeps the rows" in said and "Warning" not in said
    return folder / "panel.model", home, predict("panel", rna=folder / "genes.csv")


@pytest.fixture(scope="module")
def released(tmp_path_factory):
    """The first release's home, with a file of each version."""
    root = tmp_path_factory.mktemp("format-1")
    for path in Path(questions.__file__).parent.glob("format-1-*.tar.xz"):
        with tarfile.open(path) as archive:
            archive.extractall(root, filter="data")
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("FUSION_HOME", str(root / "home"))
        FeatureStore()
        said = {
            key: invoke("models", "export", key, "--version", number, "--out", root / f"{key}-{number}")
            for key, number in questions.VERSIONS
        }
    return root, said


def predict(key, *options, **inputs):
    given = [part for name, path in inputs.items() for part in ("--input", f"{name}={path}")]
    return invoke("predict", key, "--csv", *options, *given)


def listed():
    return pd.read_csv(io.StringIO(invoke("models", "list", "--csv")), keep_default_na=False)


def members_of(path):
    with zipfile.ZipFile(path) as archive:
        return {name: archive.read(name) for name in archive.namelist()}


def zipped(members, compression=zipfile.ZIP_STORED):
    content = io.BytesIO()
    with zipfile.ZipFile(content, "w", compression) as archive:
        for name, data in members.items():
            archive.writestr(name, data)
    return content.getvalue()


def forged(path, changes, **facts):
    """The file's content with other members, and checksums that agree with them."""
    members = {name: data for name, data in (members_of(path) | changes).items() if data is not None}
    contents = json.loads(members.pop(CONTENTS)) | facts
    contents["files"] = {name: hashlib.sha256(data).hexdigest() for name, data in members.items()}
    return zipped(members | {CONTENTS: json.dumps(contents)}, zipfile.ZIP_DEFLATED)


def with_json(path, member, **facts):
    return forged(path, {member: json.dumps(json.loads(members_of(path)[member]) | facts).encode()})


def with_part(path, value):
    """The model has one more attribute."""
    stored = skops.io.loads(members_of(path)[PARTS])
    stored["model"]["extra"] = value
    return forged(path, {PARTS: skops.io.dumps(stored)})


def test_it_becomes_the_champion_once_and_answers_as_at_home(panel, new_home):
    file, _, expected = panel
    home = new_home()
    assert "now version 1 of panel, and the champion" in invoke("models", "import", file)
    assert "here already" in invoke("models", "import", file)
    assert predict("panel", rna=file.with_name("genes.csv")) == expected
    assert listed()[["version", "alias", "samples"]].values.tolist() == [[1, "champion", 40]]
    assert "## Held-out results" in invoke("models", "show", "panel")
    invoke("gc", "--yes")

    # Passed on, it is still the same model. Damaged, it is mended by the file.
    invoke("models", "export", "panel", "--out", home / "again")
    (local_version("panel", 1).bundle / "parts.skops").unlink()
    shutil.rmtree(home / "checksums")
    with pytest.raises(FusionError, match="importing it again"):
        load_model("panel")
    assert "here already" in invoke("models", "import", home / "again")
    assert predict("panel", rna=file.with_name("genes.csv")) == expected


def test_its_own_home_knows_it_and_the_file_names_no_patient(panel, monkeypatch):
    file, home, _ = panel
    monkeypatch.setenv("FUSION_HOME", str(home))
    assert "here already, as version 1" in invoke("models", "import", file)
    assert set(members_of(file)) == {CONTENTS, "MODEL_CARD.md", ABOUT, PARTS}
    for text in ("P007", str(home), str(file.parent)):
        assert not any(text.encode(code) in file.read_bytes() for code in ("utf-8", "utf-32-le"))


def test_a_run_beside_an_imported_champion_waits_for_approval(panel, new_home, tmp_path):
    new_home()
    invoke("models", "import", panel[0])
    study = write_panel(tmp_path, 50)
    write_labels(tmp_path, {f"P{number:03d}": "ab"[number % 2] for number in range(44)})
    run = published(study)
    assert (run.version, run.promotion, run.champion) == (2, "challenger", 1)
    assert "was imported" in run.promotion_reason
    assert "not known which patients are new" in champion.prospective_test(results_of(study).run).skipped
    assert champion.unlabelled_predictions(results_of(study).run).rows["sample_id"].n_unique() == 6
    with pytest.raises(FusionError, match="was imported"):
        invoke("models", "compare", "panel")
    invoke("gc", "--yes")
    invoke("models", "promote", "panel")
    assert "Version 1 is the champion" in invoke("models", "rollback", "panel")


def test_beside_another_version_it_is_the_challenger_and_export_warns_of_rows_and_ids(panel, new_home, tmp_path):
    new_home()
    study = write_panel(tmp_path, 44, settings='note = "P003 was sequenced twice."')
    study.write_text(study.read_text().replace("logistic", "knn"))
    published(study)
    said = invoke("models", "export", "panel", "--out", tmp_path / "knn")
    assert "Knn in rna" in said and "ids of the study: P003." in said
    assert "now version 2 of panel, and the challenger" in invoke("models", "import", panel[0])
    assert listed()["alias"].tolist() == ["champion", "challenger"]


def test_a_blocked_version_stays_blocked(panel, new_home, tmp_path):
    new_home()
    (tmp_path / "file").write_bytes(forged(panel[0], {}, failed_checks="patient_overlap"))
    assert "blocked this version (patient_overlap)" in invoke("models", "import", tmp_path / "file")
    assert load_model("panel").bundle.blocked == "patient_overlap"
    assert json.loads((local_version("panel", 1).bundle / "about.json").read_text())["blocked"] == "patient_overlap"


@pytest.mark.parametrize("planted", [planted_survival, planted_amounts])
def test_the_other_outcomes_move_too(planted, new_home, tmp_path):
    new_home()
    published(planted(60).write(tmp_path))
    invoke("models", "export", "planted", "--out", tmp_path / "file")
    expected, figures = predict("planted", one=tmp_path / "one.csv"), listed().iloc[0, 4:-1]
    new_home()
    invoke("models", "import", tmp_path / "file")
    assert predict("planted", one=tmp_path / "one.csv") == expected
    assert listed().iloc[0, 4:-1].equals(figures)


@pytest.mark.parametrize("key", ["images", "tables"])
def test_a_version_of_the_first_release_moves_with_its_encoders(released, new_home, key):
    root, said = released
    assert "encoder's weights for finetune, network" in said["images"] and "first release" in said["tables"]
    home = new_home()
    invoke("models", "import", root / f"{key}-1")
    then = json.loads((root / "answers.json").read_text())["served"][f"{key} 1"]
    (home / "data").symlink_to(root / "data")
    (home / "home").symlink_to(home)
    now = questions.served(home, key, 1)
    for column, values in then.items():
        assert now[column][0] == pytest.approx(values[0], abs=1e-4), column


def test_studies_of_the_first_release_can_be_compared(released, monkeypatch):
    monkeypatch.setenv("FUSION_HOME", str(released[0] / "home"))
    assert "no clear difference in AUC" in invoke("compare", "tables", "tables")


def test_every_rule_and_reduction_is_stored_in_a_form_that_can_be_shared(home, tmp_path):
    """The learners' contract test does the same for them."""
    planted, rules = Planted.make(30), [rule for rule in Classes.rules if rule != "intermediate"]
    planted.tables["three"] = planted.tables["one"]
    for name, reduction in zip(planted.tables, Classes.reductions, strict=True):
        planted.options[name] = f'signature = false\nlearner = "lda"\nreduction = "{reduction}"'
    planted.options |= {"fusion": f"compare = {rules}", "evaluation": f"holdout = 0.3\ninner_folds = 2\n{CHEAP}"}
    results = planted.results(tmp_path)
    final = results.run.splits[-1]
    steps = [results.fusing.fitted(final), *results.fusing.joint_models(results.run.splits)]
    steps += [trainer.model(results.run.fold(name, final)) for name, trainer in results.run.trained.items()]
    assert len(load_foreign(steps[0].run())) > len(rules)
    for step in steps[1:]:
        assert isinstance(load_foreign(step.run()), Part)


def tree_leading_out():
    model = DecisionTreeClassifier().fit([[0], [1]], [0, 1])
    model.tree_.children_left[0] = 1000
    return model


def flipped(path):
    content = bytearray(path.read_bytes())
    content[len(content) // 2] ^= 1
    return bytes(content)


def holding_itself(path):
    inner = members_of(io.BytesIO(members_of(path)[PARTS]))
    schema = json.loads(inner["schema.json"])
    schema["content"]["familiarity"] = {"__id__": schema["content"]["model"]["__id__"]}
    return forged(path, {PARTS: zipped(inner | {"schema.json": json.dumps(schema)})})


BAD_FILES = {
    "empty": (lambda path: b"", "not a file from"),
    "cut short": (lambda path: path.read_bytes()[:-100], "cut short"),
    "another archive": (lambda path: zipped({"data.csv": "a,b"}), "not a file from"),
    "one bit": (flipped, "damaged"),
    "edited": (lambda path: zipped(members_of(path) | {"MODEL_CARD.md": b"Perfect"}), "MODEL_CARD.md in it is damaged"),
    "unlisted": (lambda path: zipped(members_of(path) | {"entry.py": b""}), "differ from its list"),
    "code": (lambda path: forged(path, {"bundle/entry.py": b"print()"}), "no model of ours"),
    "a way out": (lambda path: forged(path, {"bundle/files/../../../encoder.json": b""}), "no model of ours"),
    "no parts": (lambda path: forged(path, {PARTS: None}), "lacks bundle/parts.skops"),
    "large": (lambda path: forged(path, {"MODEL_CARD.md": bytes(2**21)}), "over the limit"),
    "expanding": (lambda path: forged(path, {PARTS: bytes(2**24)}), "100 times its size"),
    "newer": (lambda path: forged(path, {}, format=2, figures=None), "newer version"),
    "newer bundle": (lambda path: with_json(path, ABOUT, format=99), "newer version"),
    "key": (lambda path: with_json(path, ABOUT, cancer_type="../x' OR 'a"), "cancer_type"),
    "pickle": (lambda path: forged(path, {PARTS: b"\x80\x04N."}), "damaged"),
    "function": (lambda path: with_part(path, np.add), "no model of ours"),
    "reader of files": (lambda path: with_part(path, CountVectorizer(input="filename")), "no model of ours"),
    "tree": (lambda path: with_part(path, tree_leading_out()), "points outside"),
    "shared value": (holding_itself, "damaged"),
    "no model": (lambda path: forged(path, {PARTS: skops.io.dumps({"model": 1})}), "not the model that it describes"),
}


@pytest.mark.parametrize("fault", BAD_FILES)
def test_a_bad_file_is_refused_and_changes_nothing(panel, fault, home, tmp_path):
    make, message = BAD_FILES[fault]
    (tmp_path / "file").write_bytes(make(panel[0]))
    with pytest.raises(FusionError, match=f"cannot be imported: .*{message}"):
        invoke("models", "import", tmp_path / "file")
    assert not home.exists()


@pytest.mark.parametrize(
    "facts",
    [
        {"architecture": "local-dir:elsewhere"},
        {"options": '{"checkpoint_path": "weights"}'},
        {"options": '{"mlp_layer": "set_fused_attn"}'},
    ],
)
def test_an_encoder_may_name_nothing_to_load(released, facts, home, tmp_path):
    (tmp_path / "file").write_bytes(with_json(released[0] / "images-1", "bundle/files/network/encoder.json", **facts))
    with pytest.raises(FusionError, match="name something to load"):
        invoke("models", "import", tmp_path / "file")


@pytest.mark.usefixtures("home")
@pytest.mark.parametrize(
    ("name", "options", "place"),
    [
        ("resnet18", {"channels": (8, 8, 128, 128)}, "weights"),
        ("test_vit", {"depth": 2, "img_size": 64, "patch_size": 2}, "../int8.weights"),
        ("test_vit", {"depth": 1, "img_size": 64, "global_pool": "", "mlp_layer": "SwiGLUPacked"}, "int8.weights"),
    ],
)
def test_our_own_graphs_pass_and_one_that_reads_another_file_does_not(tmp_path, name, options, place):
    import torch

    from fusion_platform.slides.encoder_preparation import prepare_encoder
    from fusion_platform.slides.encoders import EncoderRequest
    from fusion_platform.slides.network_torch import create_network

    torch.manual_seed(0)
    torch.save(create_network(name, options).state_dict(), tmp_path / "weights.pth")
    encoder = prepare_encoder(EncoderRequest(name, tmp_path / "weights.pth", options=options), 64)
    _check_encoder(encoder)
    assert all(_MEMBER.fullmatch(f"bundle/files/slide/{path.name}") for path in encoder.folder.iterdir())
    graph = onnx.load(encoder.graph("int8"), load_external_data=False)
    tensor = graph.graph.initializer[0]
    tensor.external_data.add(key="location", value=place)
    if place == "int8.weights":  # a second place would overrule the first
        tensor.external_data.add(key="location", value="other")
    encoder.graph("int8").write_bytes(graph.SerializeToString())
    with pytest.raises(FusionError, match="outside itself"):
        _check_encoder(encoder)
