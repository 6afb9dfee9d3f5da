"""Serves the viewer on loopback."""

import socket
from contextlib import suppress

import uvicorn

from fusion_platform.core.viewer_address import HOST
from fusion_platform.viewer.app import create_app


def serve(port: int) -> None:
    """Until Ctrl-C. Requests are not logged, since their addresses name patients."""
    config = uvicorn.Config(create_app(), log_level="warning", ws="none", timeout_graceful_shutdown=2)
    with socket.create_server((HOST, port)) as listening, suppress(KeyboardInterrupt):
        print(f"Viewer: http://{HOST}:{port}\nCtrl-C stops it.", flush=True)
        uvicorn.Server(config).run([listening])
