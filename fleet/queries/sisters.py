"""Engines against their sisters: those of the same type, at the same speed and load."""

from datetime import timedelta

import polars as pl

from ..results import Results, summarised
from ..times import MINUTE
from .buckets import bucket_of, buckets, loaded, operating_point, reduced
from .engines import engines
from .summaries import mean

FEWEST_SISTERS = 3  # engines of a type, since of two it is open which is the odd one
_LEVEL_APART_DB = 3.0
_MOTION_APART_DB = 6.0  # velocity and orders differ more between healthy engines, with their foundations
_APART_DEVIATIONS = 3.5
_MAD_TO_SD = 1.4826
_SMALLEST_ORDER = 0.5  # of the sisters' velocity. A smaller order is noise, however far it is from theirs.
_POINT = ["engine", "channel", "point"]


def levels(results: Results, *by: str) -> pl.LazyFrame:
    """The mean acceleration of each channel at each operating point."""
    rows = buckets(results).lazy().filter(pl.col("rms") > 0)
    return rows.group_by(*_POINT, *by).agg(mean("rms").alias("value"), pl.sum("windows"))


def _velocity_sums(broadband: pl.LazyFrame, step: timedelta) -> pl.LazyFrame:
    rows = broadband.group_by("engine", "channel", bucket_of(pl.col("time"), step))
    return rows.agg(value=pl.mean("velocity"), windows=pl.len())


def _order_sums(measures: pl.LazyFrame, step: timedelta) -> pl.LazyFrame:
    orders = measures.filter(pl.col("measure").str.contains("order"), unit="mm/s")
    rows = orders.group_by("engine", "channel", "measure", operating_point(), bucket_of(pl.col("time"), step))
    return rows.agg(pl.mean("value"), windows=pl.len())


def _values(results: Results) -> pl.LazyFrame:
    step, bucket = max(loaded(results)[1], MINUTE), ["engine", "channel", "time"]
    # `broadband` has no speed or load, so each bucket takes those at which it ran longest.
    points = (
        buckets(results)
        .lazy()
        .group_by(*_POINT, bucket_of(pl.col("time"), step))
        .agg(pl.sum("windows"))
        .sort("windows", "point")
        .group_by(bucket)
        .agg(pl.last("point"))
    )
    velocity = reduced(results, "broadband", _velocity_sums, step).join(points, on=bucket)
    orders = reduced(results, "measures", _order_sums, step)
    motion = pl.concat([velocity.with_columns(measure=pl.lit("velocity")), orders], how="diagonal_relaxed")
    parts = [
        levels(results).with_columns(measure=pl.lit("acceleration"), unit=pl.lit("m/s²")),
        motion.filter(pl.col("value") > 0, pl.col("value").is_finite())
        .group_by(*_POINT, "measure")
        .agg(mean("value"), pl.sum("windows"), unit=pl.lit("mm/s")),
    ]
    return pl.concat(parts, how="diagonal_relaxed")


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
