"""`fusion view` over HTTP, against FastAPI with pandas and OpenSlide. Part of `benchmarks.interfaces`."""

import html
import io
import re
import subprocess
import time
from concurrent.futures import ThreadPoolExecutor
from itertools import product
from statistics import median

import httpx
import numpy as np
from PIL import Image

from benchmarks.timing import ROOT, Took, plain, row, timed, use_empty_home
from benchmarks.viewer import class_tables, cohort, publish, write_huge_slide
from fusion_platform.store.objects import Store
from fusion_platform_tests.support.running import FUSION, free_port

TRIES, SQUARE, SCREEN, CONNECTIONS = 3, 512, (4, 3), 6
"""A screen holds 4 x 3 squares, and a browser asks for six things at once."""
STEPS = (
    "start the viewer, and list the patients",
    "list the wrong answers",
    "open a slide with its heatmap",
    "zoom in to full resolution",
)


def compare(folder, home, patients, slides, extent):
    use_empty_home(home)
    write_huge_slide(slide := folder / "slide.svs", "rgb", extent)
    store, samples = Store.open(), cohort(patients)
    publish(store, "class", samples, tables := class_tables(samples, slide, store, extent, slides))
    tables["predictions"].write_parquet(folder / "predictions.parquet")
    tables["tile_predictions"].sort("slide_id").sink_parquet(folder / "tile_predictions.parquet")

    sides = ([*FUSION, "view", "--port"], our_slide), ([*plain("viewer"), folder], their_slide)
    ours, peer = zip(*([visit(*side, extent) for side in sides] for _ in range(TRIES)), strict=True)
    for step, what in enumerate(STEPS):
        tooks = (Took(median(one[step].wall for one in side)) for side in (ours, peer))
        note = (
            f"the pictures differ by {gap(ours[0][step].result, peer[0][step].result):.1f} of 255"
            if step == 3
            else None
        )
        row(what, "HTTP" if step else "command", *tooks, note=note)


def visit(command, find_slide, extent):
    """A new server's time for each of the STEPS."""
    port = free_port()
    with httpx.Client(base_url=f"http://127.0.0.1:{port}", trust_env=False, timeout=60) as client:
        start = time.perf_counter()
        with subprocess.Popen([*command, str(port)], stdout=subprocess.DEVNULL, cwd=ROOT) as server:
            try:
                while not lists_patients(client):
                    assert server.poll() is None, "the server ended"
                    time.sleep(0.01)
                started, wrong = Took(time.perf_counter() - start), timed(fetch, client, ["/studies/class?show=wrong"])
                slide, query = find_slide(client)
                whole, *closer = screens(slide, extent)
                opened = timed(fetch, client, [f"{slide}/layers.json{query}", *whole])
                return started, wrong, opened, timed(lambda: [fetch(client, screen) for screen in closer][-1][0])
            finally:
                server.terminate()


def lists_patients(client):
    try:
        return "P00" in client.get("/studies/class").raise_for_status().text
    except httpx.ConnectError:
        return False


def our_slide(client):
    """Its address and query, by the link on its patient's page."""
    page = client.get("/studies/class/patient?fold=0&sample=P00000").text
    address, query = re.search(r'href="([^"?]*)([^"]*)">\s*<img src="\1/whole.jpg"', page).groups()
    return address, html.unescape(query)


def their_slide(client):
    return "/slides/P00000", ""


def screens(slide, extent):
    """The addresses of a screenful at each zoom, from the whole slide to its top left corner at full resolution."""
    fits = next(
        n for n in range(20) if all(side <= SQUARE * 2**n * most for side, most in zip(extent, SCREEN, strict=True))
    )
    for halvings in range(fits, -1, -1):
        spans = (
            range(min(-(-side // (SQUARE * 2**halvings)), most)) for side, most in zip(extent, SCREEN, strict=True)
        )
        yield [f"{slide}/squares/{halvings}/{column}/{row}.jpg" for column, row in product(*spans)]


def fetch(client, addresses):
    with ThreadPoolExecutor(CONNECTIONS) as connections:
        return [answer.raise_for_status().content for answer in connections.map(client.get, addresses)]


def gap(*jpegs):
    one, other = (np.asarray(Image.open(io.BytesIO(jpeg)), float) for jpeg in jpegs)
    return np.abs(one - other).mean()
