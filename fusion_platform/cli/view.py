from typing import Annotated

import typer

from fusion_platform.core.viewer_address import DEFAULT_PORT, HOST, PORT_VARIABLE


def view(
    port: Annotated[int, typer.Option(min=1, max=65535, envvar=PORT_VARIABLE, help="Its port.")] = DEFAULT_PORT,
) -> None:
    """Browse studies, patients and slides in a local web app. Ctrl-C stops it."""
    from fusion_platform.core.supervisor import require_free

    require_free(HOST, port, "--port")

    from fusion_platform.viewer.server import serve

    serve(port)
