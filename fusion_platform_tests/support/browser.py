import shutil
import time
from contextlib import contextmanager, suppress

import pytest
from playwright.sync_api import TimeoutError, sync_playwright


@contextmanager
def open_page():
    chromium = shutil.which("chromium") or shutil.which("chromium-browser") or pytest.skip("Chromium is not on PATH")
    with sync_playwright() as playwright:
        page = playwright.chromium.launch(executable_path=chromium).new_page(viewport={"width": 1500, "height": 1000})
        page.set_default_timeout(120_000)
        yield page


def click_launch(page, ui, key):
    """Launches the `study` job as a user would. Returns the time of the click, once the server has taken the run."""
    page.goto(f"{ui.dagster}/locations/fusion_platform.definitions/jobs/study/playground")
    for _ in range(12):  # a click is lost if it comes while the Launchpad is still being drawn
        page.get_by_role("combobox", name="Partition").click()
        with suppress(TimeoutError):
            page.get_by_role("menuitem", name=key).wait_for(timeout=5_000)
            break
        page.keyboard.press("Escape")
    with page.expect_response(lambda response: "ConfigPartitionSelectionQuery" in (response.request.post_data or "")):
        page.get_by_role("menuitem", name=key).click()
    with page.expect_response(lambda response: "mutation Launch" in (response.request.post_data or "")):
        page.get_by_role("button", name="Launch Run").click()
        return time.time()
