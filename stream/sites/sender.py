"""Sends one peer its parcels, and keeps each on disk until a receipt names it."""

import logging
import math
import time
from collections import deque
from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial
from pathlib import Path

from ...common.errors import InputError
from ...common.files import sync_folder
from ...schemas.parcels import Way, decode_parcel, topic_of
from ...schemas.receipts import Receipt, checksum
from ..mqtt.client import Client
from .lanes import Lane

log = logging.getLogger(__name__)

COMMIT_WITHIN_S = 5  # a peer that has had a parcel this long and does not name it has missed it
_REFUSED_WAIT_S = 3600


@dataclass
class _Flight:
    checksum: int
    due_at: float = math.inf  # of its receipt


class Sender:
    """One parcel of a lane is under way at a time, so the peer need only remember the last."""

    def __init__(self, folder: Path, site: str, way: Way, lanes: Sequence[Lane]) -> None:
        self.folder, self._topic = folder, partial(topic_of, site, way)
        self.waiting = {lane: deque(sorted((folder / lane.name).glob("*.parcel"))) for lane in lanes}
        self.waiting_bytes = sum(file.stat().st_size for files in self.waiting.values() for file in files)
        self.refusals: dict[Lane, str] = {}
        self._flights: dict[Lane, _Flight] = {}

    @property
    def awaits_receipt(self) -> bool:
        return bool(self._flights.keys() - self.refusals.keys())

    @property
    def is_overdue(self) -> bool:
        """Whether it is time to ask for a receipt."""
        return any(flight.due_at < time.monotonic() for flight in self._flights.values())

    def add(self, lane: Lane, file: Path) -> None:
        self.waiting[lane].append(file)
        self.waiting_bytes += file.stat().st_size

    def send(self, client: Client) -> None:
        for lane, files in self.waiting.items():
            is_busy = lane in self._flights or (self.awaits_receipt and not lane.is_urgent)
            if files and not is_busy and (payload := self._read_first(lane)):
                flight = self._flights[lane] = _Flight(checksum(payload))
                client.publish(self._topic(lane.name), payload, partial(self._on_taken, lane, flight))

    def settle(self, receipt: Receipt) -> None:
        for lane, flight in list(self._flights.items()):
            if receipt.topics.get(lane.name) == flight.checksum:
                self.refusals.pop(lane, None)
                del self._flights[lane]
                self._remove_first(lane)
            elif rejected := receipt.rejected.get(lane.name):
                self._on_taken(lane, flight, rejected.reason)
            elif time.monotonic() > flight.due_at:
                del self._flights[lane]

    def rewind(self) -> None:
        """What was under way may be lost."""
        self._flights.clear()

    def retry_refused(self) -> None:
        for lane in self.refusals:
            self._flights.pop(lane, None)

    def clear(self) -> None:
        self.rewind()
        self.refusals.clear()
        for lane, files in self.waiting.items():
            while files:
                self._remove_first(lane)

    def _on_taken(self, lane: Lane, flight: _Flight, refusal: str | None) -> None:
        flight.due_at = time.monotonic() + (_REFUSED_WAIT_S if refusal else COMMIT_WITHIN_S)
        if refusal:
            log.error("a parcel on %s was refused, and is kept: %s", self._topic(lane.name), refusal)
            self.refusals[lane] = refusal[:300]

    def _read_first(self, lane: Lane) -> bytes | None:
        file = self.waiting[lane][0]
        try:
            decode_parcel(payload := file.read_bytes())
        except InputError as error:
            log.error("passing over %s, so its rows are only here: %s", file, error)
            return self._remove_first(lane)
        return payload

    def _remove_first(self, lane: Lane) -> None:
        file = self.waiting[lane].popleft()
        self.waiting_bytes -= file.stat().st_size
        file.unlink()
        sync_folder(file.parent)
