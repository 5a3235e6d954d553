"""How much of each engine's signal arrived."""

from datetime import datetime, timedelta

import polars as pl

from ...schemas.tables.alerts import STANDS
from ..results import Results, fleet_wide, summarised
from .alerts import open_alerts
from .buckets import period_totals
from .engines import engines
from .period import period
from .status import status_since

_NEIGHBOURS = 10  # a gap tells a channel's rhythm in a period that is within this many of its lengths
_SHORTEST_PAUSE_S = 5
_ROUNDING = timedelta(milliseconds=1)  # of the times at which a gap and its filling meet
_CHANNEL = ["engine", "channel"]
_IS_STOPPED = (pl.col("state") == "stopped") | pl.col("evidence").str.starts_with(STANDS).fill_null(False)


def _time(time: datetime | None) -> pl.Expr:
    return pl.lit(time, pl.Datetime("us", "UTC"))


def _seconds(start: pl.Expr, end: pl.Expr) -> pl.Expr:
    return ((end - start).dt.total_microseconds() / 1e6).clip(0)


def _with_stopped_time(results: Results, gaps: pl.LazyFrame) -> pl.LazyFrame:
    """Add `stopped`: the seconds from `start` to `end` in which the engine stood, also under an alert."""
    lasted = (_seconds(pl.col("time").shift(), pl.col("time")) * _IS_STOPPED.shift()).fill_null(0)
    states = (
        status_since(results, period(results).start)
        .sort("time", maintain_order=True)
        .select("engine", "time", is_stopped=_IS_STOPPED, before=lasted.cum_sum().over("engine"))
    )
    for edge in ("start", "end"):
        so_far = pl.col("before") + pl.col("is_stopped") * _seconds(pl.col("time"), pl.col(edge))
        gaps = (
            gaps.sort(edge)
            .join_asof(states, left_on=edge, right_on="time", by="engine", check_sortedness=False)
            .with_columns(so_far.fill_null(0).alias(f"stopped_by_{edge}"))
            .drop("time", "is_stopped", "before")
        )
    return gaps.with_columns(stopped=pl.col("stopped_by_end") - pl.col("stopped_by_start"))


def _unfilled(gaps: pl.LazyFrame, fills: pl.LazyFrame) -> pl.LazyFrame:
    """The parts of the gaps for which no signal arrived later."""
    edges = pl.concat(
        rows.select(*_CHANNEL, start=edge, gaps=pl.lit(sign * is_gap), fills=pl.lit(sign * (not is_gap)))
        for rows, is_gap in ((gaps, True), (fills, False))
        for edge, sign in (("start", 1), ("end", -1))
    )
    return (
        edges.sort("start")
        .with_columns(
            pl.col("gaps", "fills").cum_sum().over(_CHANNEL), end=pl.col("start").shift(-1).over(_CHANNEL)
        )
        .filter(pl.col("gaps") > 0, pl.col("fills") == 0, pl.col("end") - pl.col("start") > _ROUNDING)
        .drop("gaps", "fills")
    )


def _as_if_in_order(gaps: pl.LazyFrame, fills: pl.LazyFrame) -> pl.LazyFrame:
    """The gaps that there would be, had the late signal come in time."""
    may_be_filled = gaps.filter(pl.col("lost_samples").ne_missing(0)).join(fills, on=_CHANNEL, how="semi")
    pauses = gaps.filter(lost_samples=0).join(fills, on=_CHANNEL, how="semi")
    others = gaps.join(fills, on=_CHANNEL, how="anti")
    return pl.concat([others, pauses, _unfilled(may_be_filled, fills)], how="diagonal")


@summarised
def _losses(results: Results) -> pl.DataFrame:
    """For each engine, on its worst channel: the gaps in the period that are no pause, and their seconds."""
    since, until = period(results)
    start, end, length = pl.col("start"), pl.col("end"), pl.col("length")
    reach = (end - start) * _NEIGHBOURS
    is_near = (end + reach > since) & (start - reach < until)
    gaps = results.everything.scan("gaps").filter(is_near)
    fills = results.everything.scan("filled_gaps").collect().lazy()
    if fills.head(1).collect().height:
        gaps = _as_if_in_order(gaps.collect().lazy(), fills).filter(is_near)
    gaps = gaps.with_columns(length=_seconds(start, end))
    typical = length.median()
    in_bursts = (
        (pl.len() >= 3)
        & (typical >= _SHORTEST_PAUSE_S)
        & ((length - typical).abs().median() < 0.1 * typical)
        & (typical > start.sort().diff().dt.total_seconds().median() / 2)
    )
    pauses = gaps.group_by(_CHANNEL).agg(pause=pl.when(in_bursts).then(typical).otherwise(0))
    losses = (
        gaps.join(pauses, on=_CHANNEL)
        .filter(pl.col("lost_samples").ne_missing(0), length >= 1.5 * pl.col("pause"))
        # A sensor that sends bursts is missed only from when its next one was due.
        .with_columns(
            start=pl.max_horizontal(start + pl.duration(seconds="pause"), _time(since)),
            end=pl.min_horizontal(end, _time(until)),
        )
        .filter(end > start)
    )
    missing = _seconds(start, end) - pl.col("stopped")
    return (
        _with_stopped_time(results, _unfilled(losses, fills.clear()))  # gaps that overlap count once
        .group_by(_CHANNEL)
        .agg(gaps=(missing > pl.col("stopped")).sum(), missing=missing.sum(), resumed=end.max())
        .group_by("engine")
        .agg(pl.max("gaps", "missing", "resumed"))
        .collect()
    )


@summarised
def _impaired(results: Results) -> pl.DataFrame:
    return (
        period_totals(results).group_by("engine").agg((pl.sum("impaired") / pl.sum("windows")).fill_nan(None))
    )


@fleet_wide
def coverage(results: Results) -> pl.DataFrame:
    """For each engine: the share of the time since it was first heard that its worst channel has no gap.

    A pause between bursts is no gap: either the sensor's counter shows that, or its regular rhythm does.
    Silence while the engine is stopped is no gap either.
    """
    start, end = map(_time, period(results))
    first = pl.max_horizontal("first_heard", start)
    heard = pl.max_horizontal(first, "last_window", "resumed")
    # A gap is written when it ends, so the one that a channel is still in has no row yet.
    unheard = open_alerts(results).filter(pl.col("cause").is_in(["refused", "silent"]), kind="sensor")
    offline = pl.when(pl.col("state") == "offline").then(pl.max_horizontal(heard, "state_time"))
    unheard_since = pl.when(pl.col("since").is_not_null()).then(pl.max_horizontal(first, "since"))
    silent_since = pl.min_horizontal(offline, unheard_since)
    waiting = silent_since.is_not_null() | _IS_STOPPED
    expected = _seconds(first, pl.when(waiting).then(end).otherwise(heard))
    missing = pl.col("missing").fill_null(0) + _seconds(silent_since, end).fill_null(0)
    return (
        engines(results)
        .join(_losses(results), on="engine", how="left")
        .join(unheard.group_by("engine").agg(pl.min("since")), on="engine", how="left")
        .join(_impaired(results), on="engine", how="left")
        .select(
            "engine",
            coverage=pl.when(expected > 0).then((1 - missing / expected).clip(0)),
            gaps=pl.col("gaps").fill_null(0),
            missing_hours=missing.clip(0, expected) / 3600,
            impaired="impaired",
        )
        .sort("coverage", "engine", nulls_last=True)
    )
