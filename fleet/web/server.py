"""The dashboard's web server."""

import asyncio
import socket
import threading
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from functools import partial
from pathlib import Path

import uvicorn
from starlette.applications import Starlette
from starlette.exceptions import HTTPException
from starlette.middleware import Middleware
from starlette.middleware.base import BaseHTTPMiddleware
from starlette.middleware.gzip import GZipMiddleware
from starlette.requests import Request
from starlette.responses import Response
from starlette.routing import Mount, Route
from starlette.staticfiles import StaticFiles

from ...common.errors import InputError
from ..queries.period import data_span
from ..queries.worklist import worklist
from ..results import Results
from . import api, downloads, engine_pages, pages, snapshots
from .charts.signals import load_decomposition
from .guard import User, check_token, guard, is_loopback
from .page import render
from .views import STATIC, templates

HOST, PORT = "127.0.0.1", 8050


def _explain(request: Request, error: Exception) -> Response:
    status, message = 400, str(error)
    if isinstance(error, HTTPException):
        status, message = error.status_code, error.detail
    elif isinstance(error, OSError):
        status, message = 503, f"the results folder can't be used: {error.strerror}"
    if request.url.path.startswith("/api/"):
        return api.as_json({"error": message}, status)
    return render(request, "error.html", None, status, message=message)


def make_app(results: Path, users: Sequence[User] = ()) -> Starlette:
    app = Starlette(
        routes=[
            Route("/", pages.fleet_page),
            Route("/engine", engine_pages.overview_page),
            Route("/engine/trends", engine_pages.trends_page),
            Route("/engine/signal", engine_pages.signal_page),
            Route("/engine/history", engine_pages.history_page),
            Route("/alerts", pages.alerts_page),
            Route("/history", pages.history_page),
            Route("/data", pages.data_page),
            Route("/report.html", downloads.report_file),
            Route("/{sheet}.csv", downloads.sheet_file),
            Route("/api/actions", api.act, methods=["POST"]),
            Route("/api/{question}", api.ask),
            Mount("/static", StaticFiles(directory=STATIC)),
        ],
        middleware=[
            Middleware(BaseHTTPMiddleware, dispatch=partial(guard, users)),
            Middleware(GZipMiddleware, compresslevel=1),
        ],
        exception_handlers=dict.fromkeys((InputError, HTTPException, OSError), _explain),
    )
    app.state.folder, app.state.acting, app.state.done = results, asyncio.Lock(), {}
    return app


def warm_up(results: Path, *periods: str) -> None:
    """Do ahead what the first visit to each period would wait for."""
    load_decomposition()
    for name in templates.list_templates():
        templates.get_template(name)
    data_span(snapshots.narrowed(Results(results), None))  # for the history
    for period in periods:
        worklist(snapshots.narrowed(Results(results), period))


def _listen(host: str, port: int) -> socket.socket:
    try:
        return socket.create_server((host, port), family=socket.AF_INET6 if ":" in host else socket.AF_INET)
    except OSError as error:
        reason = str(error.strerror).partition(" (")[0]
        raise InputError(
            f"can't listen on {host} port {port}: {reason}; choose another --host or --port"
        ) from None


@contextmanager
def serving(
    results: Path, host: str = HOST, port: int = PORT, token: str | None = None, users: Sequence[User] = ()
) -> Iterator[str]:
    """Run the dashboard in a thread, and give its address. Port 0 takes any that is free."""
    if token is not None:
        check_token(token)
        users = [*users, User(token)]
    if not users and not is_loopback(host):
        raise InputError(f"other machines could reach {host!r}, so it needs a token: set CRANKWATCH_TOKEN")
    config = uvicorn.Config(
        make_app(results, users), log_config=None, access_log=False, ws="none", timeout_graceful_shutdown=3
    )
    server = uvicorn.Server(config)
    with _listen(host, port) as listener:
        thread = threading.Thread(target=server.run, args=([listener],), name="dashboard", daemon=True)
        address = f"http://{f'[{host}]' if ':' in host else host}:{listener.getsockname()[1]}"
        thread.start()
        try:
            yield address
        finally:
            server.should_exit = True
            snapshots.forget()
            thread.join()
