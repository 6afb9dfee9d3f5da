"""Input that differs from the training data: far samples, whole batches, and newer annotations. It is synthetic."""

import io

import mlflow
import numpy as np
import pandas as pd
import pytest

from fusion_platform import FusionError
from fusion_platform.store.registry_settings import tracking_uri
from fusion_platform_tests.support.running import invoke

pytestmark = pytest.mark.slow


@pytest.fixture
def counts(served):
    """Samples x genes."""
    files = sorted((served.folder / "rna").glob("*.tsv"))
    read = served.model.reader("rna").read
    return pd.DataFrame({file.stem: dict(*read(file).values()) for file in files}).T


def as_an_array(counts):
    random = np.random.default_rng(0)
    return (np.log2(counts + 1) + random.normal(0, 2, counts.shape[1])) * random.uniform(0.4, 0.8, counts.shape[1])


def test_a_far_sample_gets_a_warning_line_and_rules_no_class_out(served, counts, capsys):
    scrambled = pd.Series(np.random.default_rng(0).permutation(counts.iloc[0]), counts.columns)
    usual, far = served.model.predict([{"rna": counts.iloc[0]}, {"sample_id": "odd", "rna": scrambled}]).to_dict(
        "records"
    )
    assert usual["warning"] is None and len(usual["conformal_set"]) < 3
    assert far["conformal_set"] == served.model.classes and "rna is far from the training data" in far["warning"]
    assert "Warning (odd): rna is far" in capsys.readouterr().err


def test_a_batch_in_other_units_is_corrected_on_request_alike_in_every_interface(served, counts, tmp_path, monkeypatch):
    expected, batch = served.model.predict_all(rna=counts), as_an_array(counts)
    with pytest.raises(FusionError, match="wrong units"):
        served.model.predict_all(rna=batch)
    answers = served.model.predict_all(rna=batch, correct=True)
    assert list(answers["predicted"]) == list(expected["predicted"]) and answers["far_rna"].mean() < 0.2
    assert "estimated without labels" in answers["warning"][0]

    batch.to_csv(tmp_path / "batch.csv", index_label="sample_id")
    printed = invoke("predict", "nsclc", "--input", f"rna={tmp_path / 'batch.csv'}", "--correct", "--csv")
    monkeypatch.setenv("MLFLOW_TRACKING_URI", tracking_uri())
    records = [{"sample_id": name, "rna": row.to_dict()} for name, row in batch.iterrows()]
    for others in (
        pd.read_csv(io.StringIO(printed[printed.index("sample_id,") :].replace("This model was", "#")), comment="#"),
        mlflow.pyfunc.load_model("models:/fusion-nsclc/1").predict(records, params={"correct": True}),
    ):
        assert list(others["probability_LUAD"]) == pytest.approx(list(answers["probability_LUAD"]), abs=1e-4)


def test_a_batch_with_no_shift_is_not_changed_and_a_single_sample_is_no_batch(served, counts):
    pd.testing.assert_frame_equal(
        served.model.predict_all(rna=counts, correct=True), served.model.predict_all(rna=counts)
    )
    with pytest.raises(FusionError, match="3 samples or more, not 1"):
        served.model.predict({"rna": counts.iloc[0]}, correct=True)


def test_a_batch_of_embeddings_is_moved_tile_by_tile(served, tmp_path):
    read = served.model.reader("slide").read
    bags = [next(iter(read(file).values())).load().features for file in sorted((served.folder / "slide").iterdir())]
    for number, bag in enumerate(bags):
        np.save(tmp_path / f"s{number:02d}.npy", bag + np.linspace(4, -4, bag.shape[1], dtype=np.float32))
    expected = served.model.predict([{"slide": bag} for bag in bags])["predicted"]
    plain, corrected = (served.model.predict_all(slide=tmp_path, correct=wish)["predicted"] for wish in (False, True))
    assert (plain == expected).mean() < 0.7 and (corrected == expected).mean() > 0.9


def test_a_star_file_that_lacks_a_few_genes_is_scored_and_says_so(served, tmp_path):
    file = min((served.folder / "rna").glob("*.tsv"))
    lines = file.read_text().splitlines(keepends=True)

    def without_every(step):
        (tmp_path / file.name).write_text("".join(line for n, line in enumerate(lines) if n < 8 or n % step))
        return served.model.predict({"rna": tmp_path / file.name}).iloc[0]

    whole, newer = served.model.predict({"rna": file}).iloc[0], without_every(25)
    assert newer["predicted"] == whole["predicted"] and not newer["far_from_training"]
    assert newer["probability_LUAD"] == pytest.approx(whole["probability_LUAD"], abs=0.02)
    assert newer["warning"].startswith("rna lacks ") and "given their usual levels" in newer["warning"]
    with pytest.raises(FusionError, match="the input lacks"):
        without_every(4)
