"""Three small synthetic studies with something to look at, and a running viewer."""

import socket
import threading
from contextlib import contextmanager

import numpy as np
import polars as pl
import uvicorn

from fusion_platform.demo.aperio import write_svs
from fusion_platform.demo.tissue import draw_slide
from fusion_platform.viewer.app import create_app
from fusion_platform_tests.support.bags import write_h5
from fusion_platform_tests.support.external import add_cohort, renamed
from fusion_platform_tests.support.planted import Planted
from fusion_platform_tests.support.planted_amounts import planted_amounts
from fusion_platform_tests.support.planted_survival import planted_survival
from fusion_platform_tests.support.running import results_of
from fusion_platform_tests.support.xrays import draw_xray, write_png

MARKUP = "<img src=x onerror=alert(1)>"
ODD_ID = "=p/1?a=b&c#<i>é"
CLASSES = ("LUAD", f"LUSC {MARKUP}")
SLIDES = 12


def class_study(folder):
    """Tables and slides. The first sample, of the patient `ODD_ID`, is LUAD in all but its label."""
    planted = Planted.make(24, CLASSES, shift=2)
    is_first = pl.col("sample_id") == "s000"
    planted.labels = planted.labels.with_columns(
        label=pl.when(is_first).then(pl.lit(CLASSES[1])).otherwise("label"),
        patient_id=pl.when(is_first).then(pl.lit(ODD_ID)).otherwise("patient_id"),
        site=pl.Series([f"site {number // 2 % 3}" for number in range(24)]),
    )
    del planted.tables["two"]
    (folder / "slides").mkdir(parents=True)
    for number in range(SLIDES):
        shares = {"LUAD": 0.15, "LUSC": 0.85} if number % 2 else {"LUAD": 0.85, "LUSC": 0.15}
        write_svs(folder / "slides" / f"s{number:03d}.svs", draw_slide(shares, np.random.default_rng(number)), 0.5)
    planted.options |= {"top": f'title = "Lung {MARKUP}"\nsynthetic = true', "labels": 'site_column = "site"\n'}
    planted.options["fusion"] = 'rule = "mean"'
    slides = 'kind = "slides"\npath = "slides"\nencoder = "handcrafted"\ntile_size = 64\nmpp = 4.0'
    return _write(planted, folder, "classes", f"[modalities.slide]\n{slides}")


def survival_study(folder, slide):
    """A table, and embeddings that all have a copy of `slide`. An external cohort has embeddings, but no slides."""
    ours, theirs = planted_survival(48), renamed(planted_survival(20, seed=1))
    for planted, name in ((ours, "bags"), (theirs, "their-bags")):
        (folder / name).mkdir(parents=True)
        for number, (sample, risk) in enumerate(planted.tables.pop("two").select("sample_id", "g0").rows()):
            tiles = np.random.default_rng([number, len(name)]).normal(size=(24, 6)).astype(np.float32)
            tiles[:, 0] += risk
            write_h5(folder / name / f"{sample}.h5", tiles)
    (folder / "scans").mkdir()
    for sample in ours.labels["sample_id"]:
        (folder / "scans" / f"{sample}.svs").hardlink_to(slide)
        (folder / "scans" / f"x{sample}.svs").hardlink_to(slide)  # not the external cohort's, whatever their names
    add_cohort(ours, folder, "elsewhere", theirs)
    ours.options["top"] += '\nexternal.elsewhere.modalities.slide = "their-bags"\nsynthetic = true'
    ours.options["fusion"] = 'rule = "mean"'
    return _write(ours, folder, "survival", '[modalities.slide]\nkind = "embeddings"\npath = "bags"\nslides = "scans"')


def amount_study(folder):
    """Two tables, and radiographs."""
    planted, random = planted_amounts(36), np.random.default_rng(0)
    for sample in planted.labels["sample_id"][:15]:
        pixels, tumour, _ = draw_xray(random)
        write_png(folder / "xrays" / f"{sample}.png", (pixels // 16).astype(np.uint8))
        write_png(folder / "xrays" / f"{sample}_mask.png", tumour)
    planted.options |= {"top": "synthetic = true", "fusion": 'rule = "mean"'}
    return _write(planted, folder, "amounts", '[modalities.xray]\nkind = "radiographs"\npath = "xrays"\nsize = 64')


def _write(planted, folder, key, more):
    study = planted.write(folder)
    study.write_text(study.read_text("utf-8").replace('"planted"', f'"{key}"') + more, "utf-8")
    return study


def run_and_publish(study):
    from fusion_platform.workflows.publishing import publish

    publish(results_of(study))


def publish_all(folder):
    run_and_publish(class_study(folder / "classes"))
    run_and_publish(survival_study(folder / "survival", folder / "classes" / "slides" / "s001.svs"))
    run_and_publish(amount_study(folder / "amounts"))


@contextmanager
def viewer():
    """Yield the address of a viewer of FUSION_HOME, which runs in this process."""
    server = uvicorn.Server(uvicorn.Config(create_app(), log_level="warning", ws="none"))
    with socket.create_server(("127.0.0.1", 0)) as listening:
        address = f"http://127.0.0.1:{listening.getsockname()[1]}"
        thread = threading.Thread(target=server.run, args=([listening],))
        thread.start()
        try:
            yield address
        finally:
            server.should_exit = True
            thread.join()
