"""Swap a partition's small files for their merged one in a single step, at a moment when nobody is reading.

No file ever changes under its name, so a reader sees all the old files, or the new one, or an error.
"""

import ctypes
import errno
import os
import struct
import threading
import time
from collections.abc import Callable, Collection, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from ...common.files import sync_folder
from ..locks import lock_folder, publishing
from . import recovery

QUIET_S = 1.0  # with no file read for this long, no query is under way
PATIENCE_S = 30.0  # after which a reader that never pauses has to take an error
_LISTING_S = 0.05

_libc = ctypes.CDLL(None, use_errno=True)
_HERE, _RENAME_EXCHANGE = -100, 2
_IN_ACCESS, _IN_OPEN, _IN_Q_OVERFLOW, _IN_ISDIR = 0x1, 0x20, 0x4000, 0x4000_0000
_EVENT = struct.Struct("iIII")


def _call(name: str, *arguments: int | bytes) -> int:
    if not hasattr(_libc, name):
        raise OSError(errno.ENOSYS, "compaction needs Linux")
    if (result := getattr(_libc, name)(*arguments)) < 0:
        raise OSError(ctypes.get_errno(), f"{name}: {os.strerror(ctypes.get_errno())}")
    return result


def exchange(one: Path, other: Path) -> None:
    _call("renameat2", _HERE, bytes(one), _HERE, bytes(other), _RENAME_EXCHANGE)


@contextmanager
def _watching(folder: Path) -> Iterator[Callable[[], int]]:
    """Give a function that tells what was done in the folder since it was last called, as inotify's bits."""
    descriptor = _call("inotify_init1", os.O_NONBLOCK | os.O_CLOEXEC)

    def happened() -> int:
        bits = 0
        with suppress(BlockingIOError):
            events, offset = os.read(descriptor, 2**23), 0
            while offset < len(events):
                _, mask, _, name_bytes = _EVENT.unpack_from(events, offset)
                bits, offset = bits | mask, offset + _EVENT.size + name_bytes
        return bits

    try:
        _call("inotify_add_watch", descriptor, bytes(folder), _IN_ACCESS | _IN_OPEN)
        yield happened
    finally:
        os.close(descriptor)


@contextmanager
def alone_in(results: Path) -> Iterator[None]:
    """Keep writers and our own readers out. Raises BlockingIOError rather than wait for a reader."""
    with lock_folder(results, exclusive=True), publishing(results, exclusive=True):
        yield


def swap(
    results: Path, partition: Path, fresh: Path, merged: Collection[Path], stopping: threading.Event
) -> None:
    """Put `fresh` in the partition's place, with links to all its files but the `merged`, unless stopped."""
    deadline = time.monotonic() + PATIENCE_S
    with _watching(partition) as happened:
        while not stopping.wait(QUIET_S if time.monotonic() < deadline else _LISTING_S):
            if happened() and time.monotonic() < deadline:
                continue
            with suppress(BlockingIOError), alone_in(results):
                recovery.expect(fresh, partition, files := set(partition.iterdir()))
                for file in files.difference(merged):
                    with suppress(FileExistsError):
                        (fresh / file.name).hardlink_to(file)
                sync_folder(fresh)
                happened()
                time.sleep(_LISTING_S)
                # DuckDB and pyarrow silently pass over a file that goes while they list the folder.
                if not happened() & (_IN_ISDIR | _IN_Q_OVERFLOW):
                    exchange(partition, fresh)
                    sync_folder(partition.parent)
                    return
