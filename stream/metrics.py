"""Prometheus metrics, and the endpoints /metrics, /healthz and /readyz."""

import logging
import statistics
import threading
import time
from collections.abc import Collection, Iterator
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from operator import attrgetter
from typing import Any

from prometheus_client import (
    CONTENT_TYPE_LATEST,
    CollectorRegistry,
    Counter,
    Gauge,
    Histogram,
    ProcessCollector,
    generate_latest,
)

from ..common.batches import grouped
from ..common.errors import InputError
from ..operators.engine_state import EngineState
from ..schemas.signals import SECOND
from ..schemas.tables import Row
from ..schemas.tables.signal import GapRow, RejectRow

log = logging.getLogger(__name__)

_HUNG_S = 60
_BEHIND_S = 30
_REJECTS_EVERY_S = 3600


class Metrics:
    def __init__(self) -> None:
        self.registry = CollectorRegistry()
        ProcessCollector(registry=self.registry)
        ours: dict[str, Any] = {"namespace": "crankwatch", "registry": self.registry}
        self._messages = Counter("messages", "Messages received", **ours)
        self._rejects = Counter("rejects", "Messages refused", **ours)
        self._gaps = Counter("gaps", "Gaps in the signal, other than counted pauses between bursts", **ours)
        self._rows = Counter("rows", "Rows committed", ["table"], **ours)
        self._commit_s = Histogram("commit_seconds", "Time that a commit takes", **ours)
        self._lag_s = Gauge("lag_seconds", "Median age of the latest messages by their own stamps", **ours)
        self._behind_s = Gauge("behind_seconds", "Time since no message was waiting at the broker", **ours)
        self._engines = Gauge("engines", "Engines known", **ours)
        self._open_alerts = Gauge("open_alerts", "Alerts not yet cleared", **ours)
        Gauge("ready", "1 while subscribed and able to commit", **ours).set_function(lambda: not self.trouble)
        self.trouble: str | None = "starting"
        self.stepped_at = self._drained_at = time.monotonic()
        self._behind, self._quiet_until = False, 0.0

    @property
    def behind_s(self) -> float:
        return self.stepped_at - self._drained_at

    def received(self, messages: int, lags_us: list[int]) -> None:
        self._messages.inc(messages)
        if lags_us:
            self._lag_s.set(statistics.median_low(lags_us) / SECOND)

    def stepped(self, trouble: str | None, *, drained: bool) -> None:
        self.stepped_at, self.trouble = time.monotonic(), trouble
        if drained:
            self._drained_at = self.stepped_at
        self._behind_s.set(self.behind_s)
        if self._behind != (self.behind_s > _BEHIND_S):
            self._behind = not self._behind
            log.warning(
                "messages are queueing at the broker" if self._behind else "caught up with the broker"
            )

    def committed(self, rows: list[Row], seconds: float, engines: Collection[EngineState]) -> None:
        tables = grouped(rows, attrgetter("table"))
        for table, own in tables.items():
            self._rows.labels(table).inc(len(own))
        if rejects := [row for row in tables[RejectRow.table] if isinstance(row, RejectRow)]:
            self._rejects.inc(sum(row.count for row in rejects))
            if time.monotonic() > self._quiet_until:
                self._quiet_until = time.monotonic() + _REJECTS_EVERY_S
                log.warning(
                    "refusing messages (see `rejects`), such as on %r: %r",
                    rejects[0].topic,
                    rejects[0].reason,
                )
        self._gaps.inc(sum(isinstance(row, GapRow) and row.lost_samples != 0 for row in tables[GapRow.table]))
        self._commit_s.observe(seconds)
        self._engines.set(len(engines))
        self._open_alerts.set(sum(len(state.monitor.board.alerts.open) for state in engines))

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
def serving(metrics: Metrics, address: str, offset: int = 0) -> Iterator[str]:
    """Serve at PORT on loopback, or at HOST:PORT, with `offset` added to the port. Gives the URL."""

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
        server = ThreadingHTTPServer((host or "127.0.0.1", int(port) + offset), Handler)
    except (OSError, ValueError, OverflowError) as error:
        where = f"{address!r} plus {offset}" if offset else repr(address)
        raise InputError(f"can't serve metrics at {where} (give a free PORT or HOST:PORT): {error}") from None
    with server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        try:
            yield f"http://{host or '127.0.0.1'}:{server.server_port}"
        finally:
            server.shutdown()
