"""The one interface to the result tables, for code outside the worker: list, scan and append.

Files stay in place only within `reading`.
"""

import os
import time
from collections.abc import Callable, Iterator, Sequence
from datetime import date
from functools import cache, partial
from pathlib import Path
from typing import Any, TypeVar

import polars as pl

from ..common.batches import grouped
from ..common.errors import InputError
from ..schemas.tables import TABLES, schema_of
from .archive import ARCHIVED, POINTER, follow, pointer_of, polars_options
from .locks import CACHE, is_running, reading
from .parquet import append
from .partitions import MERGED, OPEN_MINUTE_NS, TRENDS, files_in, partitions, written_ns
from .state_files import STATE

__all__ = [
    "CACHE",
    "TRENDS",
    "append",
    "columns_of",
    "file_sizes",
    "has_archive",
    "is_archived",
    "is_merged",
    "is_unwatched",
    "latest_files",
    "reading",
    "scan_files",
    "table_files",
    "written_ns",
]

Files = tuple[Path, ...]
T = TypeVar("T")
_SETTLED_NS = 3 * 10**9  # until then, a folder may change again and keep its time
_listed: dict[tuple[Path, Callable[[Path], Any]], tuple[tuple[int, int], Any]] = {}


def _until_changed(folder: Path, listing: Callable[[Path], T]) -> T:
    """Each page asks for a year of folders many times."""
    with os.scandir(folder):  # NFS asks its server again only when a folder is opened
        status = folder.stat()
    version = status.st_ino, max(status.st_mtime_ns, status.st_ctime_ns)
    if (known := _listed.get((folder, listing))) and known[0] == version:
        return known[1]
    is_settled = time.time_ns() - version[1] > _SETTLED_NS
    found = listing(folder)
    if is_settled:
        _listed[folder, listing] = version, found
    return found


def _days_in(table: Path) -> dict[date, Path]:
    return partitions(table.parent, table.name)


def _days(table: Path) -> dict[date, Path]:
    return _until_changed(table, _days_in) if table.is_dir() else {}


def _sizes_in(partition: Path) -> list[tuple[int, int]]:
    files = filter(written_ns, files_in(partition))  # but for the table's empty file
    return [(written_ns(file), file.stat().st_size) for file in files]


@cache
def columns_of(table: str) -> pl.Schema:
    if table not in TABLES:
        raise InputError(f"there is no table {table!r}: choose from {', '.join(sorted(TABLES))}")
    return pl.Schema(schema_of(TABLES[table]))


def table_files(
    results: Path, table: str, wanted: Callable[[date], bool] = lambda _: True
) -> dict[date, Files]:
    """A table's files by date, with a pointer in place of each that has moved to the archive."""
    days = _days(results / table).items()
    found = {day: _until_changed(folder, files_in) for day, folder in days if wanted(day)}
    for day, folder in _days(results / ARCHIVED / table).items():
        if wanted(day):
            here = found.get(day, ())
            found[day] = (*sorted(set(folder.glob(f"*{POINTER}")) - set(map(pointer_of, here))), *here)
    return dict(sorted(found.items()))


def latest_files(results: Path, table: str) -> dict[date, Files]:
    """The files of the last two minutes of writing, whatever their dates."""
    folders = [(folder.stat().st_mtime_ns, day, folder) for day, folder in _days(results / table).items()]
    commits: dict[date, list[Path]] = {}
    since_ns = 0
    # No file is newer than the last change of its folder, which spares listing a year of them.
    for changed_ns, day, folder in sorted(folders, reverse=True):
        if changed_ns < since_ns:
            break
        commits[day] = [file for file in files_in(folder) if not is_merged(file)]
        since_ns = max([since_ns, *(written_ns(file) - OPEN_MINUTE_NS for file in commits[day])])
    return {
        day: tuple(file for file in files if written_ns(file) > since_ns) for day, files in commits.items()
    }


def scan_files(table: str, files: Sequence[Path]) -> pl.LazyFrame:
    """One frame over files in the folder, and over those that pointers lead to in the archive."""
    scan = partial(pl.scan_parquet, schema=columns_of(table), glob=False, hive_partitioning=False)
    parts = [
        scan([url for _, url in own], storage_options=polars_options(bucket), credential_provider=None)
        for bucket, own in grouped(map(follow, filter(is_archived, files)), lambda pair: pair[0]).items()
    ]
    if local := [file for file in files if not is_archived(file)]:
        parts.append(scan(local))
    return pl.concat(parts) if parts else pl.LazyFrame(schema=columns_of(table))


def file_sizes(results: Path, table: str) -> Iterator[tuple[int, int]]:
    """When each file in the folder was written, in nanoseconds, and its bytes."""
    for folder in _days(results / table).values():
        yield from _until_changed(folder, _sizes_in)


def is_merged(file: Path) -> bool:
    """Whether compaction wrote it. Such a file stays for long, so results from it are worth keeping."""
    return MERGED in file.name


def is_archived(file: Path) -> bool:
    return file.name.endswith(POINTER)


def has_archive(results: Path) -> bool:
    return (results / ARCHIVED).exists()


def is_unwatched(results: Path) -> bool:
    """Whether `run` has used the folder and does not now. One that was killed could not say so in a row."""
    return (results / STATE).exists() and not is_running(results)
