"""Charts of an engine, or of the fleet, over time."""

from collections.abc import Sequence
from datetime import timedelta

import numpy as np
import polars as pl
from numpy.typing import ArrayLike

from ...queries.buckets import LONGEST_PAUSE, bucket_step, engine_trends, series
from ...queries.history import history
from ...queries.period import period
from ...queries.summaries import mean
from ...queries.trends import averaged, readings
from ...results import Results, remembered
from .chart import Axis, Chart, Line, Mark, axis_around, time_axis

POINTS = 240
PERCENT = Axis(0, 104)
_MOST_VERDICTS, _MOST_MARKS = 6, 50
_EXTENT = (pl.min("start"), pl.max("end"))


def _seconds(times: pl.Series) -> np.ndarray:
    return times.dt.epoch("us").to_numpy() / 1e6


def time_line(name: str, rows: pl.DataFrame, column: str, step: timedelta, stops: ArrayLike = ()) -> Line:
    """A line through buckets that have a `start` and an `end`, broken where the engine did not run."""
    rows = rows.drop_nulls([column, "start"]).sort("start")
    starts, ends = _seconds(rows["start"]), _seconds(rows["end"])
    pauses, step_s = starts[1:] - ends[:-1], step.total_seconds()
    stopped = np.searchsorted(stops, starts[1:]) > np.searchsorted(stops, ends[:-1] - 1)
    breaks = 1 + np.flatnonzero((pauses > step_s) & (stopped | (pauses > LONGEST_PAUSE.total_seconds())))
    xs = np.insert((starts + ends) / 2, breaks, starts[breaks] - pauses[breaks - 1] / 2)
    return Line(name, xs, np.insert(rows[column].to_numpy().astype(float), breaks, np.nan))


@remembered
def stops(engine: Results) -> np.ndarray:
    halted = engine.scan("status").filter(pl.col("state").is_in(["stopped", "offline"]))
    return _seconds(halted.select("time").collect()["time"].sort())


def marks(engine: Results) -> list[Mark]:
    """When alerts were raised or got worse, and when the baseline was reset."""
    rows = history(engine).filter(pl.col("event").is_in(["raised", "escalated", "reset"])).head(_MOST_MARKS)
    return [
        Mark(time.timestamp(), f"{kind} alert" if kind else "reset", severity or "plain")
        for time, kind, severity in rows.select("time", "kind", "severity").rows()
    ]


def lines_by(engine: Results, rows: pl.DataFrame, key: str, column: str, step: timedelta) -> list[Line]:
    parts = rows.drop_nulls(column).sort(key).partition_by(key)
    return [time_line(part[key][0], part, column, step, stops(engine)) for part in parts]


def _verdict_shares(rows: pl.DataFrame) -> pl.DataFrame:
    """The most common verdicts, each as a share of the windows of the channel that gave it most."""
    judged = rows.filter(pl.col("label").is_not_null(), pl.col("windows") > 0)
    common = judged.group_by("label").agg(pl.sum("windows")).sort("windows", "label").tail(_MOST_VERDICTS)
    shares = (
        judged.group_by("label", "time", "channel")
        .agg(pl.sum("windows"))
        .with_columns(share=100 * pl.col("windows") / pl.sum("windows").over("time", "channel"))
        .group_by("label", "time")
        .agg(pl.max("share"))
    )
    every = judged.group_by("time").agg(_EXTENT).join(common.select("label"), how="cross")
    return every.join(shares, on=["label", "time"], how="left").fill_null(0)


def engine_timeline(engine: Results) -> list[Chart]:
    rows, step = series(engine, POINTS)
    x, events = time_axis(period(engine)), marks(engine)
    channels = rows.group_by("channel", "time").agg(*_EXTENT, mean("rms"), health=100 * pl.min("health_min"))
    duty = rows.group_by("time").agg(*_EXTENT, mean("rpm"), mean("load") * 100)
    with engine.reading():
        velocity = averaged(readings(engine, "broadband", "velocity"), step)

    def chart(title: str, lines: Sequence[Line], y: Axis | None = None) -> Chart:
        return Chart(
            title, "time", x, y or axis_around(*(line.ys for line in lines), zero=True), lines, events
        )

    charts = [
        chart("Lowest health, %", lines_by(engine, channels, "channel", "health", step), PERCENT),
        chart("Acceleration, m/s² RMS", lines_by(engine, channels, "channel", "rms", step)),
        chart("Velocity from 2 to 1000 Hz, mm/s RMS", lines_by(engine, velocity, "channel", "value", step)),
        chart("Speed, rpm", [time_line("speed", duty, "rpm", step, stops(engine))]),
        chart("Load, %", [time_line("load", duty, "load", step, stops(engine))]),
        chart(
            "Verdicts, % of windows", lines_by(engine, _verdict_shares(rows), "label", "share", step), PERCENT
        ),
    ]
    return [chart for chart in charts if any(np.size(line.xs) for line in chart.lines)]


def fleet_timeline(results: Results) -> list[Chart]:
    rows = (
        engine_trends(results)
        .with_columns(pl.col("health") * 100)
        .group_by("time")
        .agg(*_EXTENT, running=pl.len(), median=pl.median("health"), lowest=pl.min("health"))
    )
    x, step = time_axis(period(results)), bucket_step(results)
    health = [time_line(f"{name} engine", rows, name, step) for name in ("median", "lowest")]
    running = time_line("running", rows, "running", step)
    charts = [
        Chart("Health, %", "time", x, PERCENT, health),
        Chart("Engines running", "time", x, axis_around(running.ys, [4], zero=True), [running]),
    ]
    return [chart for chart in charts if np.size(chart.lines[0].xs)]
