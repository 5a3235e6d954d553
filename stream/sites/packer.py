"""Decides when a site's rows become parcels."""

import math
import time
from collections.abc import Iterable
from pathlib import Path

from ...schemas.tables import Row
from ...schemas.tables.alerts import ActionRow, AlertRow
from ...storage.outgoing import is_old
from .exchange import Exchange
from .lanes import EVIDENCE, SUMMARIES, UP, Lane
from .stored import windows_of

_OLD_BYTES = 4 * 2**20  # of files that are read at once
_FIRST_SUMMARIES_S = 20
# While parcels of a lane wait, its rows gather for this long, so that a backlog has few parcels.
_GATHER_URGENT_S, _GATHER_S = 86_400, 3600


class Packer:
    def __init__(self, exchange: Exchange, results: Path, site: str, summaries_s: float) -> None:
        self._exchange, self._results, self._site, self._summaries_s = exchange, results, site, summaries_s
        self._waiting = exchange.sender(site).waiting
        self._began = time.monotonic()
        self._packed_at = dict.fromkeys(UP, -math.inf)
        self._sent_until = dict.fromkeys(UP, -math.inf)
        self._old = {lane: list(filter(is_old, exchange.outgoing.files(lane.tables))) for lane in UP}

    def lag_s(self, *lanes: Lane) -> float:
        """Head office has all of these lanes' rows that were written longer ago than this."""
        return time.monotonic() - min(self._sent_until[lane] for lane in lanes)

    def pack(self, *, at_once: bool = False) -> None:
        """An alert takes the summaries along, so that its charts are up to date."""
        has_packed = False
        for lane in UP:
            is_idle, new = not self._waiting[lane], []
            if is_idle and not self._old[lane]:
                self._sent_until[lane] = self._packed_at[lane]
            if (at_once and is_idle) or self._is_due(lane):
                self._packed_at[lane] = time.monotonic()
                new = [file for file in self._exchange.outgoing.files(lane.tables) if not is_old(file)]
            for files in filter(None, (new, self._latest_old(lane) if is_idle else [])):
                rows, has_packed = self._exchange.take(files), True
                self._exchange.post(self._site, lane, rows, "new" if files is new else "old")
                self.pack_findings(rows)
                at_once |= any(type(row) is AlertRow for row in rows)
        if has_packed:
            self._exchange.commit()

    def pack_findings(self, rows: Iterable[Row]) -> None:
        """Head office needs the raw windows of a finding to train on it."""
        for row in rows:
            if type(row) is ActionRow and row.action == "finding":
                self._exchange.post(self._site, EVIDENCE, windows_of(self._results, row), "old")

    def _is_due(self, lane: Lane) -> bool:
        now = time.monotonic()
        if self._waiting[lane]:
            return now - max(self._packed_at[lane], self._began) > (
                _GATHER_URGENT_S if lane.is_urgent else _GATHER_S
            )
        every_s = min(self._summaries_s, max(_FIRST_SUMMARIES_S, (now - self._began) / 2))
        return lane is not SUMMARIES or now - self._packed_at[lane] > every_s

    def _latest_old(self, lane: Lane) -> list[Path]:
        """The rows of an urgent lane are few, and refer to each other, so they go together."""
        old, files, size = self._old[lane], [], 0
        while old and (lane.is_urgent or size < _OLD_BYTES):
            files.append(old.pop())
            size += files[-1].stat().st_size
        return files[::-1]
