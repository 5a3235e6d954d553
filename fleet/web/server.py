"""The dashboard's web server."""

import socket
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial
from pathlib import Path

import uvicorn
from starlette.applications import Starlette
from starlette.exceptions import HTTPException
from starlette.middleware import Middleware
from starlette.middleware.base import BaseHTTPMiddleware
from starlette.requests import Request
from starlette.responses import Response
from starlette.routing import Mount, Route
from starlette.staticfiles import StaticFiles

from ...common.errors import InputError
from ..queries.summaries import last
from ..queries.worklist import worklist
from ..results import Results
from . import api, pages
from .guard import guard, is_loopback
from .views import STATIC, templates
from .waveforms import load_decomposition

HOST, PORT = "127.0.0.1", 8050
SHORTEST_TOKEN = 16


def _explain(request: Request, error: Exception) -> Response:
    status, message = 400, str(error)
    if isinstance(error, HTTPException):
        status, message = error.status_code, error.detail
    elif isinstance(error, OSError):
        status, message = 503, f"the results folder can't be used: {error.strerror}"
    if request.url.path.startswith("/api/"):
        return api.as_json({"error": message}, status)
    return pages.render(request, "error.html", status, message=message)


def make_app(results: Path, token: str | None = None) -> Starlette:
    app = Starlette(
        routes=[
            Route("/", pages.fleet_page),
            Route("/engine", pages.engine_page),
            Route("/alerts", pages.alerts_page),
            Route("/data", pages.data_page),
            Route("/report.html", pages.report_file),
            Route("/engines.csv", pages.engines_file),
            Route("/api/actions", api.act, methods=["POST"]),
            Route("/api/{question}", api.ask),
            Mount("/static", StaticFiles(directory=STATIC)),
        ],
        middleware=[Middleware(BaseHTTPMiddleware, dispatch=partial(guard, token))],
        exception_handlers=dict.fromkeys((InputError, HTTPException, OSError), _explain),
    )
    app.state.folder = results
    return app


def warm_up(results: Path, *periods: str) -> None:
    """Do ahead what the first visit to each period would wait for. Past days are then kept in memory."""
    load_decomposition()
    for name in templates.list_templates():
        templates.get_template(name)
    for period in periods:
        worklist(last(Results(results), period))


def _listen(host: str, port: int) -> socket.socket:
    try:
        return socket.create_server((host, port), family=socket.AF_INET6 if ":" in host else socket.AF_INET)
    except OSError as error:
        reason = str(error.strerror).partition(" (")[0]
        raise InputError(
            f"can't listen on {host} port {port}: {reason}; choose another --host or --port"
        ) from None


@contextmanager
def serving(results: Path, host: str = HOST, port: int = PORT, token: str | None = None) -> Iterator[str]:
    """Run the dashboard in a thread, and give its address. Port 0 takes any that is free."""
    if token is None and not is_loopback(host):
        raise InputError(f"other machines could reach {host!r}, so it needs a token: set CRANKWATCH_TOKEN")
    if token is not None and len(token) < SHORTEST_TOKEN:
        raise InputError(f"the token is too easy to guess: give one of at least {SHORTEST_TOKEN} characters")
    config = uvicorn.Config(
        make_app(results, token), log_config=None, access_log=False, ws="none", timeout_graceful_shutdown=3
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
            thread.join()
