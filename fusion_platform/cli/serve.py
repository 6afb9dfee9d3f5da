from typing import Annotated

import typer

from fusion_platform.cli.parameters import CancerType


def serve(
    cancer_type: CancerType,
    version: Annotated[str, typer.Option(help="A version number or an alias.")] = "champion",
    port: Annotated[int, typer.Option(min=1, max=65535, help="Its port.")] = 5001,
) -> None:
    """Answer over REST with the registered model, on this machine only. Ctrl-C stops it."""
    import uvicorn

    from fusion_platform.core.supervisor import require_free
    from fusion_platform.registry.lookup import load_model
    from fusion_platform.serving.rest import HOST, create_app

    require_free(HOST, port, "--port")
    model = load_model(cancer_type, version)
    print(f"Version {model.version} of {cancer_type} takes {', '.join(model.modalities)}.")
    print(f"POST to http://{HOST}:{port}/invocations\nCtrl-C stops it.", flush=True)
    uvicorn.run(create_app(model.bundle), host=HOST, port=port, log_level="warning", ws="none", workers=1)
