"""Who may use the dashboard, and what its pages may load."""

import base64
import hmac
import ipaddress

from starlette.middleware.base import RequestResponseEndpoint
from starlette.requests import Request
from starlette.responses import PlainTextResponse, Response

HEADERS = {
    "Content-Security-Policy": "default-src 'self'; base-uri 'none'; frame-ancestors 'none'",
    "X-Content-Type-Options": "nosniff",
    "Referrer-Policy": "same-origin",
    "Cache-Control": "no-store",
}


def is_loopback(host: str) -> bool:
    try:
        return ipaddress.ip_address(host).is_loopback
    except ValueError:
        return host == "localhost"


def _offered_token(request: Request) -> bytes:
    scheme, _, value = request.headers.get("authorization", "").partition(" ")
    if scheme.lower() != "basic":
        return value.encode("latin-1")
    try:
        return base64.b64decode(value).partition(b":")[2]
    except ValueError:
        return b""


def _refusal(request: Request, token: str | None) -> Response | None:
    if token is None:
        # Another site can point its own name at 127.0.0.1, but the browser still sends that name.
        if not is_loopback(request.url.hostname or ""):
            return PlainTextResponse("Open the dashboard as 127.0.0.1 or localhost, or give it a token.", 403)
    elif not hmac.compare_digest(_offered_token(request), token.encode()):
        ask = {"WWW-Authenticate": 'Basic realm="Crankwatch", charset="UTF-8"'}
        return PlainTextResponse("Give the dashboard's token as the password, with any user name.", 401, ask)
    if request.method not in ("GET", "HEAD"):
        # A browser sends JSON to another site only with that site's consent, which we never give.
        if request.headers.get("content-type", "").partition(";")[0].strip().lower() != "application/json":
            return PlainTextResponse("Send JSON, with Content-Type: application/json.", 415)
        origin = request.headers.get("origin")
        foreign = origin is not None and origin.partition("://")[2] != request.headers.get("host")
        if foreign and request.headers.get("sec-fetch-site") != "same-origin":  # a proxy may rewrite Host
            return PlainTextResponse("Another site can't act on the dashboard.", 403)
    return None


async def guard(token: str | None, request: Request, handle: RequestResponseEndpoint) -> Response:
    response = _refusal(request, token) or await handle(request)
    response.headers.update(HEADERS)
    return response
