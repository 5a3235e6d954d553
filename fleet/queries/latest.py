"""When each engine last ran and what its health then was. This does not depend on when a period begins."""

from datetime import datetime

import polars as pl

from ...storage.tables import is_archived, scan_files
from ..parts import during
from ..results import Results, from_snapshot, settings, summarised
from ..times import ALWAYS, HOUR, Span
from .buckets import period_totals
from .period import cutoff
from .summaries import Day, days, open_minutes, reduced_day

UNJUDGED_S = 3600  # after this much running with no comparison to a baseline, the last health is void
_CHANNEL = ["engine", "channel"]


def _ends(rows: pl.LazyFrame, span: Span) -> pl.LazyFrame:
    """For each channel: its last minute with a health, that health, and the running time after it."""
    minute, health, judged = pl.col("minute"), pl.col("health"), pl.col("judged")
    rows = rows.filter(during(minute, span))
    weight = pl.col("windows") * ((minute == judged) & health.is_not_null())
    last_judged = rows.filter(health.is_not_null()).group_by(_CHANNEL).agg(judged=minute.max())
    return (
        rows.join(last_judged, on=_CHANNEL, how="left")
        .filter((minute >= judged).fill_null(True))
        .group_by(_CHANNEL)
        .agg(
            first_minute=minute.min(),
            last_minute=minute.max(),
            last_window=pl.max("end"),
            judged=judged.max(),
            health=((health.cast(pl.Float64) * weight).sum() / weight.sum()).fill_nan(None),
            unjudged_s=(pl.col("running").cast(pl.Float64) * minute.ne_missing(judged)).sum(),
        )
    )


def _ends_of(day: Day, until: datetime) -> pl.DataFrame:
    """Those of each part of the day. Where parts overlap at a channel's last health, its rows are read."""
    ends, judged = reduced_day(day, _ends, until), pl.max("judged").over(_CHANNEL)
    overlaps = ((pl.col("first_minute") <= judged) & (pl.col("last_minute") >= judged)).alias("overlaps")
    mixed = ends.with_columns(overlaps).filter(pl.sum("overlaps").over(_CHANNEL) > 1)["engine"]
    if mixed.is_empty():
        return ends
    is_mixed = pl.col("engine").is_in(mixed.unique().to_list())
    rows = [own.filter(is_mixed) for own in (scan_files("minutes", day.minutes), open_minutes([day]).lazy())]
    exact = _ends(pl.concat(rows, how="diagonal_relaxed"), Span(ALWAYS.start, until))
    return pl.concat([ends.filter(~is_mixed), exact.collect(engine="streaming")])


@from_snapshot
def _days_back(results: Results) -> pl.DataFrame:
    """Read back until each engine has shown a health, or has run too long without one."""
    until, parts, seen = cutoff(results), [_ends(scan_files("minutes", ()), ALWAYS).collect()], set()
    first_heard = dict(settings(results).drop_nulls("first_heard").select("engine", "first_heard").rows())
    wanted = {*first_heard, *period_totals(results)["engine"].unique()}
    for day in reversed(days(results, None, until)):
        archived = any(map(is_archived, day.minutes))
        if not wanted or (archived and results.since and day.date < results.since.date()):
            break
        parts.append(ends := _ends_of(day, until))
        settled = ends.group_by(_CHANNEL).agg(
            settled=pl.col("judged").is_not_null().any() | (pl.sum("unjudged_s") >= UNJUDGED_S)
        )
        wanted -= set(settled.filter(pl.all("settled").over("engine"))["engine"])
        seen.update(ends["engine"])
        wanted -= {name for name in wanted & seen & first_heard.keys() if first_heard[name].date() > day.date}
    return pl.concat(parts)


@summarised
def latest(results: Results) -> pl.DataFrame:
    """For each engine that ever ran: its `last_window`, its last `health` and when that was `judged`."""
    last_window, current = pl.col("last_window"), pl.col("unjudged_s") < UNJUDGED_S
    return (
        _days_back(results)
        .filter((pl.col("last_minute") >= pl.max("judged").over(_CHANNEL)).fill_null(True))
        .sort("judged")
        .group_by(_CHANNEL)
        .agg(pl.max("last_window"), pl.last("judged", "health"), pl.sum("unjudged_s"))
        .filter(last_window >= last_window.max().over("engine") - HOUR)  # the other channels have gone
        .group_by("engine")
        .agg(pl.max("last_window", "judged"), pl.col("health").filter(current).min(), pl.min("unjudged_s"))
    )


def channels(results: Results) -> pl.DataFrame:
    """Each engine and channel that has windows in the period, or had them when the engine last ran."""
    both = [rows.select(_CHANNEL) for rows in (_days_back(results.fleet), period_totals(results))]
    return pl.concat(both).filter(results.chosen).unique().sort(_CHANNEL)
