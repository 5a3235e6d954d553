"""Summaries merged into a few dozen spans of time: the one pass over the data that every question shares."""

from collections.abc import Callable, Hashable
from datetime import timedelta
from functools import lru_cache
from inspect import unwrap
from pathlib import Path

import polars as pl

from ...common.progress import OnProgress, silent
from ...storage.tables import is_merged, scan_files
from ..results import Results, from_snapshot
from ..times import EPOCH, HOUR, MINUTE, floor
from .period import Span, cutoff, period
from .summaries import Files, as_summaries, days, scan_summaries, spread_pauses, totals

Step = timedelta | str  # or an interval of the calendar, such as 1mo
STEPS = [
    *(timedelta(seconds=count) for count in (0.1, 0.2, 0.5, 1, 2, 5, 10, 20)),
    *(timedelta(minutes=count) for count in (1, 2, 5, 10, 30, 60, 120, 240, 720)),
    *(timedelta(days=count) for count in (1, 2, 7, 14, 28, 91, 365)),
]
LONGEST_PAUSE = HOUR  # between bursts, that counts as running time
_MOST_WINDOWS = 1_000_000  # to read one by one, for a period too short to draw by the minute
_BUCKETS = 64
_KEY = ("engine", "channel", "label", "model", "time", "point")


def step_for(least: timedelta) -> timedelta:
    return next((step for step in STEPS if step >= least), STEPS[-1])


def step_of(span: Span, count: int) -> timedelta:
    """The step that cuts a span into up to about `count` buckets."""
    return step_for((span.end - span.start) / count)


def operating_point() -> pl.Expr:
    """Speeds within 5% and loads within a quarter are one operating point."""
    speed, load = (pl.col("rpm").log(1.05).round(), (pl.col("load") * 4).round())
    return (speed.fill_null(0) * 100 + load.fill_null(-1)).cast(pl.Int32, strict=False).alias("point")


def bucket_of(time: pl.Expr, step: Step, zone: str = "UTC") -> pl.Expr:
    return time.dt.convert_time_zone(zone).dt.truncate(step).alias("time")


def _merge(rows: pl.LazyFrame, step: Step, zone: str = "UTC") -> pl.DataFrame:
    keyed = rows.with_columns(bucket_of(pl.coalesce("start", "minute"), step, zone), operating_point())
    return keyed.group_by(_KEY).agg(totals()).collect(engine="streaming")


def _within(rows: pl.LazyFrame, span: Span, step: Step, zone: str) -> pl.DataFrame:
    minute = pl.col("minute")
    rows = spread_pauses(rows.filter(minute >= span.start, minute < span.end + LONGEST_PAUSE))
    return _merge(rows.filter(minute >= span.start, minute < span.end), step, zone)


@lru_cache(maxsize=512)
def _whole_day(minutes: Files, step: Step, zone: str) -> pl.DataFrame:
    """Files never change, so the same files give the same buckets."""
    return _merge(spread_pauses(scan_summaries(minutes)), step, zone)


@lru_cache(maxsize=32)
def _part(minutes: Files, engine: str | None, span: Span, step: Step, zone: str) -> pl.DataFrame:
    """One engine's rows, or a day at the period's edge. A live period moves on only once a minute."""
    rows = scan_summaries(minutes).filter(engine is None or pl.col("engine") == engine)
    return _within(rows, span, step, zone)


def bucketed(results: Results, step: Step, zone: str = "UTC", progress: OnProgress = silent) -> pl.DataFrame:
    """A row for each engine, channel, label, model, operating `point` and `time`."""
    span = Span(results.since or EPOCH, cutoff(results))
    with results.reading():
        every = days(results, span.start, span.end + LONGEST_PAUSE)
        parts = [_within(scan_summaries(open_in=every), span, step, zone)]
        if results.engine is not None:  # few enough rows to take at once
            parts.append(_part(sum((day.minutes for day in every), ()), results.engine, span, step, zone))
        else:
            for index, (date, minutes, _) in enumerate(every):
                progress("Reading summaries", index / len(every))
                whole = (span.start + LONGEST_PAUSE).date() < date < span.end.date()
                parts.append(
                    _whole_day(minutes, step, zone) if whole else _part(minutes, None, span, step, zone)
                )
    return pl.concat(parts, how="vertical_relaxed").filter(results.chosen).group_by(_KEY).agg(totals())


def series(results: Results, count: int, progress: OnProgress = silent) -> tuple[pl.DataFrame, timedelta]:
    """Up to about `count` buckets, and their length. Those under a minute come from `windows`."""
    step = step_of(period(results), count)
    coarse = bucketed(results, max(step, MINUTE), progress=progress)
    if step < MINUTE and 0 < (windows := coarse["windows"].sum()) <= _MOST_WINDOWS:
        with results.reading():
            rows = results.history("windows", results.since).filter(pl.col("start") < cutoff(results))
            fine = _merge(as_summaries(rows), step)
        if fine["windows"].sum() >= windows:  # else retention has removed some
            # Only the summaries know of the pauses between bursts.
            key = ["engine", "channel", "label", "model"]
            counted = coarse.group_by(key).agg(total=pl.sum("running"))
            share = pl.col("running") / pl.sum("running").over(key)
            fine = fine.join(counted, on=key, how="left", nulls_equal=True)
            fine = fine.with_columns(running=pl.coalesce(share * pl.col("total"), "running")).drop("total")
            only_pauses = coarse.join(fine, on=key, how="anti", nulls_equal=True)
            return pl.concat([fine, only_pauses], how="diagonal_relaxed"), step
    return coarse, max(step, MINUTE)


@from_snapshot
def loaded(results: Results) -> tuple[pl.DataFrame, timedelta]:
    """The whole fleet's buckets and their length, which comparisons need even where one engine is chosen."""
    return series(results, _BUCKETS)


def load(results: Results, progress: OnProgress) -> None:
    """Read them now, and show how far that is."""
    results.fleet.snapshot.answers[unwrap(loaded)] = series(results.fleet, _BUCKETS, progress)


def buckets(results: Results) -> pl.DataFrame:
    rows = loaded(results)[0]
    return rows if results.fleet is results else rows.filter(results.chosen)


Reduce = Callable[..., pl.LazyFrame]


@lru_cache(maxsize=1024)
def _reduced_file(table: str, file: Path, reduce: Reduce, *arguments: Hashable) -> pl.DataFrame:
    return reduce(scan_files(table, [file]), *arguments).collect()


def reduced(results: Results, table: str, reduce: Reduce, step: timedelta, *more: Hashable) -> pl.LazyFrame:
    """A large table in buckets of `time`, as `reduce(rows, step, *more)` makes them.

    What a compacted file gives is kept in memory, so a bucket can come in parts.
    """
    files = [file for day in results.files(table, results.since, cutoff(results)).values() for file in day]
    parts = [reduce(scan_files(table, [file for file in files if not is_merged(file)]), step, *more)]
    parts += [_reduced_file(table, file, reduce, step, *more).lazy() for file in files if is_merged(file)]
    since = floor(results.since or EPOCH, step)
    return pl.concat(parts).filter(pl.col("time") >= since, pl.col("time") < cutoff(results))
