"""The trend of any stored measure, against time or load."""

from datetime import timedelta

import numpy as np
import polars as pl

from ....storage.tables import TRENDS
from ...queries.buckets import series, step_of
from ...queries.engines import natural
from ...queries.latest import latest
from ...queries.period import cutoff, period
from ...queries.summaries import mean
from ...queries.sums import bucket_of
from ...queries.trends import averaged, readings
from ...results import Results, listings
from ...times import DAY
from ..formats import words
from .chart import Axis, Chart, Line, Mark, axis_around, time_axis
from .timelines import POINTS, marks, stops, time_line

_POINTS_AGAINST_LOAD = 1500
_JUDGED_IN_DB = r"^(overall level|level around .* k?Hz|impulsiveness|velocity( at order .*)?)$"
_DISTANCES = r"^(shape of the spectrum|(timing|strength) of an impact in the cycle|balance of the cylinders)$"


def measures(engine: Results) -> dict[str, list[str]]:
    """For each table: what it holds of the engine's last day of running in the period."""
    start, end = period(engine)
    last_run = min([end, *latest(engine)["last_window"]])
    last_day = engine.replace(since=max(start, last_run - DAY), until=cutoff(engine))
    unit_first = pl.col("measure").str.replace(r"([\d.]+) (k?Hz)", "$2 $1")  # 700 Hz comes before 1 kHz
    with engine.reading():
        names = pl.collect_all(
            readings(last_day, table).select(pl.col("measure").unique()).sort(natural(unit_first))
            for table in TRENDS
        )
    return {table: own["measure"].to_list() for table, own in zip(TRENDS, names, strict=True) if own.height}


def _limits(engine: Results, measure: str, channel: str | None) -> list[Mark]:
    current = pl.col("time").is_in(listings(engine)["time"].implode())
    rows = engine.everything.scan("limits").filter(engine.chosen, current, measure=measure)
    own = rows.filter(pl.col("channel").is_null() | pl.col("channel").eq_missing(channel)).sort("channel")
    return [
        Mark(limit[tone], f"{tone} limit", tone)
        for limit in own.tail(1).collect().to_dicts()
        for tone in ("warning", "critical")
        if limit[tone]
    ]


def _against_load(name: str, rows: pl.DataFrame, column: str) -> Line:
    rows = rows.drop_nulls(["load", column]).sort("load")
    # The chart library needs a different x for each point.
    return Line(name, 100 * rows["load"].to_numpy() + np.arange(rows.height) * 1e-7, rows[column], "dots")


def _with_edges(rows: pl.DataFrame) -> pl.DataFrame:
    """Add the `low` and `high` edges of what is normal. `margin` is the way to the high one."""
    measure, expected, margin = pl.col("measure"), pl.col("expected"), pl.col("margin")
    low = (
        pl.when(measure.str.contains(_JUDGED_IN_DB))
        .then(expected**2 / (expected + margin))
        .when(measure.str.contains(_DISTANCES))
        .then((expected - margin).clip(0))
        .otherwise(expected - margin)
    )
    return rows.with_columns(low=low, high=expected + margin)


def _chart(engine: Results, table: str, rows: pl.DataFrame, step: timedelta, by_load: bool) -> Chart:
    def line(name: str, part: pl.DataFrame, column: str) -> Line:
        if by_load:
            return _against_load(name, part, column)
        return time_line(name, part, column, step, stops(engine))

    channel, measure, unit = rows.select("channel", "measure", "unit").row(0)
    limits = _limits(engine, measure, channel) if table == "broadband" else []
    name = pl.coalesce("cylinder " + pl.col("cylinder"), pl.format("event {}", "number"), pl.lit("measured"))
    parts = rows.with_columns(name=name).sort(natural("name")).partition_by("name", "number")
    lines, band = [line(part["name"][0], part, "value") for part in parts], None
    if len(parts) == 1 and rows["expected"].count():
        edges = _with_edges(rows)
        lines.append(line("expected", rows, "expected")._replace(style="reference"))
        band = (
            (line("normal from", edges, "low"), line("to", edges, "high")) if edges["low"].count() else None
        )
    y = axis_around(*(each.ys for each in (*lines, *(band or ()))), [limit.at for limit in limits])
    shown = words(measure) if table == "events" else measure  # other names are the user's own
    title = ", ".join(filter(None, (shown, unit, channel and f"channel {channel}")))
    if by_load:
        x = Axis(0, axis_around(100 * rows["load"].to_numpy(), [100]).high, "% load")
        return Chart(title, "load", x, y, lines, (), limits, band)
    return Chart(title, "time", time_axis(period(engine)), y, lines, marks(engine), limits, band)


def trend_charts(engine: Results, table: str, measure: str, by_load: bool) -> list[Chart]:
    """A chart for each channel. Against time, one of the load follows them."""
    count = _POINTS_AGAINST_LOAD if by_load else POINTS
    step, (duty, duty_step) = step_of(period(engine), count), series(engine, count)
    duty = duty.group_by("time").agg(pl.min("start"), pl.max("end"), mean("load").alias("duty"))
    with engine.reading():
        rows = averaged(readings(engine, table, measure), step)
        rows = rows.with_columns(bucket_of(pl.col("time"), duty_step))
        rows = rows.join(duty.select("time", "duty"), on="time", how="left")
        rows = rows.with_columns(load=pl.coalesce("load", "duty"))
        if table == "events":  # cylinders differ from each other, and compare best by their changes
            change = pl.col("value") - pl.col("expected")
            changes = rows.with_columns(value=change, expected=None, measure=pl.lit(f"change in {measure}"))
            rows = pl.concat([changes.drop_nulls("value"), rows], how="vertical_relaxed")
        rows = (rows.drop_nulls("load") if by_load else rows).sort("channel", maintain_order=True)
        charts = [
            _chart(engine, table, part, step, by_load) for part in rows.partition_by("channel", "measure")
        ]
    if charts and not by_load and measure != "load" and duty["duty"].count():
        load = time_line("load", duty.with_columns(pl.col("duty") * 100), "duty", duty_step, stops(engine))
        charts.append(Chart("Load, %", "time", charts[0].x, axis_around(load.ys, zero=True), [load]))
    return charts
