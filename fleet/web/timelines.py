"""Charts of an engine, or of the fleet, over time."""

from datetime import timedelta
from typing import NamedTuple

import polars as pl

from ..queries.buckets import buckets, series
from ..queries.summaries import Span, mean, span
from ..queries.usage import faulty, simulated
from ..results import Results
from .charts import HEALTH_AXIS, Axis, Chart, Lane, Line, Mark, bars, level_axis, time_axis

_MOST_LANES, _MOST_MARKS = 8, 50
_MIDDLE = (pl.min("start").dt.epoch("us") + pl.max("end").dt.epoch("us")).alias("x") / 2


class Timeline(NamedTuple):
    x: Axis
    charts: list[Chart]
    lanes: list[Lane]


def _lines(rows: pl.DataFrame, measure: str) -> list[Line]:
    means = rows.group_by("channel", "time").agg(_MIDDLE, mean(measure)).drop_nulls().sort("channel", "time")
    return [Line(part["channel"][0], part["x"], part[measure]) for part in means.partition_by("channel")]


def _marks(engine: Results, whole: Span, step: timedelta) -> list[Mark]:
    spoken = pl.col("event").is_in(["raised", "escalated"])
    with engine.reading():
        events = engine.scan("alerts").filter(
            spoken, pl.col("time").is_between(whole.start, whole.end + step)
        )
        rows = (
            events.sort("time").tail(_MOST_MARKS).select(pl.col("time").dt.epoch("us"), "severity", "message")
        )
        return [Mark(*row) for row in rows.collect().iter_rows()]


def _velocity(engine: Results, whole: Span, step: timedelta) -> list[Line]:
    with engine.reading():
        rows = engine.scan("broadband").filter(pl.col("time").is_between(whole.start, whole.end + step))
        rows = rows.group_by("channel", bucket=pl.col("time").dt.truncate(step)).agg(
            pl.mean("time", "velocity")
        )
        parts = rows.sort("channel", "time").collect().partition_by("channel")
    return [Line(part["channel"][0], part["time"].dt.epoch("us"), part["velocity"]) for part in parts]


def _lanes(engine: Results, rows: pl.DataFrame, x: Axis, step: timedelta) -> list[Lane]:
    """Each verdict on the channel that gave it most."""
    shares = (
        rows.filter(pl.col("label").is_not_null())
        .group_by("label", "time", "channel", simulated(engine), fault=faulty(rows))
        .agg(pl.sum("windows", "running"))
        .with_columns(share=pl.col("windows") / pl.sum("windows").over("time", "channel"))
    )
    width = rows["time"].unique().sort().diff().median() or step  # a burst stands for the time until the next
    lanes = []
    for (label, fault, on_simulation), part in shares.group_by("label", "fault", "simulated"):
        hours = part.select(pl.sum("running").over("channel").max()).item() / 3600
        most = part.group_by("time").agg(pl.max("share")).sort("time")
        path = bars(x, most["time"].dt.epoch("us"), (most["time"] + width).dt.epoch("us"), most["share"])
        lanes.append(Lane(label, fault, on_simulation, hours, path))
    return sorted(lanes, key=lambda lane: (-lane.hours, lane.label))[:_MOST_LANES]


def engine_timeline(engine: Results) -> Timeline | None:
    whole = span(engine)
    if whole is None:
        return None
    rows, step = series(engine, 240)
    rows = rows.filter(pl.col("start").is_between(*whole))
    x = time_axis(whole)
    marks = _marks(engine, whole, step)
    charts = [Chart("Health, %", x, HEALTH_AXIS, _lines(rows, "health"), marks)]
    for title, lines in (
        ("Acceleration, m/s² RMS", _lines(rows, "rms")),
        ("Velocity from 2 to 1000 Hz, mm/s RMS", _velocity(engine, whole, step)),
        ("Speed, rpm", _lines(rows.with_columns(channel=pl.lit("")), "rpm")),
    ):
        charts.append(Chart(title, x, level_axis(*(line.ys for line in lines)), lines, marks))
    return Timeline(x, [chart for chart in charts if chart.lines], _lanes(engine, rows, x, step))


def fleet_timeline(results: Results) -> list[Chart]:
    whole = span(results)
    if whole is None:
        return []
    rows = (
        buckets(results)
        .filter(pl.col("start").is_between(*whole))
        .group_by("engine", "time")
        .agg(pl.min("start"), pl.max("end"), mean("health"))
        .group_by("time")
        .agg(_MIDDLE, running=pl.len(), median=pl.median("health"), lowest=pl.min("health"))
        .sort("time")
    )
    x = time_axis(whole)
    health = [Line(f"{name} engine", rows["x"], rows[name]) for name in ("median", "lowest")]
    running = Chart(
        "Engines running", x, level_axis(rows["running"], [4]), [Line("", rows["x"], rows["running"])]
    )
    return [Chart("Health, %", x, HEALTH_AXIS, health), running] if rows["median"].count() else [running]
