import pytest

from fusion_platform.cli.init import PRESETS
from fusion_platform.core.errors import FusionError
from fusion_platform_tests.support.running import invoke


def test_writes_the_preset_where_the_user_stands(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    assert "fusion run nsclc.toml" in invoke("init", "NSCLC")
    assert (tmp_path / "nsclc.toml").read_text() == (PRESETS / "nsclc.toml").read_text()


def test_the_next_commands_can_be_pasted(tmp_path):
    assert f"fusion run '{tmp_path}/my work/nsclc.toml'" in invoke("init", "nsclc", "--out", tmp_path / "my work")


def test_never_overwrites(tmp_path):
    (tmp_path / "mine.toml").write_text("edited")
    with pytest.raises(FusionError, match="there already"):
        invoke("init", "nsclc", "--out", tmp_path / "mine.toml")
    assert (tmp_path / "mine.toml").read_text() == "edited"


def test_lists_the_presets():
    listed = [line.split()[0] for line in invoke("init").splitlines()[1:]]
    assert listed == sorted(path.stem for path in PRESETS.glob("*.toml"))


def test_an_unknown_preset_names_the_known_ones(tmp_path):
    with pytest.raises(FusionError, match=r"Choose from .*nsclc"):
        invoke("init", "../lung", "--out", tmp_path)
