"""Passes events from all workers to the first one, so that alerts of different workers share a message."""

import os
import time
from collections.abc import Sequence
from pathlib import Path

from ...common.files import atomic_write, sync_folder
from ...schemas.packing import pack, unpack
from .outbox import Notification


class Relay:
    """A folder with a file for each event of one destination. The file stays until the event is delivered."""

    def __init__(self, folder: Path) -> None:
        self._folder = folder
        self.read: dict[Path, Notification] = {}  # each file's event, in order

    def send(self, notifications: Sequence[Notification]) -> None:
        """For the other workers, the relay takes the place of the destination's receiver."""
        self._folder.mkdir(parents=True, exist_ok=True)
        with atomic_write(self._folder / f"{time.time_ns()}-{os.urandom(4).hex()}.event") as file:
            file.write(pack(notifications[0]))
        sync_folder(self._folder)

    def new(self) -> list[Notification]:
        """The events that this worker has not seen, in order."""
        paths = sorted(path for path in self._folder.glob("*.event") if path not in self.read)
        self.read |= {path: unpack(path.read_bytes(), Notification) for path in paths}
        return [self.read[path] for path in paths]

    def forget(self, ids: set[str]) -> None:
        for path in [path for path, notification in self.read.items() if notification.id in ids]:
            path.unlink(missing_ok=True)
            del self.read[path]
