"""Speaks HTTP to the GDC: retries, paging and the token."""

import os
import re
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from typing import Any

import httpx
import stamina
from stamina.instrumentation import RetryDetails, set_on_retry_hooks

from fusion_platform.core.errors import FusionError, SourceDown
from fusion_platform.core.progress import console
from fusion_platform.study.fields import from_home
from fusion_platform.study.source import GDC_API, GdcSpec

Record = dict[str, Any]
PAGE_SIZE = 500
SEARCH_ATTEMPTS = 6
LONGEST_WAIT_SECONDS = 120
_TOKEN_HEADER = "X-Auth-Token"


class Hiccup(Exception):
    """A temporary failure, which is worth retrying."""

    def __init__(self, message: str, wait: float | None = None) -> None:
        super().__init__(message)
        self.wait = wait


class Refused(Exception):
    """A failure that retrying would not change."""


@dataclass(frozen=True)
class Client:
    """A GDC API client. It holds the token's path and never the token, so it is safe to pickle, print and hash."""

    api: str
    token_file: Path | None = None

    @classmethod
    def of(cls, spec: GdcSpec) -> "Client":
        """The client for a study's `[gdc]` table. FUSION_GDC_API overrides the address."""
        overridden, named = os.environ.get("FUSION_GDC_API"), os.environ.get("FUSION_GDC_TOKEN_FILE")
        token_file = spec.token_file or (from_home(named) if named else None)
        client = cls((overridden or spec.api).rstrip("/"), token_file)
        # Study files are passed around, and one must not be able to send its reader's token elsewhere.
        if token_file and not overridden and client.api != GDC_API:
            raise FusionError(f"gdc.api: a token is sent only to {GDC_API}, or to the address in FUSION_GDC_API.")
        return client

    def search(self, endpoint: str, query: Record) -> list[Record]:
        """Every hit, from all pages. `query` must sort by a unique field."""
        try:
            for attempt in retries(2):
                with attempt:
                    hits = self._all_pages(endpoint, query)
        except Hiccup as error:
            raise SourceDown(f"Cannot list the GDC's {endpoint} at {self.api}: {error}. Try again later.") from None
        return hits

    @contextmanager
    def stream(self, method: str, path: str, *, authorized: bool = False, **options: Any) -> Iterator[httpx.Response]:
        """One attempt at a request. Raises Hiccup or Refused, also for a fault while the body is read."""
        token = self._token() if authorized else None
        if token:
            options["headers"] = {**options.get("headers", {}), _TOKEN_HEADER: token}

        def safe(text: str) -> str:
            return " ".join((text.replace(token, "[token]") if token else text).split())[:200]

        try:
            with _connections(self.api, os.getpid()).stream(method, f"{self.api}/{path}", **options) as response:
                if not response.is_success:
                    fault = safe(f"HTTP {response.status_code} {_explanation(response)}")
                    if response.is_server_error or response.status_code in (408, 429):
                        wait = response.headers.get("Retry-After", "")
                        raise Hiccup(fault, min(float(wait), LONGEST_WAIT_SECONDS) if wait.isdecimal() else None)
                    raise Refused(fault)
                yield response
        except (httpx.UnsupportedProtocol, httpx.InvalidURL):
            raise FusionError(f"{self.api} is not an address of the form https://host.") from None
        except httpx.RequestError as error:
            raise Hiccup(safe(f"{type(error).__name__} {error}")) from None

    def _all_pages(self, endpoint: str, query: Record) -> list[Record]:
        hits, total = self._page(endpoint, query, 0)
        while len(hits) < total:
            more, now = self._page(endpoint, query, len(hits))
            if now != total:
                raise Hiccup("the list changed while it was read")
            hits += more
        # Records lost in paging would look like files that the GDC has withdrawn.
        if len({hit["id"] for hit in hits}) != total:
            raise Hiccup(f"its pages do not add up to the {total} records that it states")
        return hits

    def _page(self, endpoint: str, query: Record, start: int) -> tuple[list[Record], int]:
        try:
            for attempt in retries(SEARCH_ATTEMPTS):
                with attempt, self.stream("POST", endpoint, json=query | {"from": start, "size": PAGE_SIZE}) as reply:
                    page = _read_page(reply, start)
        except Hiccup as error:
            raise SourceDown(f"Cannot reach the GDC at {self.api}: {error}. Try again later.") from None
        except Refused as error:
            raise FusionError(f"The GDC at {self.api} refuses to list its {endpoint}: {error}.") from None
        return page

    def _token(self) -> str | None:
        if self.token_file is None:
            return None
        token = self.token_file.read_text(encoding="utf-8-sig", errors="replace").strip()
        # Checked here because the HTTP library's complaint would quote it.
        if not re.fullmatch(r"[!-~]+", token):
            raise SourceDown(f"{self.token_file} must hold a GDC token and nothing else. Download the token again.")
        return token


def retries(attempts: int) -> Any:
    """stamina's attempts, waiting twice as long each time or as long as the server asks."""

    def backoff(error: BaseException) -> bool | float:
        return isinstance(error, Hiccup) and (error.wait or True)

    return stamina.retry_context(backoff, attempts, None, wait_initial=0.5, wait_max=60, wait_jitter=0.5)


def _read_page(reply: httpx.Response, start: int) -> tuple[list[Record], int]:
    reply.read()
    try:
        answer = reply.json()
        hits, total = list(answer["data"]["hits"]), int(answer["data"]["pagination"]["total"])
    except (ValueError, KeyError, TypeError):
        raise Hiccup("its answer is not a page of records") from None
    # The GDC answers 200 to a field that it no longer knows, and leaves the field out.
    if warnings := answer.get("warnings"):
        raise FusionError(f"The GDC's API has changed; it warns {warnings}. Upgrade fusion_platform.")
    if not hits and start < total:
        raise Hiccup(f"an empty page at record {start} of {total}")
    return hits, total


def _explanation(response: httpx.Response) -> str:
    response.read()
    try:
        return str(response.json()["message"])
    except (ValueError, KeyError, TypeError):
        return response.reason_phrase


@cache
def _connections(api: str, _process: int) -> httpx.Client:
    home = httpx.URL(api)

    def keep_token_home(request: httpx.Request) -> None:
        # On a redirect httpx drops only the standard Authorization header.
        if (request.url.scheme, request.url.netloc) != (home.scheme, home.netloc):
            request.headers.pop(_TOKEN_HEADER, None)

    timeout = httpx.Timeout(120, connect=15)
    return httpx.Client(timeout=timeout, follow_redirects=True, event_hooks={"request": [keep_token_home]})


def _announce(details: RetryDetails) -> None:
    console.print(f"GDC: {details.caused_by}. Trying again in {details.wait_for:.0f} s.")


set_on_retry_hooks([_announce])
