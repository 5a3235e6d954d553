"""Prometheus metrics, and the endpoints /metrics, /healthz and /readyz."""

import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

from prometheus_client import (
    CONTENT_TYPE_LATEST,
    CollectorRegistry,
    Counter,
    Gauge,
    Histogram,
    ProcessCollector,
    generate_latest,
)

from ..schemas.errors import InputError

_HUNG_S = 60


class Metrics:
    def __init__(self) -> None:
        registry = self.registry = CollectorRegistry()
        ProcessCollector(registry=registry)
        self.messages = Counter("crankwatch_messages", "Messages received", registry=registry)
        self.rejects = Counter("crankwatch_rejects", "Messages refused", registry=registry)
        self.rows = Counter(
            "crankwatch_rows", "Rows committed, gaps among them", ["table"], registry=registry
        )
        self.commit_s = Histogram("crankwatch_commit_seconds", "Time that a commit takes", registry=registry)
        self.lag_s = Gauge(
            "crankwatch_lag_seconds",
            "Age of the latest messages by their own stamps (median)",
            registry=registry,
        )
        self.behind_s = Gauge(
            "crankwatch_behind_seconds", "Time since no message was waiting", registry=registry
        )
        self.engines = Gauge("crankwatch_engines", "Engines known", registry=registry)
        self.open_alerts = Gauge("crankwatch_open_alerts", "Alerts not yet cleared", registry=registry)
        self.ready = Gauge("crankwatch_ready", "1 while subscribed and able to commit", registry=registry)
        self.ready.set_function(lambda: self.trouble is None)
        self.trouble: str | None = "starting"
        self.stepped_at = time.monotonic()

    def answer(self, path: str) -> tuple[int, bytes]:
        match path:
            case "/metrics":
                return 200, generate_latest(self.registry)
            case "/healthz":
                return (200, b"ok\n") if time.monotonic() - self.stepped_at < _HUNG_S else (503, b"hung\n")
            case "/readyz":
                return (503, f"{self.trouble}\n".encode()) if self.trouble else (200, b"ready\n")
        return 404, b"try /metrics, /healthz or /readyz\n"


@contextmanager
def serving(metrics: Metrics, address: str) -> Iterator[str]:
    """Serve at PORT on loopback, or at HOST:PORT. Gives the URL."""

    class Handler(BaseHTTPRequestHandler):
        def do_GET(self) -> None:
            status, body = metrics.answer(self.path.partition("?")[0])
            self.send_response(status)
            self.send_header("Content-Type", CONTENT_TYPE_LATEST)
            self.end_headers()
            self.wfile.write(body)

        def log_message(self, format: str, *args: object) -> None:
            """A scrape is no news."""

    host, _, port = address.rpartition(":")
    try:
        server = ThreadingHTTPServer((host or "127.0.0.1", int(port)), Handler)
    except (OSError, ValueError, OverflowError) as error:
        raise InputError(
            f"can't serve metrics at {address!r} (give a free PORT or HOST:PORT): {error}"
        ) from None
    with server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        try:
            yield f"http://{host or '127.0.0.1'}:{server.server_port}"
        finally:
            server.shutdown()
