import base64
import io

import numpy as np
import pytest
from PIL import Image

from fusion_platform.cli.outlines import outlines
from fusion_platform.core.errors import FusionError
from fusion_platform.radiographs.outlines import TUMOUR
from fusion_platform_tests.support.running import results_of
from fusion_platform_tests.support.xrays import TUMOUR_SEEDS, draw_xray, seed_rows, write_dicom, write_png

STUDY = """
cancer_type = "bone"
[labels]
path = "labels.csv"
[modalities.xray]
kind = "radiographs"
path = "xrays"
masks = "xrays/masks"
seeds = "seeds.csv"
size = 96
[evaluation]
folds = 2
"""


@pytest.fixture
def study(tmp_path, home):
    """Patients 0-7 have masks and 8-15 seeds; 16 has a mask beside its image, 17 nothing, 18 a damaged file."""
    random, xrays = np.random.default_rng(0), tmp_path / "xrays"
    for number in range(19):
        pixels, tumour, bone = draw_xray(random, mottled=number % 2 == 1)
        write_dicom(xrays / f"p{number}.dcm", pixels, inverted=number % 3 == 0)
        write_png(xrays / f"p{number}.bone.png", bone)
        if number < 8 or number in (16, 18):
            write_png(xrays / (f"p{number}_mask.png" if number == 16 else f"masks/p{number}.png"), tumour)
    (xrays / "p18.dcm").write_bytes(b"damaged")
    seeds = [row for number in range(8, 16) for row in seed_rows(f"p{number}.dcm")]
    (tmp_path / "seeds.csv").write_text("\n".join(["file,x,y,seed", *seeds]))
    labels = [f"p{number},{('benign', 'osteosarcoma')[number % 2]}" for number in range(19)]
    (tmp_path / "labels.csv").write_text("\n".join(["patient_id,label", *labels]))
    (tmp_path / "study.toml").write_text(STUDY)
    return tmp_path / "study.toml"


def final_model(study):
    run = results_of(study).run
    fold, modality = run.fold("xray", run.splits[-1]), run.modalities["xray"]
    stored = dict(zip(fold.train.ids, modality.load(fold.features, fold.train), strict=True))
    return run.trainers["xray"].load_model(fold), stored


def test_learns_from_masks_and_seeds_and_says_what_it_left_out(study):
    results = results_of(study)
    predictions = results.predictions.filter(model="xray", scheme="cv")
    assert predictions.height == 17 and (predictions["predicted"] == predictions["label"]).mean() > 0.9
    reasons = {exclusion.item: exclusion.reason for exclusion in results.run.features("xray").left_out}
    assert reasons.keys() == {"p17.dcm", "p18.dcm"}
    assert "no mask or seeds" in reasons["p17.dcm"] and "not a readable" in reasons["p18.dcm"]


def test_a_moved_seed_redoes_that_image_alone(study):
    before = results_of(study).run.features("xray").details
    seeds = study.with_name("seeds.csv")
    seeds.write_text(seeds.read_text().replace("p9.dcm,40,32", "p9.dcm,41,30"))
    after = results_of(study).run.features("xray").details
    assert [name for name in before if before[name] != after[name]] == ["p9.dcm"]


def test_the_served_model_measures_a_radiograph_as_training_did(study):
    model, stored = final_model(study)
    xrays = study.with_name("xrays")

    def content(name):
        return base64.b64encode((xrays / name).read_bytes()).decode()

    ways = [
        ("p16", model.read(xrays / "p16.dcm")["p16"]),
        ("p0", model.read(xrays / "p0.dcm", mask=xrays / "masks" / "p0.png")["p0"]),
        ("p9", model.read(xrays / "p9.dcm", seeds=study.with_name("seeds.csv"))["p9"]),
        ("p9", model.read(xrays / "p9.dcm", **TUMOUR_SEEDS)["p9"]),
        ("p9", {"image": content("p9.dcm"), "bone_mask": content("p9.bone.png"), **TUMOUR_SEEDS}),
        ("p1", {"image": content("p1.dcm"), "bone_mask": content("p1.bone.png"), "mask": content("masks/p1.png")}),
    ]
    np.testing.assert_array_equal(model.prepare([raw for _, raw in ways]), [stored[name] for name, _ in ways])
    assert model.read(xrays / "p16_mask.png") == {}
    assert model.predict(model.prepare([model.example()])).sum() == pytest.approx(1)
    assert (np.asarray(Image.open(io.BytesIO(model.picture(ways[0][1], 0)))) == TUMOUR).all(axis=2).any()

    bad = {
        "needs `image`": [[1, 2]],
        "base64": {"image": str(xrays / "p0.dcm")},
        "finite grey": {"image": [[1, None]]},
        "both foreground and background": {"image": content("p0.dcm")},
        r"lists of \[x, y\]": {"image": content("p0.dcm"), "foreground": [1, 2]},
        "not masks": {"image": content("p0.dcm"), "masks": 1},
    }
    for message, raw in bad.items():
        with pytest.raises(FusionError, match=message):
            model.prepare([raw])
    with pytest.raises(FusionError, match=r"put p17\.mask\.png or p17\.seeds\.csv beside it"):
        model.read(xrays / "p17.dcm")


def test_the_command_draws_every_outline(study, capsys):
    outlines(study, study.with_name("check"))
    assert len(list(study.with_name("check").glob("xray/*.outline.jpg"))) == 17
    assert "left out p17.dcm" in capsys.readouterr().out
    with pytest.raises(FusionError, match="among the radiographs"):
        outlines(study, study.with_name("xrays") / "check")


def test_a_champion_does_not_score_radiographs_of_another_scale(study):
    model, stored = final_model(study)
    run = results_of(study).run
    modality = run.modalities["xray"]
    today = run.features("xray"), run.files["xray"].files, run.cohort.samples("xray")
    assert len(modality.values_for(model, *today)) == len(stored)
    model.size = 512
    with pytest.raises(FusionError, match="made in another way"):
        modality.values_for(model, *today)
