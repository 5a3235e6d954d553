"""Summaries merged into a few dozen spans of time: the one pass over the data that every question shares."""

from datetime import timedelta
from functools import lru_cache
from itertools import groupby
from pathlib import Path

import polars as pl

from ...common.progress import OnProgress, silent
from ..results import MINUTE, Results, remembered
from ..times import EPOCH
from .summaries import Day, as_summaries, days, scan_days, span, totals

STEPS = [
    *(timedelta(seconds=count) for count in (0.1, 0.2, 0.5, 1, 2, 5, 10, 20)),
    *(timedelta(minutes=count) for count in (1, 2, 5, 10, 30, 60, 120, 240, 720)),
    *(timedelta(days=count) for count in (1, 2, 7, 14, 28, 91, 365)),
]
_MOST_WINDOWS = 1_000_000  # to read one by one, for a period too short to draw by the minute


def step_for(least: timedelta) -> timedelta:
    return next((step for step in STEPS if step >= least), STEPS[-1])


def _merge(rows: pl.LazyFrame, step: timedelta) -> pl.DataFrame:
    # Speeds within 5% and loads within a quarter are one operating point.
    speed, load = (pl.col("rpm").log(1.05).round(), (pl.col("load") * 4).round())
    point = (speed.fill_null(0) * 100 + load.fill_null(-1)).cast(pl.Int32, strict=False)
    time = pl.col("start").dt.truncate(step)
    return (
        rows.group_by("engine", "channel", "label", "model", time=time, point=point).agg(totals()).collect()
    )


@lru_cache(maxsize=512)
def _whole_day(folder: Path, day: Day, step: timedelta) -> pl.DataFrame:
    """Files never change, so a day with the same files has the same buckets."""
    return _merge(scan_days(Results(folder), day), step)


def bucketed(results: Results, step: timedelta, progress: OnProgress = silent) -> pl.DataFrame:
    """A row for each engine, channel, label, model, operating `point` and `time`."""
    with results.reading():
        every = days(results)
        if results.engine is not None:  # few enough rows to take at once
            return _merge(scan_days(results, *every), step)

        def read(day: Day) -> pl.DataFrame:
            progress("Reading summaries", every.index(day) / len(every))
            whole = results.fleet is results and day not in (every[0], every[-1]) and not day.recent
            return _whole_day(results.folder, day, step) if whole else _merge(scan_days(results, day), step)

        parts = [_merge(scan_days(results), step)]
        for _, alike in groupby(every, lambda day: (day.date - EPOCH.date()) // step):
            first, *others = map(read, alike)
            parts.append(_merge(pl.concat([first, *others]).lazy(), step) if others else first)
    return pl.concat(parts, how="vertical_relaxed")


def series(results: Results, count: int, progress: OnProgress = silent) -> tuple[pl.DataFrame, timedelta]:
    """Up to about `count` buckets, and their length. Those under a minute come from `windows`."""
    whole = span(results)
    step = step_for((whole.end - whole.start) / count) if whole else MINUTE
    coarse = bucketed(results, max(step, MINUTE), progress)
    if whole and step < MINUTE and (windows := coarse["windows"].sum()) <= _MOST_WINDOWS:
        with results.reading():
            rows = results.history("windows", whole.start).filter(pl.col("start") < whole.end)
            fine = _merge(as_summaries(rows), step)
        if fine["windows"].sum() >= windows:  # else retention has removed some
            # Only the summaries know of the pauses between bursts.
            key = ["engine", "channel", "label"]
            pace = coarse.group_by(key).agg(pace=pl.sum("running") / pl.sum("analysed"))
            fine = fine.join(pace, on=key, how="left", nulls_equal=True)
            return fine.with_columns(pl.col("running") * pl.col("pace").fill_null(1)).drop("pace"), step
    return coarse, max(step, MINUTE)


def load(results: Results, progress: OnProgress = silent) -> pl.DataFrame:
    """Read the whole fleet's buckets, which comparisons need even where one engine is chosen."""
    if load not in results.fleet.answers:
        results.fleet.answers[load] = series(results.fleet, 64, progress)[0]
    return results.fleet.answers[load]


@remembered
def buckets(results: Results) -> pl.DataFrame:
    return load(results).filter(results.chosen)
