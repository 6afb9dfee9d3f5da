"""The viewer's addresses. Each file is found by an id in a run's tables, and never by a path in the request."""

from collections.abc import Awaitable, Callable
from dataclasses import asdict
from io import StringIO
from math import ceil
from pathlib import Path
from typing import Any
from urllib.parse import quote, urlencode

import jinja2
from starlette.applications import Starlette
from starlette.exceptions import HTTPException
from starlette.middleware import Middleware
from starlette.middleware.base import BaseHTTPMiddleware
from starlette.middleware.trustedhost import TrustedHostMiddleware
from starlette.requests import Request
from starlette.responses import FileResponse, HTMLResponse, JSONResponse, Response
from starlette.routing import Mount, Route
from starlette.staticfiles import StaticFiles
from xstatic.pkg import leaflet

from fusion_platform.core.errors import FusionError
from fusion_platform.core.home import fusion_home
from fusion_platform.core.spreadsheets import write_csv
from fusion_platform.core.viewer_address import HOST
from fusion_platform.outcomes.review import number_as_text
from fusion_platform.slides.thumbnails import LEGEND
from fusion_platform.store.objects import Store
from fusion_platform.viewer import studies
from fusion_platform.viewer.images import find_image
from fusion_platform.viewer.layers import layers
from fusion_platform.viewer.patient import Patient
from fusion_platform.viewer.patients import ROWS_PER_PAGE, SHOWN, Query, patients_of
from fusion_platform.viewer.published import NotFound, Run, latest_run
from fusion_platform.viewer.slide import reopened, shown_slide

HERE = Path(__file__).parent
_HEADERS = {
    "Content-Security-Policy": "default-src 'self'; img-src 'self' data:; base-uri 'none'; frame-ancestors 'none'",
    "Cross-Origin-Resource-Policy": "same-origin",  # no other site can embed a patient's pictures
    "X-Content-Type-Options": "nosniff",
    "Referrer-Policy": "no-referrer",
    "Cache-Control": "no-store",
}
_OF_REPORTS = "default-src 'none'; img-src 'self' data:; style-src 'unsafe-inline'; frame-ancestors 'none'"


def create_app() -> Starlette:
    image = "/studies/{key}/images/{image}"
    app = Starlette(
        routes=[
            Route("/", first_page),
            Route("/studies/{key}", patients_page),
            Route("/studies/{key}/patients.csv", patients_sheet),
            Route("/studies/{key}/patient", patient_page),
            Route("/studies/{key}/report/{name:path}", report_file),
            Route(image, slide_page),
            Route(image + "/layers.json", slide_layers),
            Route(image + "/whole.jpg", whole_slide),
            Route(image + "/{which}.jpg", stored_picture),
            Route(image + "/tiles/{number:int}.jpg", slide_tile),
            Route(image + "/squares/{halvings:int}/{column:int}/{row:int}.jpg", slide_square),
            Mount("/static", StaticFiles(directory=HERE / "static")),
            Mount("/leaflet", StaticFiles(directory=leaflet.BASE_DIR)),
        ],
        middleware=[
            # Another site could otherwise point its own name at this machine, and read the pages.
            Middleware(TrustedHostMiddleware, allowed_hosts=[HOST, "localhost"], www_redirect=False),
            Middleware(BaseHTTPMiddleware, dispatch=_with_headers),
        ],
        exception_handlers={FusionError: _error_page, 404: _error_page},
    )
    app.state.store = Store.open()
    return app


def first_page(request: Request) -> Response:
    return _page("studies.html", studies=studies.list_studies(request.app.state.store), home=fusion_home())


def patients_page(request: Request) -> Response:
    run, query = _run(request), Query.of(request.query_params)
    patients = patients_of(run)
    found = patients.find(query)
    pages, asked = max(ceil(len(found) / ROWS_PER_PAGE), 1), request.query_params.get("page", "")
    page = min(max(int(asked), 1), pages) if asked.isdecimal() and len(asked) < 10 else 1

    def changed(**fields: Any) -> str:
        return "?" + urlencode({name: value for name, value in (asdict(query) | fields).items() if value})

    rows = found.slice((page - 1) * ROWS_PER_PAGE, ROWS_PER_PAGE).to_dicts()
    values = {"query": query, "found": found, "rows": rows, "page": page, "pages": pages, "changed": changed}
    return _page("patients.html", run=run, patients=patients, shown=SHOWN, **values)


