"""Where `fusion view` listens, for those who start it or link to it."""

import os
import socket
from collections.abc import Container
from contextlib import suppress

HOST, DEFAULT_PORT, PORT_VARIABLE = "127.0.0.1", 3100, "FUSION_VIEW_PORT"


def study_address(cancer_type: str) -> str:
    """The page of a study's patients."""
    return f"http://{HOST}:{os.environ.get(PORT_VARIABLE) or DEFAULT_PORT}/studies/{cancer_type}"


def free_port(taken: Container[int]) -> int:
    """The usual one, or else any. Another home's viewer may have the usual one."""
    if DEFAULT_PORT not in taken:
        with suppress(OSError), socket.create_server((HOST, DEFAULT_PORT)):
            return DEFAULT_PORT
    with socket.create_server((HOST, 0)) as probe:
        return int(probe.getsockname()[1])
