"""A table in parts that seldom change, so that a question reads only those that are new."""

from collections.abc import Callable, Hashable, Mapping
from datetime import UTC, date, datetime, time, timedelta
from itertools import pairwise
from pathlib import Path
from typing import NamedTuple

import polars as pl

from ..common.batches import grouped
from ..storage.tables import columns_of, is_archived, is_merged, scan_files, written_ns
from . import cache
from .times import ALWAYS, DAY, Span, now

Files = tuple[Path, ...]
Reduce = Callable[..., pl.LazyFrame]  # takes a part's rows, a Span and perhaps more

LARGE_BYTES = 2**18  # from this size on, what a merged file gives is kept on disk
_BATCH_ROWS = 4_000_000
_LOT_NS, _LOTS = 180 * 10**9, 6  # the commits that await compaction


def time_of(table: str) -> pl.Expr:
    """The column that dates a table's rows."""
    return next(pl.col(name) for name, kind in columns_of(table).items() if kind == pl.Datetime)


def during(time: pl.Expr, span: Span) -> pl.Expr:
    """An end that is ALWAYS's costs nothing."""
    since = pl.lit(True) if span.start <= ALWAYS.start else time >= span.start
    return since if span.end >= ALWAYS.end else since & (time < span.end)


class Part(NamedTuple):
    """Files of one day: a large one, or the small merged ones, or the commits of a few minutes."""

    results: Path
    table: str
    day: date
    files: Files
    is_large: bool

    def scan(self) -> pl.LazyFrame:
        return scan_files(self.table, self.files)

    def _batches(self) -> list[pl.LazyFrame]:
        """Ranges of engines, since all of a large fleet's sums would take gigabytes to work out at once."""
        rows, engine = self.scan(), pl.col("engine")
        starts = range(_BATCH_ROWS, rows.select(pl.len()).collect().item(), _BATCH_ROWS)
        edges = sorted({rows.select(engine).slice(start, 1).collect().item() for start in starts})
        return [
            rows.filter(first is None or engine >= first).filter(stop is None or engine < stop)
            for first, stop in pairwise([None, *edges, None])
        ]

    def reduced(self, reduce: Reduce, span: Span, *more: Hashable, lasting: bool = True) -> pl.LazyFrame:
        """`reduce(rows, span, *more)`, worked out once. Collect it while `reading`.

        It may be given a few of the engines at a time. What is not `lasting` is kept only in memory.
        """

        def make() -> pl.DataFrame:
            batches = self._batches() if lasting and self.is_large else [self.scan()]
            return pl.concat(reduce(rows, span, *more).collect(engine="streaming") for rows in batches)

        if lasting and self.is_large and span == ALWAYS:
            return cache.on_disk(self.results, self.table, self.files[0], f"{reduce.__name__}{more}", make)
        return cache.in_memory((self.files, reduce, span, more), make).lazy()

    def _extent(self) -> tuple[datetime, datetime] | tuple[None, None]:
        times = self.reduced(_first_and_last, ALWAYS, self.table)
        return times.select(pl.min("first"), pl.max("last")).collect().row(0)

    def cut(self, span: Span, reach: timedelta = timedelta()) -> Span | None:
        """The span, with ALWAYS for each end that leaves no row out. None if it leaves all out.

        A row also counts for the time that it can `reach` back.
        """
        first = datetime.combine(self.day, time(), UTC)
        last = first + DAY - timedelta.resolution
        if first - reach < span.start <= last or first - reach < span.end <= last:
            first, last = self._extent()
        if first is None or last is None or last < span.start or first - reach >= span.end:
            return None
        return Span(
            span.start if first - reach < span.start else ALWAYS.start,
            span.end if span.end <= last else ALWAYS.end,
        )


def _first_and_last(rows: pl.LazyFrame, _: Span, table: str) -> pl.LazyFrame:
    return rows.select(first=time_of(table).min(), last=time_of(table).max())


def parts_of(results: Path, table: str, by_day: Mapping[date, Files]) -> list[Part]:
    """Each day's are in the order that they were written."""
    parts = []
    for day, files in by_day.items():
        oldest_lot = written_ns(files[-1]) // _LOT_NS - _LOTS if files else 0

        def lot(file: Path, oldest_lot: int = oldest_lot) -> Path | int | None:
            if not is_merged(file):
                return max(written_ns(file) // _LOT_NS, oldest_lot)
            return file if is_archived(file) or file.stat().st_size >= LARGE_BYTES else None

        lots = grouped(files, lot).items()
        parts += [Part(results, table, day, tuple(own), isinstance(key, Path)) for key, own in lots]
    return parts


def _recent(by_day: Mapping[date, Files]) -> date:
    """From this day on, rows still arrive."""
    return max((day for day in by_day if day <= now().date()), default=date.max) - DAY


def months_of(by_day: Mapping[date, Files]) -> list[dict[date, Files]]:
    """The days by month. The recent ones each stand alone."""
    recent = _recent(by_day)
    months = grouped(by_day, lambda day: day if day >= recent else (day.year, day.month))
    return [{day: by_day[day] for day in days} for days in months.values()]


def files_of(by_day: Mapping[date, Files]) -> Files:
    return tuple(file for files in by_day.values() for file in files)


def _of_engine(rows: pl.LazyFrame, _: Span, engine: str) -> pl.LazyFrame:
    return rows.filter(engine=engine)


def engine_rows(results: Path, table: str, by_day: Mapping[date, Files], engine: str) -> pl.LazyFrame:
    """One engine's rows. Those of the recent days stay in memory, as they are spread over many files."""
    recent = _recent(by_day)
    earlier = scan_files(table, files_of({day: own for day, own in by_day.items() if day < recent}))
    parts = parts_of(results, table, {day: own for day, own in by_day.items() if day >= recent})
    held = [part.reduced(_of_engine, ALWAYS, engine, lasting=False) for part in parts]
    return pl.concat([earlier.filter(engine=engine), *held])


def held_rows(table: str, by_day: Mapping[date, Files]) -> pl.LazyFrame:
    """All rows of a small table. They stay in memory, as opening a year of files takes long."""
    lots = [files_of(month) for month in months_of(by_day)] or [()]
    return pl.concat(
        cache.in_memory((table, files), lambda files=files: scan_files(table, files).collect().rechunk())
        for files in lots
    ).lazy()