def patients_sheet(request: Request) -> Response:
    run, sheet = _run(request), StringIO()
    patients = patients_of(run)
    write_csv(sheet, *patients.as_sheet(patients.find(Query.of(request.query_params)), run.review.score_heading))
    return Response(sheet.getvalue(), media_type="text/csv")


def patient_page(request: Request) -> Response:
    patient = _patient(request, request.query_params.get("sample", ""))
    return _page("patient.html", run=patient.run, patient=patient, row=patient.row)


def report_file(request: Request) -> Response:
    run = _run(request)
    path = studies.report_files(run).get(request.path_params["name"])
    if not path or not run.store.has(path):
        raise NotFound("The report has no such file. If it was deleted or damaged, the next run writes it again.")
    # Pages and drawings hold their own styles, and need no script.
    return FileResponse(path, headers={"Content-Security-Policy": _OF_REPORTS} if path.suffix != ".pdf" else {})


def slide_page(request: Request) -> Response:
    slide = reopened(_run(request), request.path_params["image"])
    patient = _patient(request, slide.image["sample_id"])
    return _page("slide.html", run=slide.run, slide=slide, image=slide.image, patient=patient, row=patient.row)


def slide_layers(request: Request) -> Response:
    slide = shown_slide(_run(request), request.path_params["image"])
    row = _patient(request, slide.image["sample_id"]).row
    # Tiles are not scored when whole sites are held out, and those folds' names repeat the study's own.
    return JSONResponse(layers(slide, None if row["scheme"] == "site" else row["fold"], row["call"]))


def stored_picture(request: Request) -> Response:
    run, which = _run(request), request.path_params["which"]
    image = find_image(run, request.path_params["image"])
    if which not in ("picture", "masks") or not (path := run.file(image[which])):
        raise NotFound("The store has no such picture.")
    return FileResponse(path)


def whole_slide(request: Request) -> Response:
    return Response(shown_slide(_run(request), request.path_params["image"]).whole(), media_type="image/jpeg")


def slide_tile(request: Request) -> Response:
    slide = shown_slide(_run(request), request.path_params["image"])
    return Response(slide.tile(request.path_params["number"]), media_type="image/jpeg")


def slide_square(request: Request) -> Response:
    slide = shown_slide(_run(request), request.path_params["image"])
    place = (request.path_params[name] for name in ("halvings", "column", "row"))
    return Response(slide.square(*place), media_type="image/jpeg")


def _run(request: Request) -> Run:
    return latest_run(request.app.state.store, request.path_params["key"])


def _patient(request: Request, sample_id: str) -> Patient:
    run, asked = _run(request), request.query_params
    return Patient(run, patients_of(run).one(asked.get("scheme", "cv"), asked.get("fold", ""), sample_id))


def _study_address(run: Run) -> str:
    return f"/studies/{quote(run.key, safe='')}"


def _patient_address(run: Run, row: dict[str, Any]) -> str:
    asked = urlencode({"scheme": row["scheme"], "fold": row["fold"], "sample": row["sample_id"]})
    return f"{_study_address(run)}/patient?{asked}"


def _figure(number: float, sign: str = "") -> str:
    """An amount may be in any unit, so of any size."""
    return number_as_text(
        number, sign + (",.0f" if abs(number) >= 1000 else ".2g" if 0 < abs(number) < 0.01 else ".3f")
    )


_templates = jinja2.Environment(
    loader=jinja2.FileSystemLoader(HERE / "templates"),
    autoescape=True,
    undefined=jinja2.StrictUndefined,
)
_templates.globals |= {"study_address": _study_address, "patient_address": _patient_address}
_templates.globals |= {"headline": studies.headline, "champion": studies.champion, "masks_legend": LEGEND}
_templates.filters |= {"figure": _figure}


def _page(template: str, status: int = 200, /, **values: Any) -> Response:
    return HTMLResponse(_templates.get_template(template).render(values), status)


def _error_page(request: Request, error: Exception) -> Response:
    is_unknown = isinstance(error, HTTPException)
    message = "There is no such page." if is_unknown else str(error)
    return _page("error.html", 404 if is_unknown or isinstance(error, NotFound) else 422, message=message)


async def _with_headers(request: Request, respond: Callable[[Request], Awaitable[Response]]) -> Response:
    response = await respond(request)
    for name, value in _HEADERS.items():
        response.headers.setdefault(name, value)
    return response
