"""How an engine's figures moved, by the hour, day or month."""

import polars as pl

from ...common.error_text import suggestion
from ...common.errors import InputError
from ...storage.tables import TRENDS
from ..parts import during
from ..results import Results
from ..times import Span, to_interval
from .buckets import bucketed
from .period import cutoff
from .summaries import MEANS, mean
from .sums import Step, Sums, bucket_of, summed
from .usage import hours_by, simulated

_BROADBAND_UNITS = {"acceleration": "m/s²", "velocity": "mm/s", "displacement": "µm"}
_MINUTE_UNITS = {"rms": "m/s²", "health": "", "confidence": "", "rpm": "rpm", "load": ""}
_SERIES = ["engine", "channel", "measure", "unit", "cylinder", "number"]
_OPTIONAL = pl.Schema(
    {"channel": pl.String, "cylinder": pl.String, "number": pl.Int64}
    | dict.fromkeys(("expected", "margin", "load"), pl.Float32)
)


def _stacked(rows: pl.LazyFrame, units: dict[str, str], *kept: str | pl.Expr) -> dict[str, pl.LazyFrame]:
    return {
        name: rows.select("engine", "channel", *kept, measure=pl.lit(name), unit=pl.lit(unit), value=name)
        for name, unit in units.items()
    }


def _events(rows: pl.LazyFrame) -> pl.LazyFrame:
    return pl.concat(
        rows.filter("repeats").select(
            *("engine", "channel", "time", "cylinder", "number", "load"),
            measure=pl.col("event") + f" {name}",
            unit=pl.lit(unit),
            value=name,
            expected=pl.col(name) - pl.col(f"{name}_change"),
        )
        for name, unit in (("angle", "°"), ("strength", "dB"))
    )


def _context(rows: pl.LazyFrame) -> pl.LazyFrame:
    name = pl.col("name")
    cylinder = name.str.extract(r"^exhaust_c\.(.+)")
    measure = pl.when(cylinder.is_null()).then(name).otherwise(pl.lit("exhaust_c"))
    return rows.select("engine", "time", "value", measure=measure, cylinder=cylinder, unit=pl.lit(""))


def _narrow(rows: pl.LazyFrame, table: str, measure: str | None) -> pl.LazyFrame:
    """A table's rows with one `measure` and `value` in each. Only the chosen measure's column is read."""
    match table:
        case "broadband":
            columns = _stacked(rows, _BROADBAND_UNITS, "time")
        case "minutes":
            columns = _stacked(rows, _MINUTE_UNITS, "windows", "load", pl.col("start").alias("time"))
        case "measures":
            return rows
        case _:
            return _events(rows) if table == "events" else _context(rows)
    return columns[measure] if measure in columns else pl.concat(columns.values())


def readings(results: Results, table: str, measure: str | None = None) -> pl.LazyFrame:
    """The values of one of the TRENDS in the period: all, or those of one measure."""
    if table not in TRENDS:
        raise InputError(f"the table {table!r} has no trends: {suggestion(table, TRENDS)}")
    rows = _narrow(results.scan(table), table, measure).filter(
        pl.col("value").is_finite(),
        pl.col("time") < cutoff(results),
        measure is None or pl.col("measure") == measure,
    )
    rows = pl.concat([rows, pl.LazyFrame(schema={**_OPTIONAL, "windows": pl.Int64})], how="diagonal_relaxed")
    return rows.with_columns(pl.col("windows").fill_null(1))


def averaged(rows: pl.LazyFrame, step: Step, zone: str = "UTC") -> pl.DataFrame:
    """Means of `readings`, with the times of the first and the last in each bucket."""
    return (
        rows.with_columns(start="time", end="time")
        .group_by(*_SERIES, bucket_of(pl.col("time"), step, zone))
        .agg(*map(mean, ("value", "expected", "margin", "load")), pl.min("start"), pl.max("end"))
        .collect(engine="streaming")
        .sort(*_SERIES, "time")
    )


def measure_trends(results: Results, table: str = "measures", every: str = "1d") -> pl.DataFrame:
    """For each engine, channel, measure and span of time: the mean of a table's values."""
    with results.reading():
        return averaged(readings(results, table), to_interval(every), results.zone.key).drop("start", "end")


def _velocity_sums(broadband: pl.LazyFrame, span: Span, step: Step, zone: str) -> pl.LazyFrame:
    time, velocity = pl.col("time"), pl.col("velocity")
    return (
        broadband.filter(during(time, span), velocity.is_finite())
        .group_by("engine", "channel", bucket_of(time, step, zone))
        .agg(value=velocity.cast(pl.Float64).mean(), windows=pl.len())
    )


def velocities(results: Results, step: Step, zone: str = "UTC") -> pl.LazyFrame:
    """Each channel's mean velocity in each bucket. Collect it while `reading`."""
    rows = summed(results, Sums("broadband", _velocity_sums), step, zone)
    return rows.group_by("engine", "channel", "time").agg(mean("value"), pl.sum("windows"))


def trends(results: Results, every: str = "1d") -> pl.DataFrame:
    """For each engine and span of time: its hours, and its mean speed, load, level, health and velocity.

    As in the worklist, level and velocity are the strongest channel's, and health is the worst channel's.
    """
    step, zone, key = to_interval(every), results.zone.key, ["engine", "time"]
    rows = bucketed(results, step, zone, (*key, "channel", "label", "model"))
    means = (
        rows.group_by(*key, "channel")
        .agg(*map(mean, MEANS), pl.sum("windows"), pl.max("rms_max"), simulated(results).any())
        .group_by(key)
        .agg(
            *(mean("rpm"), mean("load"), pl.max("rms"), pl.min("health"), mean("confidence")),
            *(pl.max("rms_max"), pl.any("simulated")),
        )
    )
    with results.reading():
        strongest = velocities(results, step, zone).group_by(key).agg(velocity=pl.max("value"))
        velocity = strongest.collect(engine="streaming")
    return hours_by(rows, *key).join(means, on=key).join(velocity, on=key, how="left").sort(key)
