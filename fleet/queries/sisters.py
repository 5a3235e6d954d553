"""Engines against their sisters: those of the same type, at the same speed and load."""

import polars as pl

from ..parts import during
from ..results import Results, summarised
from ..times import MINUTE, Span
from .buckets import bucket_step, levels, operating_point
from .engines import engines
from .summaries import mean
from .sums import Step, Sums, bucket_of, summed
from .trends import velocities

FEWEST_SISTERS = 3  # engines of a type, since of two it is open which is the odd one
_LEVEL_APART_DB = 3.0
_MOTION_APART_DB = 6.0  # velocity and orders differ more between healthy engines, with their foundations
_APART_DEVIATIONS = 3.5
_MAD_TO_SD = 1.4826
_SMALLEST_ORDER = 0.5  # of the sisters' velocity. A smaller order is noise, however far it is from theirs.
_POINT = ["engine", "channel", "point"]


def _order_sums(measures: pl.LazyFrame, span: Span, step: Step, zone: str) -> pl.LazyFrame:
    time, value = pl.col("time"), pl.col("value")
    orders = measures.filter(during(time, span), pl.col("measure").str.contains("order"), unit="mm/s")
    return (
        orders.filter(value > 0, value.is_finite())
        .group_by("engine", "channel", "measure", operating_point(), bucket_of(time, step, zone))
        .agg(value.cast(pl.Float64).mean(), windows=pl.len())
    )


def _values(results: Results) -> pl.LazyFrame:
    """The mean of each channel and measure at each operating point."""
    step, bucket = max(bucket_step(results), MINUTE), ["engine", "channel", "time"]
    # `broadband` has no speed or load, so each bucket takes those at which it ran longest.
    points = (
        levels(results)
        .lazy()
        .group_by(*_POINT, bucket_of(pl.col("time"), step))
        .agg(pl.sum("windows"))
        .sort("windows", "point")
        .group_by(bucket)
        .agg(pl.last("point"))
    )
    velocity = velocities(results, step).filter(pl.col("value") > 0).join(points, on=bucket)
    parts = [
        levels(results).lazy().with_columns(measure=pl.lit("acceleration"), unit=pl.lit("m/s²")),
        velocity.with_columns(measure=pl.lit("velocity"), unit=pl.lit("mm/s")),
        summed(results, Sums("measures", _order_sums), step).with_columns(unit=pl.lit("mm/s")),
    ]
    means = (
        part.group_by(*_POINT, "measure", "unit").agg(mean("value"), pl.sum("windows")) for part in parts
    )
    return pl.concat((part.collect(engine="streaming") for part in means), how="vertical_relaxed").lazy()


@summarised
def comparisons(results: Results) -> pl.DataFrame:
    """For each engine, channel and measure: its value, and how many dB that is above the median of its type.

    The measures are acceleration, velocity and engine orders. Engines with no type are sisters of each other.
    """
    alike, value, level = ["type", "channel", "measure"], pl.col("value"), pl.col("level_db")
    deviation = _MAD_TO_SD * level.abs().median().over(alike)
    velocity = value.filter(pl.col("measure") == "velocity").median().over("type", "channel")
    matters = (
        pl.when(pl.col("measure") == "acceleration")
        .then(level.abs() > _LEVEL_APART_DB)
        .otherwise((level > _MOTION_APART_DB) & (value > _SMALLEST_ORDER * velocity).fill_null(True))
    )
    return (
        _values(results)
        .join(engines(results).lazy().select("engine", "type"), on="engine")
        .filter(pl.len().over(*alike, "point") >= FEWEST_SISTERS)
        .with_columns(level_db=20 * (value.log10() - value.log10().median().over(*alike, "point")))
        .group_by("engine", *alike, "unit")
        .agg(mean("value"), mean("level_db"))
        .with_columns(
            sisters=pl.len().over(alike) - 1,
            stands_out=matters & (level.abs() > _APART_DEVIATIONS * deviation),
        )
        .sort(level.abs(), "engine", "measure", descending=[True, False, False])
        .collect()
    )


def sisters(results: Results) -> pl.DataFrame:
    """`comparisons` of the acceleration level alone."""
    return comparisons(results).filter(measure="acceleration").drop("measure", "unit", "value")
