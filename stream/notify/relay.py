"""Passes events from all workers to the first one, so that alerts of different workers share a message."""

import os
import time
from collections.abc import Sequence
from pathlib import Path

from ...common.files import atomic_write, sync_folder
from ...schemas.packing import pack, unpack
from .outbox import MAX_WAITING, Notification


class Relay:
    """A folder with a file for each event of one destination. The file stays until the event is delivered."""

    def __init__(self, folder: Path) -> None:
        self._folder = folder
        self._read: dict[Path, str] = {}  # the id of each file's event

    def send(self, notifications: Sequence[Notification]) -> None:
        """For the other workers, the relay takes the place of the destination's receiver."""
        self._folder.mkdir(parents=True, exist_ok=True)
        with atomic_write(self._folder / f"{time.time_ns()}-{os.urandom(4).hex()}.event") as file:
            file.write(pack(notifications[0]))
        sync_folder(self._folder)

    def new(self) -> list[Notification]:
        """The events that this worker has not seen, in order."""
        paths = sorted(self._folder.glob("*.event"))
        self._remove(paths[:-MAX_WAITING])
        new = {
            path: unpack(path.read_bytes(), Notification)
            for path in paths[-MAX_WAITING:]
            if path not in self._read
        }
        self._read |= {path: notification.id for path, notification in new.items()}
        return list(new.values())

    def forget(self, ids: set[str]) -> None:
        self._remove([path for path, event_id in self._read.items() if event_id in ids])

    def _remove(self, paths: list[Path]) -> None:
        for path in paths:
            path.unlink(missing_ok=True)
            self._read.pop(path, None)
