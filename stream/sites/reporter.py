"""Tells a site's own operator of trouble with the link: in the log, and on the dashboard."""

import logging
import math
import time
from pathlib import Path

from ...schemas.tables.notifications import DestinationRow
from ...storage.parquet import append

log = logging.getLogger(__name__)

_REPEAT_S = 600  # the dashboard drops a notice that is not repeated


class Reporter:
    """An error shows on the dashboard once it has lasted `patience_s`."""

    def __init__(self, results: Path, patience_s: float) -> None:
        self._results, self._patience_s = results, patience_s
        self._logged: set[str] = set()
        self._trouble: str | None = None
        self._due_at = math.inf  # of the next row
        self._works = False  # as the last row says
        self._is_refused = False  # since the link last worked

    def failed(self, trouble: str, *, is_refusal: bool = False) -> None:
        if trouble not in self._logged:
            log.warning("%s; keeping the rows for head office", trouble)
        if self._trouble is None:
            self._due_at = time.monotonic() + self._patience_s
        self._logged.add(trouble)
        if (
            is_refusal or not self._is_refused
        ):  # two folders with one name also throw each other off the broker
            self._trouble, self._is_refused = trouble, is_refusal

    def succeeded(self) -> None:
        if self._trouble:
            log.info("head office answers")
        self._trouble, self._due_at = None, math.inf if self._works else 0
        self._logged.clear()
        self._is_refused = False

    def report(self, waiting: int) -> None:
        """`waiting` counts the parcels of alerts."""
        failing = self._trouble is not None
        if time.monotonic() > self._due_at:
            row = DestinationRow(time.time_ns() // 1000, "head office", failing, self._trouble, waiting)
            append(self._results, [row])
            self._due_at, self._works = time.monotonic() + _REPEAT_S if failing else math.inf, not failing
