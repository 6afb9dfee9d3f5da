"""Starts `fusion ui` on free loopback ports."""

import subprocess
import time
from contextlib import contextmanager
from dataclasses import dataclass

import httpx

from fusion_platform_tests.support.running import FUSION, free_port


@dataclass(frozen=True)
class WebUi:
    process: subprocess.Popen
    dagster: str
    mlflow: str
    viewer: str


def wait_for(condition, seconds=300):
    """Poll until `condition` returns something true, and return that."""
    deadline = time.monotonic() + seconds
    while not (result := condition()):
        assert time.monotonic() < deadline, f"still waiting after {seconds} s"
        time.sleep(0.5)
    return result


def answers(url):
    try:
        return httpx.get(url, trust_env=False).is_success
    except httpx.TransportError:
        return False


@contextmanager
def web_ui(*options):
    port, mlflow_port, view_port = free_port(), free_port(), free_port()
    options = "--view-port", str(view_port), *options
    process = subprocess.Popen(
        [*FUSION, "ui", "--port", str(port), "--mlflow-port", str(mlflow_port), *options], start_new_session=True
    )
    started = WebUi(process, *(f"http://127.0.0.1:{number}" for number in (port, mlflow_port, view_port)))
    try:
        wait_for(lambda: process.poll() is not None or answers(f"{started.dagster}/server_info"))
        assert process.poll() is None, "fusion ui ended"
        yield started
    finally:
        process.terminate()
        process.wait(60)
