"""Bound the work and the uploads in flight, so that memory does not grow with clients."""

import asyncio
from collections.abc import AsyncIterator, Callable
from concurrent.futures import ThreadPoolExecutor
from contextlib import asynccontextmanager

from starlette.exceptions import HTTPException
from starlette.requests import ClientDisconnect, Request

from .models import MAX_UPLOAD_BYTES

_UPLOAD_SECONDS = 60


class Lane:
    """A few lasting threads for one kind of work, which then cannot hold up another kind."""

    def __init__(self, name: str, width: int) -> None:
        self._threads = ThreadPoolExecutor(width, f"cbir-{name}")

    async def run[Result](self, work: Callable[[], Result]) -> Result:
        return await asyncio.get_running_loop().run_in_executor(self._threads, work)

    def close(self) -> None:
        self._threads.shutdown(wait=False, cancel_futures=True)


class Uploads:
    """A body is not read until it has a place; those that wait stay in their sockets."""

    def __init__(self, places: int) -> None:
        self._places = asyncio.Semaphore(places)

    @asynccontextmanager
    async def body(self, request: Request) -> AsyncIterator[bytes]:
        _check_size(int(request.headers.get("content-length", 0)))
        if request.headers.get("content-type", "").startswith("multipart/"):
            raise HTTPException(415, "Send the image itself as the body: curl --data-binary @FILE.")
        async with self._places:
            yield await _read(request)


async def _read(request: Request) -> bytes:
    body = bytearray()
    try:
        async with asyncio.timeout(_UPLOAD_SECONDS):
            async for chunk in request.stream():
                _check_size(len(body) + len(chunk))
                body += chunk
    except TimeoutError, ClientDisconnect:
        raise HTTPException(408, f"The image did not arrive in {_UPLOAD_SECONDS} s.") from None
    return bytes(body)


def _check_size(size: int) -> None:
    if size > MAX_UPLOAD_BYTES:
        raise HTTPException(413, f"An upload may hold at most {MAX_UPLOAD_BYTES // 1024**2} MiB.")
