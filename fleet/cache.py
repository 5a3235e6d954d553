"""Keeps what was worked out from result files. A file never changes, so none of that goes out of date."""

import hashlib
import os
import shutil
import threading
import uuid
from collections.abc import Callable, Hashable
from contextlib import suppress
from pathlib import Path

import polars as pl

from ..common.files import atomic_write
from ..storage.tables import CACHE, table_files

_FORMAT = 1  # raise it when a function whose rows are kept on disk gives other rows
_MEMORY_BYTES = 256 * 2**20
_ENTRY_BYTES = 2**15  # besides its rows
_FEW_ROWS = 2**13  # a longer file of the cache is read each time, and only as far as needed

Make = Callable[[], pl.DataFrame]
_memory: dict[Hashable, tuple[pl.DataFrame, float]] = {}  # with its bytes. The last to be used stands last.
_lock = threading.Lock()


def in_memory(key: Hashable, make: Make) -> pl.DataFrame:
    with _lock:
        if key in _memory:
            _memory[key] = _memory.pop(key)
            return _memory[key][0]
    rows = make()
    with _lock:
        _memory[key] = rows, rows.estimated_size() + _ENTRY_BYTES
        excess = sum(size for _, size in _memory.values()) - _MEMORY_BYTES
        while excess > 0:
            excess -= _memory.pop(next(iter(_memory)))[1]
    return rows


def on_disk(results: Path, table: str, file: Path, name: str, make: Make) -> pl.LazyFrame:
    """The rows that `make` gives for one file of a table. Collect them while `reading`."""
    key = results, table, file, name
    if key in _memory:
        return in_memory(key, make).lazy()
    own = f"{table}/{file.parent.name}/{_stem(file)}.{_digest(f'{_FORMAT} {name}')}.parquet"
    paths = [folder / own for folder in _folders(results)]
    for path in paths:
        if (rows := _read(key, path)) is not None:
            return rows
    made = make()
    for path in paths:
        with suppress(OSError, pl.exceptions.PolarsError):
            _write(made, path)
            _remove_orphans(results, table, path.parent)
            if (rows := _read(key, path)) is not None:
                return rows
    return in_memory(key, lambda: made).lazy()


def _folders(results: Path) -> list[Path]:
    """The second is for a user who may not write to the results."""
    home = os.environ.get("XDG_CACHE_HOME") or os.path.expanduser("~/.cache")  # noqa: PTH111
    return [results / CACHE, Path(home, "crankwatch", _digest(str(results)))]


def _digest(text: str) -> str:
    return hashlib.sha256(text.encode(errors="replace")).hexdigest()[:16]


def _stem(file: Path) -> str:
    """The same for a file, for its pointer in the archive, and for what is kept of it."""
    return file.name.partition(".")[0]


def _read(key: Hashable, path: Path) -> pl.LazyFrame | None:
    """None for a file that is missing. A damaged one is deleted."""
    with suppress(OSError):
        try:
            rows = pl.scan_parquet(path, glob=False, hive_partitioning=False)
            is_short = rows.select(pl.len()).collect().item() <= _FEW_ROWS
            return in_memory(key, rows.collect).lazy() if is_short else rows
        except pl.exceptions.PolarsError:
            path.unlink()
    return None


def _write(rows: pl.DataFrame, path: Path) -> None:
    """A file that another thread or process has made meanwhile stays, as they may be reading it."""
    path.parent.mkdir(parents=True, exist_ok=True)
    whole = path.with_suffix(f".{uuid.uuid4().hex}")
    with atomic_write(whole, path.with_suffix(f".{uuid.uuid4().hex}")) as file:
        rows.write_parquet(file, compression_level=1)
    try:
        with suppress(FileExistsError):
            path.hardlink_to(whole)
    finally:
        whole.unlink()


def _remove_orphans(results: Path, table: str, partition: Path) -> None:
    """Delete what was kept of this day's files that compaction has merged, and of days that are gone."""
    days = {f"date={day}": files for day, files in table_files(results, table).items()}
    for folder in partition.parent.iterdir():
        if folder.name not in days:
            shutil.rmtree(folder, ignore_errors=True)
    present = set(map(_stem, days.get(partition.name, ())))
    for file in partition.iterdir():
        if _stem(file) not in present:
            file.unlink(missing_ok=True)
