from types import SimpleNamespace

import numpy as np
import pytest

from fusion_platform.core.errors import FusionError
from fusion_platform.modalities.tiles.model import BagModel
from fusion_platform_tests.support.bags import bag_study, write_h5, write_stamp
from fusion_platform_tests.support.running import results_of

TILES = np.ones((5, 12))


@pytest.fixture
def study(home, tmp_path):
    return bag_study(tmp_path, count=12)


def imported(study):
    features = results_of(study).run.features("slide")
    return [item.name for item in features.items], {each.item: each.reason for each in features.left_out}


def test_faulty_and_stray_files_are_set_aside_and_the_rest_go_on(study):
    bags = study.parent / "bags"
    for number in range(3):
        write_h5(bags / f"p{number}.h5", TILES, encoder="uni")
    write_h5(bags / "p3.h5", TILES, encoder="resnet")
    write_h5(bags / "p4.h5", TILES[:, :7])
    write_h5(bags / "p5.h5", TILES * np.nan)
    (bags / "p6.h5").write_bytes(b"")
    kept, reasons = imported(study)
    assert len(kept) == 8 and sorted(reasons) == ["p3.h5", "p4.h5", "p5.h5", "p6.h5"]
    assert reasons["p3.h5"] == "from another encoder: it has the encoder resnet, and most have the encoder uni"
    assert reasons["p4.h5"] == "from another encoder: it has 7 dimensions, and most have 12 dimensions"
    assert "NaN" in reasons["p5.h5"]


def test_a_folder_of_two_encoders_is_refused(study):
    for number in range(5):
        write_h5(study.parent / "bags" / f"p{number}.h5", TILES[:, :7])
    with pytest.raises(FusionError, match=r"mixes encoders: 7 of 12 files have 12 dimensions.*p0\.h5 has 7"):
        imported(study)


def test_a_slide_in_two_formats_counts_once_and_in_two_versions_is_refused(study):
    other = study.parent / "bags" / "arrays"
    other.mkdir()
    np.save(other / "p0.npy", TILES)
    kept, reasons = imported(study)
    assert len(kept) == 12 and reasons == {"arrays/p0.npy": "the same slide as p0.h5, which is used"}
    write_h5(other / "p1.h5", TILES)
    with pytest.raises(FusionError, match="different embeddings of one slide"):
        imported(study)


def test_the_model_pools_slides_and_refuses_what_it_did_not_learn_from(study, tmp_path):
    write_h5(study.parent / "bags" / "p0.h5", TILES, encoder="uni")
    model = results_of(study).final_model().modalities["slide"]
    first, second = (model.read_embeddings(study.parent / "bags" / name) for name in ("p0.h5", "p1.h5"))
    joined = np.concatenate([first.features, second.features]).tolist()
    pooled, whole = model.predict(model.prepare([model.pool([first, second]), joined]))
    assert pooled == pytest.approx(whole)

    write_h5(tmp_path / "new.h5", TILES, encoder="conch")
    with pytest.raises(FusionError, match=r"new\.h5: made by the encoder conch, but the model learned from uni"):
        model.read_embeddings(tmp_path / "new.h5")
    for raw, reason in [([[1.0] * 7], "tiles x 12"), ([[None] * 12], "not numbers"), ([[1], [1, 2]], "in length")]:
        with pytest.raises(FusionError, match=reason):
            model.prepare([raw])


def test_an_earlier_model_refuses_stored_features_of_another_encoder_of_the_same_width(study):
    write_h5(study.parent / "bags" / "p0.h5", TILES, encoder="uni")
    run = results_of(study).run
    modality = run.modalities["slide"]
    today = run.features("slide"), run.files["slide"].files, run.cohort.samples("slide")
    learner = SimpleNamespace(classes_=[0, 1])
    assert len(modality.values_for(BagModel(12, learner, "uni"), *today)) == 12
    with pytest.raises(FusionError, match="now made in another way"):
        modality.values_for(BagModel(12, learner, "conch"), *today)


def test_the_tile_index_has_every_slides_tiles_whatever_its_format(study):
    write_stamp(study.parent / "bags" / "p0.h5", TILES)
    (study.parent / "bags" / "p2.h5").write_bytes((study.parent / "bags" / "p1.h5").read_bytes())
    run = results_of(study).run
    tiles = run.modalities["slide"].tile_index(run.features("slide")).collect()
    assert dict(tiles["slide_id"].value_counts().rows()) == {f"p{number}": 24 for number in range(1, 12)} | {"p0": 5}
    assert set(tiles.filter(tiles["x"].is_null())["slide_id"]) == {"p0"}
