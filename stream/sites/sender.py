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
class _Sent:
    checksum: int
    due_at: float = math.inf  # of its receipt


class Sender:
    """One parcel of a lane is under way at a time, so the peer need only remember the last."""

    def __init__(self, folder: Path, site: str, way: Way, lanes: Sequence[Lane]) -> None:
        self.folder, self._topic = folder, partial(topic_of, site, way)
        self.waiting = {lane: deque(sorted((folder / lane.name).glob("*.parcel"))) for lane in lanes}
        self.waiting_bytes = sum(file.stat().st_size for files in self.waiting.values() for file in files)
        self.refusals: dict[Lane, str] = {}
        self._sent: dict[Lane, _Sent] = {}

    @property
    def awaits_receipt(self) -> bool:
        return bool(self._sent.keys() - self.refusals.keys())

    @property
    def is_overdue(self) -> bool:
        """Whether it is time to ask for a receipt."""
        return any(sent.due_at < time.monotonic() for sent in self._sent.values())

    def add(self, lane: Lane, file: Path) -> None:
        self.waiting[lane].append(file)
        self.waiting_bytes += file.stat().st_size

    def send(self, client: Client) -> None:
        for lane, files in self.waiting.items():
            is_busy = lane in self._sent or (self.awaits_receipt and not lane.is_urgent)
            if files and not is_busy and (payload := self._read_first(lane)):
                sent = self._sent[lane] = _Sent(checksum(payload))
                client.publish(self._topic(lane.name), payload, partial(self._on_taken, lane, sent))

    def settle(self, receipt: Receipt) -> None:
        for lane, sent in list(self._sent.items()):
            if receipt.topics.get(lane.name) == sent.checksum:
                self.refusals.pop(lane, None)
                del self._sent[lane]
                self._remove_first(lane)
            elif rejected := receipt.rejected.get(lane.name):
                self._on_taken(lane, sent, rejected.reason)
            elif time.monotonic() > sent.due_at:
                del self._sent[lane]

    def rewind(self) -> None:
        """What was under way may be lost."""
        self._sent.clear()

    def retry_refused(self) -> None:
        for lane in self.refusals:
            self._sent.pop(lane, None)

    def clear(self) -> None:
        self.rewind()
        self.refusals.clear()
        for lane, files in self.waiting.items():
            while files:
                self._remove_first(lane)

    def _on_taken(self, lane: Lane, sent: _Sent, refusal: str | None) -> None:
        sent.due_at = time.monotonic() + (_REFUSED_WAIT_S if refusal else COMMIT_WITHIN_S)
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
