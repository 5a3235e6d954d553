"""The `minutes` table, completed by the windows whose minute is still open, and read a day at a time."""

from collections.abc import Sequence
from datetime import date, datetime
from functools import lru_cache
from pathlib import Path
from typing import NamedTuple

import polars as pl

from ...storage.tables import columns_of, latest_files, scan_files
from ..parts import Files, Reduce, during, parts_of
from ..results import Results, covers
from ..times import ALWAYS, Span

MEANS = ("rpm", "load", "rms", "health", "confidence")
_MINUTE = ("engine", "channel", "minute")


def mean(column: str) -> pl.Expr:
    """The mean over windows, from rows that each hold the mean of several."""
    weight = (pl.col("windows") * pl.col(column).is_not_null()).sum()
    return (
        pl.when(weight > 0)
        .then((pl.col(column).cast(pl.Float64) * pl.col("windows")).sum() / weight)
        .alias(column)
    )


def known() -> pl.Expr:
    """Which of the MEANS a row has, a bit for each, and whether its level is above zero."""
    has = [*(pl.col(name).is_not_null() for name in MEANS), (pl.col("rms") > 0).fill_null(False)]
    return pl.sum_horizontal(one.cast(pl.UInt8) * 2**bit for bit, one in enumerate(has)).alias("known")


def merged(rows: pl.LazyFrame, *key: str) -> pl.LazyFrame:
    """Rows of `minutes` merged by key. Those that differ in `known` stay apart, to keep means exact."""
    windows = pl.col("windows")
    return (
        rows.group_by(*key, "known")
        .agg(
            pl.min("start", "health_min"),
            pl.max("end", "rms_max"),
            pl.sum("windows", "impaired"),
            pl.col("analysed", "running").cast(pl.Float64).sum(),
            (pl.col(MEANS).cast(pl.Float64) * windows).sum(),
        )
        .with_columns(
            pl.when(pl.col("known") & 2**bit > 0, windows > 0).then(pl.col(name) / windows)
            for bit, name in enumerate(MEANS)
        )
    )


def as_summaries(windows: pl.LazyFrame) -> pl.LazyFrame:
    """Each window as a summary of itself."""
    return windows.with_columns(
        minute=pl.col("start").dt.truncate("1m"),
        end=pl.col("start") + pl.duration(microseconds=(pl.col("duration").cast(pl.Float64) * 1e6).round()),
        windows=pl.lit(1, pl.Int64),
        impaired=(pl.col("quality") != "ok").cast(pl.Int64),
        analysed="duration",
        running="duration",
        rms_max="rms",
        health_min="health",
        rms=pl.when(pl.col("quality") != "flat").then("rms"),
    )


class Day(NamedTuple):
    results: Path
    date: date
    minutes: Files
    recent: Files  # of windows, which may not be summarised yet


def _closed(minutes: pl.LazyFrame, span: Span) -> pl.LazyFrame:
    return minutes.filter(during(pl.col("minute"), span)).group_by(_MINUTE).agg(closed=pl.max("end"))


def _reduced_parts(day: Day, reduce: Reduce, span: Span, *, lasting: bool = True) -> list[pl.LazyFrame]:
    parts = parts_of(day.results, "minutes", {day.date: day.minutes})
    return [part.reduced(reduce, own, lasting=lasting) for part in parts if (own := part.cut(span))]


@lru_cache(maxsize=4)
def _open_minutes(day: Day) -> pl.DataFrame:
    windows = scan_files("windows", day.recent).collect()
    recent = as_summaries(windows.lazy())
    span = Span(recent.select(pl.min("minute")).collect().item() or ALWAYS.end, ALWAYS.end)
    parts = [_closed(scan_files("minutes", ()), span), *_reduced_parts(day, _closed, span, lasting=False)]
    closed = pl.concat(parts).group_by(_MINUTE).agg(pl.max("closed"))
    middle = pl.col("start") + (pl.col("end") - pl.col("start")) / 2
    left = recent.join(closed, on=_MINUTE, how="left").filter((middle > pl.col("closed")).fill_null(True))
    return merged(left.with_columns(known()), *_MINUTE, "label", "model").drop("known").collect()


def open_minutes(among: Sequence[Day]) -> pl.DataFrame:
    """The minutes of these days that are still open, as rows of `minutes`."""
    found = [_open_minutes(day) for day in among if day.recent]
    return pl.concat([pl.DataFrame(schema=columns_of("minutes")), *found], how="diagonal_relaxed")


def reduced_day(day: Day, reduce: Reduce, until: datetime | None) -> pl.DataFrame:
    """What `reduce(rows, span)` gives for each part of a day's summaries."""
    span = Span(ALWAYS.start, until or ALWAYS.end)
    closed = _reduced_parts(day, reduce, span)
    return pl.concat([*closed, reduce(open_minutes([day]).lazy(), span)], how="vertical_relaxed").collect()


def spread_pauses(rows: pl.LazyFrame) -> pl.LazyFrame:
    """Move the running time of a pause between bursts to the minutes in which it passed.

    `minutes` books a pause on the burst that ends it, so that a period could hold more hours than it lasts.
    The added rows have running time and no windows.
    """
    key, running = _MINUTE, pl.col("running").cast(pl.Float64)
    paused = (running - pl.col("analysed")).abs() > 1  # a row that corrects a pause has a negative time
    room = (pl.max("end").over(key) - pl.col("minute")).dt.total_microseconds() / 1e6
    total = running.sum().over(key).clip(1e-6)
    if (bursts := rows.filter(paused).collect(engine="streaming")).is_empty():
        return rows
    bursts = bursts.with_columns(share=running / total, earlier=(total - room).clip(0))
    earlier, back = pl.col("earlier"), pl.col("back")
    pauses = (
        bursts.filter(earlier > 0)
        .with_columns(back=pl.int_ranges(0, (earlier / 60).ceil().cast(pl.Int64)))
        .explode("back")
        .select(
            *("engine", "channel", "label", "model", "rpm", "load"),
            minute=pl.col("minute") - pl.duration(minutes=back + 1),
            running=pl.col("share") * (earlier - 60 * back).clip(0, 60),
            windows=pl.lit(0, pl.Int64),
        )
    )
    bursts = bursts.with_columns(running=running - pl.col("share") * earlier).drop("share", "earlier")
    return pl.concat([rows.filter(~paused), bursts.lazy(), pauses.lazy()], how="diagonal_relaxed")


def days(results: Results, since: datetime | None, until: datetime | None) -> list[Day]:
    """The days that have summaries, oldest first. Call it while `reading`."""
    recent, minutes = latest_files(results.folder, "windows"), results.files("minutes", since, until)
    dates = sorted(day for day in minutes.keys() | recent.keys() if covers(day, since, until))
    found = [Day(results.folder, day, minutes.get(day, ()), recent.get(day, ())) for day in dates]
    return [day for day in found if day.minutes or day.recent]
