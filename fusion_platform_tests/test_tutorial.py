"""Follows docs/tutorial.md as a reader does, and compares what each command prints with the page."""

import os
import re
import shlex
import signal
import subprocess
import sys
import tomllib
from pathlib import Path

import httpx
import pytest

from fusion_platform_tests.support.running import FUSION, free_port

ROOT = Path(__file__).parents[1]
PAGE = (ROOT / "docs" / "tutorial.md").read_text(encoding="utf-8")
BLOCKS = re.findall(r'^```(\w+)(?: title="(.+?)")?\n(.*?)^```', PAGE, re.MULTILINE | re.DOTALL)


def without_figures(text):
    """Decimals and the counts in tables may differ between machines. Digits within names, such as GENE15, stay."""
    return " ".join(re.sub(r"(?<!\w)[-+]?\d+(\.\d+)?", "#", text).split())


def matches(shown, printed):
    parts = [re.escape(without_figures(part)) for part in shown.split("...")]
    return bool(re.fullmatch(".*".join(parts), without_figures(printed)))


def save(folder, title, text):
    path = folder / title.removeprefix("end of ")
    if title.startswith("end of "):
        text = f"{path.read_text()}\n{text}"
    elif path.exists():  # the page says which lines to add to the draft
        edited, draft = tomllib.loads(text), path.read_text()
        assert "QUESTION:" not in draft
        assert edited == tomllib.loads(draft) | {"title": edited["title"], "synthetic": True}
    path.write_text(text)


def browse(shell, clone):
    """Starts the viewer, opens what the page points to, presses Ctrl-C, and returns what the command printed."""
    with subprocess.Popen(shell, cwd=clone, stdout=subprocess.PIPE, text=True, start_new_session=True) as viewer:
        try:
            first_line = viewer.stdout.readline()
            with httpx.Client(base_url=first_line.split()[-1], trust_env=False, timeout=60) as client:
                assert "Wrong calls" in client.get("/").text
                patient = client.get("/studies/lung/patient?scheme=cv&fold=9&sample=S01").text
                assert "Every modality is wrong" in patient and "Open the slide" in patient
        finally:
            os.killpg(viewer.pid, signal.SIGINT)
        return first_line + viewer.stdout.read()


def test_other_figures_match_but_other_words_do_not():
    shown = "model  auc\nfused  0.911\n...\nReport: .../report.html"
    assert matches(shown, "model auc\nfused 0.9\nslides 0.8\nReport: /home/report.html\n")
    assert not matches(shown, "model c_index\nfused 0.911\nReport: /home/report.html\n")
    assert not matches("GENE15", "GENE3")


@pytest.mark.slow
def test_every_command_prints_what_the_page_shows(tmp_path, monkeypatch):
    monkeypatch.setenv("PYTHONPATH", str(ROOT))
    monkeypatch.setenv("FUSION_VIEW_PORT", str(free_port()))
    (tmp_path / "examples").symlink_to(ROOT / "examples")
    (tmp_path / ".venv/bin").mkdir(parents=True)
    (tmp_path / ".venv/bin/activate").write_text(
        f'fusion() {{ {shlex.join(FUSION)} "$@"; }}\npython() {{ {shlex.quote(sys.executable)} "$@"; }}\n'
    )
    (_, _, set_up), *steps = BLOCKS
    for language, title, text in steps:
        if title:
            save(tmp_path / "tutorial", title, text)
            continue
        assert language == "console" and text.startswith("$ "), f"this block would not be run:\n{text}"
        for step in re.split(r"^\$ ", text, flags=re.MULTILINE)[1:]:
            command, _, shown = step.partition("\n")
            shell = ["bash", "-ec", set_up + command]
            if command == "fusion view":
                printed = browse(shell, tmp_path)
            else:
                printed = subprocess.run(shell, cwd=tmp_path, stdout=subprocess.PIPE, text=True, check=True).stdout
            assert matches(shown, printed), f"$ {command}\n{printed}"
