"""The evidence for one engine's alerts: their causes, the measures that moved, the cylinders and events."""

from datetime import datetime
from typing import Any

import polars as pl

from ..results import Results, fleet_wide, remembered
from ..times import DAY, MINUTE
from .latest import latest
from .period import period


def _distance() -> pl.Expr:
    """How far a measure moved, roughly in dB, to put those of different units in order."""
    value, baseline, unit = pl.col("value"), pl.col("baseline"), pl.col("unit")
    decibels = (value / baseline).log10() * pl.when(unit == "kurtosis").then(10).otherwise(20)
    scaled = pl.when(unit == "dB").then(value - baseline).when(unit == "%").then((value - baseline) / 5)
    return scaled.otherwise(decibels).abs()


def shifts(engine: Results, alert: dict[str, Any]) -> pl.DataFrame:
    """How far each measure last stood from its baseline under an alert, the furthest first.

    An alert from the crank or one cylinder has none. Its evidence is in `causes`.
    """
    moved = engine.history("shifts", min(alert["since"], alert["raised"])).filter(alert=alert["id"])
    return moved.filter(pl.col("time") == pl.max("time")).sort(-_distance()).collect()


@fleet_wide
def causes(results: Results) -> pl.DataFrame:
    """The latest possible causes of each alert, the certain ones first."""
    rows = results.history("causes").filter(pl.col("time") == pl.max("time").over("engine", "alert"))
    return rows.sort("certain", descending=True, maintain_order=True).collect()


def events_near(engine: Results, channel: str, time: datetime) -> pl.DataFrame:
    """Each event of a channel's cycle, as it was measured nearest to a time. The most changed is first."""
    rows = engine.replace(since=time - DAY, until=time + DAY).scan("events").filter(channel=channel)
    nearest = rows.sort((pl.col("time") - time).abs()).filter(pl.col("time") == pl.first("time"))
    return (
        nearest.filter("repeats").sort(-pl.col("strength_change").abs(), "number", nulls_last=True).collect()
    )


@remembered
def cylinders(engine: Results) -> pl.DataFrame:
    """Each cylinder's mean contribution and misfires in one engine's last minute of running.

    With no cam mark, cylinders have no names and there is one row, whose `cylinder` is null.
    """
    last_window = latest(engine)["last_window"].max()
    since = (last_window if isinstance(last_window, datetime) else period(engine).end) - MINUTE
    cycles = engine.history("cycles", since).filter(pl.col("start") > pl.max("start") - MINUTE).collect()
    phased = cycles.filter("phased", pl.col("contributions").is_not_null())
    if phased.is_empty():
        total = cycles.select(cylinder=None, contribution=None, misfires=pl.sum("misfire"), cycles=pl.len())
        return total.filter(pl.col("cycles") > 0)
    return (
        phased.with_columns(number=pl.int_ranges(1, pl.col("contributions").list.len() + 1))
        .explode("number", "contributions")
        .group_by("number")
        .agg(
            contribution=pl.mean("contributions"),
            misfires=(pl.col("cylinder") == pl.col("number")).sum(),
            cycles=pl.len(),
        )
        .rename({"number": "cylinder"})
        .sort("cylinder")
    )
