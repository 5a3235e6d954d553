"""Reads rows back from the results, to forward them or to tell which are new."""

from collections.abc import Sequence
from datetime import date
from pathlib import Path
from typing import Any

import polars as pl

from ...common.batches import grouped
from ...schemas.tables import TABLES, Row, to_arrow
from ...schemas.tables.alerts import ActionRow
from ...schemas.times import to_datetime
from ...storage.tables import columns_of, reading, scan_files, table_files

_WINDOWS_OF_A_FINDING = 300
_NEWS = ["raised", "escalated", "updated"]


def scan(results: Path, table: str, first: date = date.min, last: date = date.max) -> pl.LazyFrame:
    """Collect it while `reading`."""
    by_day = table_files(results, table, lambda day: first <= day <= last)
    return scan_files(table, [file for files in by_day.values() for file in files])


def rows_of(table: str, frame: pl.LazyFrame) -> list[Any]:
    columns = [
        [values.to_numpy() for values in column] if column.dtype == pl.List(pl.Float32) else column.to_list()
        for column in frame.with_columns(pl.col(pl.Datetime).dt.epoch("us")).collect()
    ]
    return list(map(TABLES[table], *columns))


def all_rows(results: Path, table: str) -> list[Any]:
    with reading(results):
        return rows_of(table, scan(results, table))


def not_stored(results: Path, rows: Sequence[Row]) -> list[Row]:
    """Those that the results lack."""
    new = []
    for table, alike in grouped(rows, lambda row: row.table).items():
        frame, columns = pl.DataFrame(to_arrow(TABLES[table], alike)), columns_of(table)
        time = next(name for name, kind in columns.items() if kind == pl.Datetime)
        first, last = frame.select(first=pl.min(time), last=pl.max(time)).row(0)
        key = _identity(table)
        with reading(results):
            stored = scan(results, table, first.date(), last.date()).filter(
                pl.col(time).is_between(first, last),
                pl.col("engine").is_in(set(frame["engine"])) if "engine" in columns else True,
            )
            left = frame.lazy().with_row_index().join(stored, on=key, how="anti", nulls_equal=True).collect()
        new += [alike[index] for index in sorted(left["index"])]
    return new


def _identity(table: str) -> list[pl.Expr]:
    """What tells one row from another."""
    names = [name for name, kind in columns_of(table).items() if kind != pl.List]
    if table != "alerts":
        return [*map(pl.col, names)]
    # A restored site applies an action again, to an alert whose words are those of the backup.
    event, is_news = ("engine", "id", "time", "event"), pl.col("event").is_in(_NEWS)
    return [pl.col(name) if name in event else pl.when(is_news).then(name) for name in names]


def windows_of(results: Path, finding: ActionRow) -> list[Row]:
    """An even sample of the raw windows that `train` would learn from a finding."""
    start, end = to_datetime(finding.start or 0), to_datetime(finding.end or 0)
    rank, count = pl.int_range(pl.len()), pl.len()
    with reading(results):
        kept = (
            scan(results, "waveforms", start.date(), end.date())
            .filter(pl.col("start").is_between(start, end), engine=finding.engine, role="sample")
            .sort("channel", "start")
        )
        return rows_of("waveforms", kept.filter(rank * _WINDOWS_OF_A_FINDING % count < _WINDOWS_OF_A_FINDING))
