"""The raw windows that a results folder has saved, so that they can be analysed again."""

import heapq
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from datetime import date
from operator import attrgetter
from pathlib import Path
from typing import Any

import polars as pl

from ...common.batches import grouped
from ...common.error_text import at, suggestion
from ...common.errors import InputError
from ...common.progress import OnProgress
from ...operators.windowing.quality import inspect
from ...schemas.config.fleet_file import Fleet
from ...schemas.signals import SECOND, Window
from ...storage.tables import reading, scan_files, table_files

_TABLES = ("records", "waveforms")
_COLUMNS = ("engine", "channel", "start", "rate", "rpm", "load", "cut", "samples")


@dataclass(frozen=True)
class SavedDay:
    """One channel's saved windows of one day. `duration_s` runs from the first to the last."""

    path: Path
    day: date
    engine: str
    channel: str
    start_us: int
    duration_s: float

    def windows(self) -> Iterator[Window]:
        """As they were cut, in time order. One that is in both tables comes once."""
        with reading(self.path):
            rows = _scan(self.path, self.day).filter(engine=self.engine, channel=self.channel).collect()
        rows = rows.unique("start").sort("start")
        for row, samples in zip(rows.drop("samples").iter_rows(named=True), rows["samples"], strict=True):
            values = samples.to_numpy(writable=True)
            named = {name: row[name] for name in ("engine", "channel", "rpm", "load", "cut")}
            window = Window(start_us=row["start"], rate_hz=row["rate"], samples=values, **named)
            window.rms, window.quality = inspect(values)
            yield window


def open_saved(
    folders: Sequence[Path],
    *,
    fleet: Fleet,
    engine: str | None = None,
    channel: Sequence[str] | None = None,
    **options: Any,
) -> list[SavedDay]:
    """In time order. `engine` and `channel` choose among them, and no other reading option applies."""
    if len(folders) > 1:
        raise InputError("give a results folder alone, without other inputs")
    with at(folder := folders[0]):
        if any(value is not None for value in options.values()):
            raise InputError(
                "saved records have their own rate, unit and speed: give only --engine and --channel"
            )
        with reading(folder):
            days = sorted({day for table in _TABLES for day in table_files(folder, table)})
            found = [SavedDay(folder, day, *row) for day in days for row in _spans(_scan(folder, day))]
        found = _chosen(_chosen(found, "engine", [engine] if engine else ()), "channel", channel or ())
        found = [day for day in found if day.channel in (fleet.channels_of(day.engine) or [day.channel])]
        if not found:
            raise InputError("it holds no saved records or waveforms to analyse")
    return sorted(found, key=lambda day: (day.start_us, day.engine, day.channel))


def saved_windows(days: Sequence[SavedDay], step: str, progress: OnProgress) -> Iterator[Window]:
    """Each engine's windows in time order. Only one day of one engine is in memory at a time."""
    groups = list(grouped(days, attrgetter("engine", "day")).values())
    for done, channels in enumerate(groups):
        progress(step, done / len(groups))
        yield from heapq.merge(*(day.windows() for day in channels), key=attrgetter("start_us"))


def _scan(folder: Path, day: date) -> pl.LazyFrame:
    found = {table: table_files(folder, table, day.__eq__).get(day) for table in _TABLES}
    scans = [scan_files(table, files) for table, files in found.items() if files]
    if not scans:
        return pl.LazyFrame(schema=dict.fromkeys(_COLUMNS, pl.Int64))
    return pl.concat(scan.select(_COLUMNS) for scan in scans).with_columns(pl.col("start").dt.epoch("us"))


def _spans(rows: pl.LazyFrame) -> list[tuple[str, str, int, float]]:
    first, last = pl.min("start"), pl.max("start")
    return rows.group_by("engine", "channel").agg(first, seconds=(last - first + 1) / SECOND).collect().rows()


def _chosen(found: list[SavedDay], field: str, names: Sequence[str]) -> list[SavedDay]:
    known = sorted({getattr(day, field) for day in found})
    for name in names:
        if known and name not in known:
            raise InputError(f"it has no saved records of {field} {name!r}: {suggestion(name, known)}")
    return [day for day in found if not names or getattr(day, field) in names]
