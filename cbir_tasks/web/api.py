"""The routes. docs/http-api.md describes them."""

from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from importlib.resources import files
from typing import Annotated, Any

from fastapi import FastAPI, HTTPException, Query, Request, Response

from .. import __version__
from . import browsing, searching
from .failures import answer_failures
from .following import Follower, Use
from .models import (
    MAX_SIDE,
    Browse,
    Failure,
    Folders,
    ImagePage,
    Info,
    Results,
    SearchRequest,
    StoredPath,
)
from .thumbnails import ThumbnailCache
from .workload import Lane, Uploads

_MEDIA = {"html": "text/html", "css": "text/css", "js": "text/javascript", "svg": "image/svg+xml"}
_BINARY = {"schema": {"type": "string", "format": "binary"}}
_TAKES_IMAGE = {"requestBody": {"required": True, "content": {"application/octet-stream": _BINARY}}}
_GIVES_JPEG: dict[str, Any] = {
    "response_class": Response,
    "responses": {200: {"content": {"image/jpeg": _BINARY}}},
}


def application(follower: Follower) -> FastAPI:
    searches, listings, pictures = Lane("search", 3), Lane("list", 2), Lane("thumbnail", 4)
    uploads, cache = Uploads(4), ThumbnailCache()

    @asynccontextmanager
    async def lifespan(_: FastAPI) -> AsyncIterator[None]:
        yield
        for lane in (searches, listings, pictures):
            lane.close()

    app = FastAPI(
        title="cbir",
        version=__version__,
        docs_url=None,  # Both of these pages load their scripts from a CDN.
        redoc_url=None,
        redirect_slashes=False,
        responses={"4XX": {"model": Failure}, "5XX": {"model": Failure}},
        lifespan=lifespan,
    )
    answer_failures(app, follower)
    _add_page(app)

    async def answer(asked: SearchRequest, upload: bytes | None) -> Results:
        results = await searches.run(lambda: searching.search(follower.store, asked, upload))
        follower.used.add(Use(results.recipe, asked.rerank, asked.recall is not None))
        if asked.keypoints:
            recipes = follower.store.describe_recipes()
            follower.used.update([Use(each["name"]) for each in recipes if each["keypoints"]][:1])
        return results

    @app.get("/api/info")
    async def info() -> Info:
        """The snapshot being served, its recipes and columns, and the limits on requests."""
        return browsing.describe(follower.store)

    @app.get("/api/images")
    async def images(asked: Annotated[Browse, Query()]) -> ImagePage:
        """A page of the images that pass the filters, in the order of paths."""
        return await listings.run(lambda: browsing.browse(follower.store, asked))

    @app.get("/api/folders")
    async def folders(
        folder: StoredPath = "", offset: Annotated[int, Query(ge=0, le=2**40)] = 0
    ) -> Folders:
        """The folders directly inside one, by default the top."""
        return await listings.run(lambda: browsing.subfolders(follower.store, folder, offset))

    @app.get("/api/search")
    async def search(asked: Annotated[SearchRequest, Query()]) -> Results:
        """The images nearest to a stored image or to words, or to several of these combined."""
        return await answer(asked, None)

    @app.post("/api/search", openapi_extra=_TAKES_IMAGE)
    async def search_by_upload(
        request: Request, asked: Annotated[SearchRequest, Query()]
    ) -> Results:
        """The images nearest to the one in the body, combined with any other examples."""
        async with uploads.body(request) as upload:
            return await answer(asked, upload)

    @app.post("/api/preview", openapi_extra=_TAKES_IMAGE, **_GIVES_JPEG)
    async def preview(request: Request) -> Response:
        """The image in the body as a JPEG, for formats that a browser cannot show."""
        async with uploads.body(request) as upload:
            jpeg = await searches.run(lambda: searching.preview(upload))
        return Response(jpeg, media_type="image/jpeg")

    @app.get("/api/thumbnail", **_GIVES_JPEG)
    async def thumbnail(
        request: Request,
        path: StoredPath,
        side: Annotated[int, Query(ge=16, le=MAX_SIDE)] = 320,
        v: str = "",
    ) -> Response:
        """An indexed image as a JPEG that fits a square of this side."""
        store = follower.store
        version = browsing.version(store, path)
        tag = f'"{version}-{side}"'
        freshness = "max-age=86400" if v == version else "no-cache"
        headers = {"etag": tag, "cache-control": f"private, {freshness}"}
        if tag in request.headers.get("if-none-match", ""):
            return Response(status_code=304, headers=headers)
        jpeg = cache.get(tag) or await pictures.run(lambda: store.thumbnail(path, side))
        if jpeg is None:
            raise HTTPException(503, f"{path} cannot be read from the source.")
        cache.put(tag, jpeg)
        return Response(jpeg, media_type="image/jpeg", headers=headers)

    return app


def _add_page(app: FastAPI) -> None:
    # Held in memory, so that no part of a request ever becomes a file's name.
    assets = {
        file.name: (file.read_bytes(), media)
        for file in (files(__package__) / "static").iterdir()
        if (media := _MEDIA.get(file.name.rpartition(".")[2]))
    }

    @app.get("/static/{name}", include_in_schema=False)
    async def asset(name: str) -> Response:
        if name not in assets:
            raise HTTPException(404)
        return Response(assets[name][0], media_type=assets[name][1])

    @app.api_route("/", methods=["GET", "HEAD"], include_in_schema=False)
    async def page() -> Response:
        return await asset("index.html")
