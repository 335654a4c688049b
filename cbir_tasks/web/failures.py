"""Answer every fault as `{"error": text}`, with nothing of the server's own in the text."""

import logging

from fastapi import FastAPI, Request, Response
from fastapi.exceptions import RequestValidationError
from starlette.exceptions import HTTPException

from ..errors import CbirError
from ..files.locations import redact
from .browsing import NotIndexedError
from .following import Follower
from .guards import refusal

_log = logging.getLogger(__name__)


def answer_failures(app: FastAPI, follower: Follower) -> None:
    @app.exception_handler(HTTPException)
    async def refused(_: Request, error: HTTPException) -> Response:
        return refusal(error.status_code, error.detail)

    @app.exception_handler(RequestValidationError)
    async def malformed(_: Request, error: RequestValidationError) -> Response:
        first = error.errors()[0]
        name = "".join(map(str, first["loc"][1:2]))[:100]
        fault = "There is no such parameter" if first["type"] == "extra_forbidden" else first["msg"]
        return refusal(400, f"{name}: {fault}.")

    @app.exception_handler(CbirError)
    async def mistaken(request: Request, error: CbirError) -> Response:
        store, text = follower.store, redact(str(error))
        places = store.location, *map(redact, store.sources)
        # Masking a place that the client typed would confirm its guess.
        typed = [value for _, value in request.query_params.multi_items()]
        for place in (place.partition("?")[0] for place in places if len(place) > 1):
            if place in text and not any(place in value for value in typed):
                return await unreadable(request, error)
        return refusal(404 if isinstance(error, NotIndexedError) else 400, text)

    @app.exception_handler(OSError)
    async def unreadable(_: Request, error: Exception) -> Response:
        _log.warning("Cannot answer a request: %s", redact(str(error)))
        return refusal(503, "The store cannot be read just now. The server's log says why.")

    @app.exception_handler(Exception)
    async def broken(_: Request, error: Exception) -> Response:
        return refusal(500, "The server met a fault of its own. Its log has the details.")
