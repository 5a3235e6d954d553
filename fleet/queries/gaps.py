"""How much of each engine's signal arrived."""

from datetime import datetime, timedelta

import polars as pl

from ..results import Results, remembered
from .buckets import buckets
from .engines import engines
from .summaries import span

_RHYTHM_FROM = timedelta(days=1)  # before the period, which may itself hold too few bursts
_SHORTEST_PAUSE_S = 5


def _time(time: datetime | None) -> pl.Expr:
    return pl.lit(time, pl.Datetime("us", "UTC"))


def _seconds(start: pl.Expr, end: pl.Expr) -> pl.Expr:
    return ((end - start).dt.total_microseconds() / 1e6).clip(0)


def _losses(results: Results) -> pl.DataFrame:
    """For each engine, on its worst channel: the gaps in the period that are no pause, and their seconds."""
    gaps = results.history("gaps").with_columns(length=_seconds(pl.col("start"), pl.col("end")))
    if results.since:
        gaps = gaps.filter(pl.col("end") > results.since - _RHYTHM_FROM)
    length, channel = pl.col("length"), ["engine", "channel"]
    usual = length.median()
    in_bursts = (
        (pl.len() >= 3)
        & (usual >= _SHORTEST_PAUSE_S)
        & ((length - usual).abs().median() < 0.1 * usual)
        & (usual > pl.col("start").sort().diff().dt.total_seconds().median() / 2)
    )
    pauses = gaps.group_by(channel).agg(pause=pl.when(in_bursts).then(usual).otherwise(0))

    # A sensor that sends bursts is missed only from when its next one was due.
    start = pl.max_horizontal(pl.col("start") + pl.duration(seconds="pause"), _time(results.since))
    end = pl.min_horizontal("end", _time(results.until))
    return (
        gaps.join(pauses, on=channel)
        .filter(pl.col("lost_samples").ne_missing(0), length >= 1.5 * pl.col("pause"), end >= start)
        .group_by(channel)
        .agg(gaps=pl.len(), missing=_seconds(start, end).sum(), resumed=end.max())
        .group_by("engine")
        .agg(pl.max("gaps", "missing", "resumed"))
        .collect()
    )


@remembered
def coverage(results: Results) -> pl.DataFrame:
    """For each engine: the share of the time since it was first heard that its worst channel has no gap.

    A pause between bursts is no gap: either the sensor's counter shows that, or its regular rhythm does.
    """
    whole = span(results.fleet)
    end = _time(whole.end if whole else None)
    first = pl.max_horizontal("first_heard", _time(results.since))
    heard = pl.max_horizontal(first, "last_window", "resumed")
    # A gap is written when it ends, so the one that an offline engine is in has no row yet.
    offline = pl.col("state") == "offline"
    silent = pl.when(offline).then(_seconds(pl.max_horizontal(heard, "state_time"), end)).fill_null(0)
    last = (
        pl.when(offline | (pl.col("state") == "stopped")).then(pl.max_horizontal(heard, end)).otherwise(heard)
    )
    missing, expected = pl.col("missing").fill_null(0) + silent, _seconds(first, last)
    impaired = buckets(results).group_by("engine").agg(impaired=pl.sum("impaired") / pl.sum("windows"))
    return (
        engines(results)
        .join(_losses(results), on="engine", how="left")
        .join(impaired, on="engine", how="left")
        .select(
            "engine",
            coverage=pl.when(expected > 0).then((1 - missing / expected).clip(0)),
            gaps=pl.col("gaps").fill_null(0),
            missing_hours=missing / 3600,
            impaired="impaired",
        )
        .sort("coverage", "engine", nulls_last=True)
    )
