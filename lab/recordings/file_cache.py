"""Keeps what was read from the last two files: a recording, and its crank capture.

A series holds only its path, and asks here for its numbers. So a thousand files take the memory of two.
"""

from collections.abc import Callable
from pathlib import Path
from typing import Any, NamedTuple, TypeVar

T = TypeVar("T")


class FileVersion(NamedTuple):
    path: Path
    changed_ns: int


_latest: dict[FileVersion, Any] = {}


def file_version(path: Path) -> FileVersion:
    status = path.stat()
    return FileVersion(path.absolute(), max(status.st_ctime_ns, status.st_mtime_ns))


def cached(path: Path, read: Callable[[Path], T]) -> T:
    key = file_version(path)
    content = _latest.pop(key, None)
    for old in list(_latest)[:-1]:
        del _latest[old]
    _latest[key] = content = read(path) if content is None else content
    return content
