"""The usual mistakes, in a process of their own: each gets one line and a non-zero exit."""

import os
import re
import signal
import socket
import subprocess
import sys

import pytest

from fusion_platform import __version__
from fusion_platform.core.errors import FusionError
from fusion_platform.core.supervisor import sole_supervisor
from fusion_platform.defs.instance import open_instance
from fusion_platform_tests.support.running import FUSION, free_port, fusion, invoke

pytestmark = pytest.mark.usefixtures("home")


def refusal(*arguments, **options):
    ended = fusion(*arguments, timeout=120, **options)
    assert ended.returncode == 1 and re.fullmatch(r"Error: .*\n", ended.stderr), ended.stderr
    return ended.stderr.removeprefix("Error: ").strip()


def test_a_busy_port():
    with socket.create_server(("127.0.0.1", 0)) as busy:
        port = busy.getsockname()[1]
        message = refusal("ui", "--port", port)
    assert message == f"Cannot listen on 127.0.0.1:{port}: Address already in use. Choose another --port."


def test_one_port_for_both_servers():
    assert "both 5000" in refusal("ui", "--port", 5000, "--mlflow-port", 5000)


def test_a_second_web_ui():
    with sole_supervisor():
        assert "running already" in refusal("ui", "--port", free_port())


def test_a_bad_schedule_is_named_before_any_server_starts(home):
    assert "FUSION_GDC_SCHEDULE" in refusal("ui", "--port", free_port(), env=os.environ | {"FUSION_GDC_SCHEDULE": "6h"})
    assert not (home / "logs").exists()


@pytest.mark.parametrize("command", [["demo"], ["run", "study.toml"], ["check", "study.toml"], ["ui"], ["gc"]])
def test_a_home_that_cannot_be_written_to(home, command):
    home.write_text("a file")
    with pytest.raises(FusionError, match="Set FUSION_HOME"):
        invoke(*command)


@pytest.mark.parametrize(("edit", "message"), [("telemtry: 1", '"telemtry" at the root.$'), ("a: [", "line 1")])
def test_a_slip_in_dagsters_settings(home, edit, message):
    (home / "dagster").mkdir(parents=True)
    (home / "dagster/dagster.yaml").write_text(edit)
    with pytest.raises(FusionError, match=f"^Mend .*dagster.yaml.*{message}"):
        open_instance()


def test_an_error_of_the_system_names_the_path(tmp_path):
    (tmp_path / "file").touch()
    assert refusal("init", "nsclc", "--out", tmp_path / "file/below") == f"{tmp_path}/file/below: Not a directory."


def test_ctrl_c_that_native_code_turns_into_another_error(tmp_path):
    """DuckDB raises its own error when a query is interrupted."""
    pipe = tmp_path / "pipe"
    os.mkfifo(pipe)
    query = f"COPY (SELECT 1) TO '{pipe}' (USE_TMP_FILE false); SELECT sum(range) FROM range(10_000_000_000_000)"
    with subprocess.Popen([*FUSION, "sql", query], stderr=subprocess.PIPE, text=True, preexec_fn=_hear_ctrl_c) as sql:
        try:
            pipe.read_text()
            sql.send_signal(signal.SIGINT)
            assert (sql.communicate(timeout=60)[1], sql.returncode) == ("Stopped. Finished work is kept.\n", 130)
        finally:
            sql.kill()


def test_a_bug_keeps_its_traceback():
    code = "from fusion_platform.cli.endings import one_message\nwith one_message(): 1 / 0"
    assert "Traceback" in subprocess.run([sys.executable, "-c", code], capture_output=True, text=True).stderr


def test_version():
    assert invoke("--version") == f"fusion_platform {__version__}\n"


def _hear_ctrl_c():
    """The tests may run as a background job, which ignores it."""
    signal.signal(signal.SIGINT, signal.SIG_DFL)
