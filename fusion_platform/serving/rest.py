"""A model behind the same addresses as MLflow's scoring server, which parses each request twice and then copies it."""

import asyncio

from pydantic_core import to_json
from starlette.applications import Starlette
from starlette.middleware import Middleware
from starlette.middleware.trustedhost import TrustedHostMiddleware
from starlette.requests import ClientDisconnect, Request
from starlette.responses import JSONResponse, Response
from starlette.routing import Route

from fusion_platform.core.errors import FusionError
from fusion_platform.serving.answer_table import as_rows
from fusion_platform.serving.bundle import Bundle
from fusion_platform.serving.predictor import Predictor
from fusion_platform.serving.reading import under_input_root
from fusion_platform.serving.rest_forms import READERS

HOST = "127.0.0.1"
LARGEST_REQUEST = 256 * 10**6
"""In bytes: about 150 samples of 60,000 genes. Parsed, a request takes several times its size."""


def create_app(bundle: Bundle) -> Starlette:
    predictor = Predictor(bundle, under_input_root)

    async def invocations(request: Request) -> Response:
        content_type = request.headers.get("content-type", "").partition(";")[0].strip().lower()
        if content_type not in READERS:
            return _refusal(415, f"The Content-Type must be one of: {', '.join(READERS)}.")
        try:
            body = await _body(request)
        except ClientDisconnect:
            return _refusal(400, "The request was cut short.")
        if body is None:
            return _refusal(413, f"A request may have {LARGEST_REQUEST // 10**6} MB. Send fewer samples, or paths.")
        # On a thread, so that /ping answers while a slide is encoded.
        return await asyncio.to_thread(_answer, predictor, content_type, body)

    async def ping(request: Request) -> Response:
        return Response("\n", media_type="application/json")

    return Starlette(
        routes=[Route("/invocations", invocations, methods=["POST"]), Route("/ping", ping), Route("/health", ping)],
        # Any web page could otherwise reach this server, through a name of its own that leads to loopback.
        middleware=[Middleware(TrustedHostMiddleware, allowed_hosts=[HOST, "localhost"], www_redirect=False)],
    )


async def _body(request: Request) -> bytes | None:
    """None, as soon as it is known to be too large."""
    if int(request.headers.get("content-length", 0)) > LARGEST_REQUEST:
        return None
    parts, size = [], 0
    async for part in request.stream():
        if (size := size + len(part)) > LARGEST_REQUEST:
            return None
        parts.append(part)
    return b"".join(parts)


def _answer(predictor: Predictor, content_type: str, body: bytes) -> Response:
    try:
        samples, switches = READERS[content_type](body)
    except FusionError as error:
        return _refusal(400, str(error))
    except (ValueError, OSError) as error:
        return _refusal(400, f"The body is not valid {content_type}: {error}")
    try:
        answers = predictor.answer_columns(predictor.cases(samples), None, **switches)
    except FusionError as error:
        return _refusal(400, str(error), "INVALID_PARAMETER_VALUE")
    return Response(to_json({"predictions": as_rows(answers)}, inf_nan_mode="null"), media_type="application/json")


def _refusal(status: int, message: str, code: str = "BAD_REQUEST") -> Response:
    return JSONResponse({"error_code": code, "message": message}, status)
