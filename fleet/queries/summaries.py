"""The `minutes` table, completed by the windows whose minute is still open, and read a day at a time."""

from collections.abc import Iterator
from datetime import date, datetime, timedelta
from functools import lru_cache
from pathlib import Path
from typing import NamedTuple

import polars as pl

from ...storage.partitions import MERGED, OPEN_MINUTE_NS, files_in, partitions, written_ns
from ..results import Results, remembered, scan_files
from ..times import now, to_length

Files = tuple[Path, ...]
MEANS = ("rpm", "load", "rms", "health", "confidence")
_FIRST_CREDIBLE = date(1990, 1, 1)  # a clock that was never set says 1970 or 1980


def mean(column: str) -> pl.Expr:
    """The mean over windows, from rows that each hold the mean of several."""
    weight = (pl.col("windows") * pl.col(column).is_not_null()).sum()
    return (
        pl.when(weight > 0)
        .then((pl.col(column).cast(pl.Float64) * pl.col("windows")).sum() / weight)
        .alias(column)
    )


def totals() -> list[pl.Expr]:
    """What merges rows of `minutes` into one."""
    return [
        pl.min("start"),
        pl.max("end", "rms_max"),
        pl.sum("windows", "impaired"),
        pl.col("analysed", "running").cast(pl.Float64).sum(),
        *map(mean, MEANS),
    ]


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
        rms=pl.when(pl.col("quality") != "flat").then("rms"),
    )


@lru_cache(maxsize=4)
def _open_minutes(windows: Files, minutes: Files) -> pl.DataFrame:
    key = ["engine", "channel", "minute"]
    recent = as_summaries(scan_files("windows", windows))
    closed = (
        scan_files("minutes", minutes)
        .filter(pl.col("minute") >= recent.select(pl.min("minute")).collect().item())
        .group_by(key)
        .agg(closed=pl.max("end"))
    )
    middle = pl.col("start") + (pl.col("end") - pl.col("start")) / 2
    left = recent.join(closed, on=key, how="left").filter((middle > pl.col("closed")).fill_null(True))
    return left.group_by(*key, "label", "model").agg(totals()).collect()


class Day(NamedTuple):
    date: date
    minutes: Files
    recent: Files  # of windows, which may not be summarised yet


def scan_days(results: Results, *among: Day) -> pl.LazyFrame:
    """The chosen summaries of those days."""
    closed = scan_files("minutes", [file for day in among for file in day.minutes])
    still_open = [_open_minutes(day.recent, day.minutes).lazy() for day in among if day.recent]
    rows = pl.concat([closed, *still_open], how="diagonal_relaxed")
    if results.since:
        rows = rows.filter(pl.col("minute") >= results.since)
    if results.until:
        rows = rows.filter(pl.col("minute") < results.until)
    return rows.filter(results.chosen)


def _recent(results: Results) -> dict[date, Files]:
    """The files of `windows` that were written last, whatever their dates."""
    folders = partitions(results.folder, "windows").items()
    commits: dict[date, list[Path]] = {}
    since_ns = 0
    # No file is newer than the last change of its folder, which spares listing a year of them.
    for changed_ns, day, folder in sorted(((f.stat().st_mtime_ns, d, f) for d, f in folders), reverse=True):
        if changed_ns < since_ns:
            break
        commits[day] = [file for file in files_in(folder) if not file.name.endswith(MERGED)]
        since_ns = max([since_ns, *(written_ns(file) - OPEN_MINUTE_NS for file in commits[day])])
    return {
        day: tuple(file for file in files if written_ns(file) > since_ns) for day, files in commits.items()
    }


def days(results: Results) -> list[Day]:
    """The days of the period that have summaries, oldest first. Call it while `reading`."""
    recent, minutes = _recent(results), results.files("minutes", results.since)
    dates = sorted(day for day in minutes.keys() | recent.keys() if results.covers(day, results.since))
    found = [Day(day, minutes.get(day, ()), recent.get(day, ())) for day in dates]
    return [day for day in found if day.minutes or day.recent]


class Span(NamedTuple):
    start: datetime
    end: datetime


def _spans(results: Results, among: list[Day]) -> Iterator[Span]:
    for day in among:
        start, end = scan_days(results, day).select(pl.min("start"), pl.max("end")).collect().row(0)
        if start is not None:
            yield Span(start, end)


@remembered
def span(results: Results) -> Span | None:
    """From the first window to the last. Days that look like a wrong clock's count only if all do."""
    every = days(results)
    credible = [day for day in every if _FIRST_CREDIBLE <= day.date <= now().date() + timedelta(days=1)]
    for among in (credible, every):
        if first := next(_spans(results, among), None):
            return Span(first.start, next(_spans(results, among[::-1])).end)
    return None


def last(results: Results, length: str) -> Results:
    """The last `length` (such as `24h`) before the newest window, however old that is."""
    whole = span(results)
    since = (whole.end if whole else results.until or now()) - to_length(length)
    return Results(results.folder, since=since, until=results.until, site=results.site, engine=results.engine)
