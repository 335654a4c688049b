"""Decide who may ask at all, and set the headers that confine the page."""

import hmac
import ipaddress
import re
from urllib.parse import urlencode

from starlette.datastructures import MutableHeaders
from starlette.requests import Request
from starlette.responses import JSONResponse, RedirectResponse, Response
from starlette.types import ASGIApp, Message, Receive, Scope, Send

OWN_USER = "cbir.own_user"
"""In a request's state: whether its connection is known to be of the user who runs the server."""

_HOST = re.compile(r"(\[[0-9a-f:.]+\]|[\w.-]+)(?::\d{1,5})?", re.ASCII)
_HEADERS = {
    "content-security-policy": (
        "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self' blob:; "
        "connect-src 'self'; base-uri 'none'; form-action 'none'; frame-ancestors 'none'"
    ),
    "cross-origin-resource-policy": "same-origin",
    "referrer-policy": "same-origin",
    "x-content-type-options": "nosniff",
    "cache-control": "private, no-cache",
}


def is_loopback(host: str) -> bool:
    """Judged by its spelling, since whoever owns a name decides what it resolves to."""
    try:
        return ipaddress.ip_address(host.strip("[]")).is_loopback
    except ValueError:
        return host.lower() == "localhost"


def refusal(status: int, message: str) -> Response:
    challenge = {"www-authenticate": "Bearer"} if status == 401 else None
    return JSONResponse({"error": message}, status, challenge)


class Guard:
    """Wraps the whole application, so that no route and no error page can miss it."""

    def __init__(self, app: ASGIApp, token: str | None) -> None:
        self._app = app
        self._secret = _digest(token) if token else None

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] == "lifespan":
            return await self._app(scope, receive, send)

        async def send_confined(message: Message) -> None:
            if message["type"] == "http.response.start":
                headers = MutableHeaders(scope=message)
                for name, value in _HEADERS.items():
                    headers.setdefault(name, value)
            await send(message)

        answer = self._intercept(Request(scope)) or self._app
        return await answer(scope, receive, send_confined)

    def _intercept(self, request: Request) -> Response | None:
        host = request.headers.get("host", "").lower()
        named = _HOST.fullmatch(host)
        # With a token any name will do: a rebound name has neither it nor its cookie.
        if not named or not (self._secret or is_loopback(named[1])):
            return refusal(403, "Reach this server as localhost, or start it with a token.")
        if _is_cross_site(request, host):
            return refusal(403, "Requests from other sites are refused.")
        if self._secret:
            return _authenticate(request, self._secret)
        if request.scope["state"].get(OWN_USER):
            return None
        return refusal(
            403,
            "Only the user who started this server may use it. "
            "To let in others or a proxy, start it with a secret in CBIR_TOKEN.",
        )


def _is_cross_site(request: Request, host: str) -> bool:
    headers = request.headers
    if "origin" in headers and headers["origin"].lower().partition("://")[2] != host:
        return True
    follows_link = _is_page(request) and headers.get("sec-fetch-dest") == "document"
    return headers.get("sec-fetch-site", "none") not in ("none", "same-origin") and not follows_link


def _authenticate(request: Request, secret: str) -> Response | None:
    # Ports share cookies, so servers with different tokens need different names.
    cookie = f"cbir-{(request.scope.get('server') or ('', 0))[1]}"
    if _is_page(request) and "token" in request.query_params:
        # A "+" of a base64 token that was pasted into the address arrives as a space.
        given = request.query_params["token"]
        if not any(_same(_digest(text), secret) for text in (given, given.replace(" ", "+"))):
            return refusal(401, "The token is wrong.")
        rest = urlencode([p for p in request.query_params.multi_items() if p[0] != "token"])
        response = RedirectResponse(f"./?{rest}" if rest else "./", 303)
        # Under Strict, a link followed from a mail or a chat would not sign in.
        secure = request.scope["scheme"] == "https"
        response.set_cookie(cookie, secret, httponly=True, samesite="lax", secure=secure)
        return response
    scheme, _, given = request.headers.get("authorization", "").partition(" ")
    if scheme.lower() == "bearer" and _same(_digest(given.strip()), secret):
        return None
    if _same(request.cookies.get(cookie, ""), secret):
        return None
    return refusal(401, "Open /?token=TOKEN, or send the header Authorization: Bearer TOKEN.")


def _is_page(request: Request) -> bool:
    return request.method == "GET" and request.scope["path"] == "/"


def _digest(token: str) -> str:
    """Of one length for any token, and fit for a cookie."""
    return hmac.new(token.encode(errors="replace"), b"cbir serve", "sha256").hexdigest()


def _same(given: str, secret: str) -> bool:
    return hmac.compare_digest(given.encode(errors="replace"), secret.encode())
