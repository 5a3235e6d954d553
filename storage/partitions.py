"""The files of a result table."""

import os
from datetime import date
from pathlib import Path

MERGED = ".merged.parquet"  # the ending of a file that compaction wrote
OPEN_MINUTE_NS = 130 * 10**9  # a window that was written longer ago than this is in `minutes`
TRENDS = ("broadband", "measures", "events", "context", "minutes")  # one engine's month is read from these


def partitions(results: Path, table: str) -> dict[date, Path]:
    """A table's folders by date, oldest first."""
    folders = sorted((results / table).glob("date=????-??-??"))
    return {date.fromisoformat(folder.name.removeprefix("date=")): folder for folder in folders}


def files_in(partition: Path) -> tuple[Path, ...]:
    """A partition's files in the order that they were written."""
    return tuple(partition / name for name in sorted(os.listdir(partition)) if name.endswith(".parquet"))  # noqa: PTH208


def written_ns(file: Path) -> int:
    """When a file's newest rows were written. Its name says so, and unlike its date survives a copy."""
    stamp = file.name.partition("-")[0]
    return int(stamp) if stamp.isdecimal() else file.stat().st_mtime_ns
