"""Keeps what was read from the last two files: a recording, and its crank capture.

A series holds only its path, and asks here for its numbers. So a thousand files take the memory of two.
"""

from collections.abc import Callable
from pathlib import Path
from typing import Any, TypeVar

T = TypeVar("T")

_latest: dict[tuple[Path, int], Any] = {}  # by file and its date


def cached(path: Path, read: Callable[[Path], T]) -> T:
    status = path.stat()
    key = path.absolute(), max(status.st_ctime_ns, status.st_mtime_ns)
    content = _latest.pop(key, None)
    for old in list(_latest)[:-1]:
        del _latest[old]
    _latest[key] = content = read(path) if content is None else content
    return content
