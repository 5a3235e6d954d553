"""Who may use the dashboard, and what its pages may load."""

import base64
import hmac
import ipaddress
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

from starlette.middleware.base import RequestResponseEndpoint
from starlette.requests import Request
from starlette.responses import PlainTextResponse, Response

from ...common.error_text import at
from ...common.errors import InputError
from ...common.lists import read_records

SHORTEST_TOKEN = 16
HEADERS = {
    "Content-Security-Policy": "default-src 'self'; base-uri 'none'; frame-ancestors 'none'",
    "X-Content-Type-Options": "nosniff",
    "Referrer-Policy": "same-origin",
    "Cache-Control": "no-store",
}


class User(NamedTuple):
    """Someone who has a token. With no `name`, the token is shared, and people give their own names."""

    token: str
    name: str | None = None
    may_act: bool = True


def check_token(token: str) -> None:
    if len(token) < SHORTEST_TOKEN:
        raise InputError(f"the token is too easy to guess: give one of at least {SHORTEST_TOKEN} characters")


def read_users(path: Path) -> list[User]:
    """A CSV file with the columns `name`, `token` and `access`, which is `read` or `act`."""
    users: list[User] = []
    with at(path):
        for record in read_records(path, "name", ("token", "access")):
            token, access = record.text("token") or "", (record.text("access") or "").lower()
            with at(f"line {record.line}"):
                check_token(token)
                if access not in ("read", "act"):
                    raise InputError("`access` must be read or act")
                if any(user.token == token for user in users):
                    raise InputError("this token is in the file twice: give each person their own")
            users.append(User(token, record.text("name"), access == "act"))
    return users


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


def _user(request: Request, users: Sequence[User]) -> User | None:
    offered = _offered_token(request)
    matching = [user for user in users if hmac.compare_digest(offered, user.token.encode())]
    return next(iter(matching), None) if users else User("")


def _refusal(request: Request, user: User | None) -> Response | None:
    if user is None:
        ask = {"WWW-Authenticate": 'Basic realm="Crankwatch", charset="UTF-8"'}
        return PlainTextResponse("Give your token as the password, with any user name.", 401, ask)
    # Another site can point its own name at 127.0.0.1, but the browser still sends that name.
    if not user.token and not is_loopback(request.url.hostname or ""):
        return PlainTextResponse("Open the dashboard as 127.0.0.1 or localhost, or give it a token.", 403)
    if request.method not in ("GET", "HEAD"):
        if not user.may_act:
            return PlainTextResponse("Your token can only read.", 403)
        # A browser sends JSON to another site only with that site's consent, which we never give.
        if request.headers.get("content-type", "").partition(";")[0].strip().lower() != "application/json":
            return PlainTextResponse("Send JSON, with Content-Type: application/json.", 415)
        origin = request.headers.get("origin")
        foreign = origin is not None and origin.partition("://")[2] != request.headers.get("host")
        if foreign and request.headers.get("sec-fetch-site") != "same-origin":  # a proxy may rewrite Host
            return PlainTextResponse("Another site can't act on the dashboard.", 403)
    return None


async def guard(users: Sequence[User], request: Request, handle: RequestResponseEndpoint) -> Response:
    request.state.user = user = _user(request, users)
    response = _refusal(request, user) or await handle(request)
    response.headers.update(HEADERS)
    return response
