"""Lasting steps in an engine's measures, and whether the whole fleet took them too."""

import polars as pl

from ..results import Results, summarised
from .buckets import engine_trends, levels
from .engines import engines
from .sisters import FEWEST_SISTERS
from .summaries import mean

# The smallest step that matters in each measure. Level is in dB, and the others run from 0 to 1.
SMALLEST_STEP = {"level": 2.5, "health": 0.25, "confidence": 0.15, "unknown": 0.25, "faults": 0.25}
_FEWEST_BUCKETS = 3  # on each side of a step
_MOST = 0.6  # the share of engines that makes a change the fleet's


def _measures(results: Results) -> pl.LazyFrame:
    """A value for each engine, measure and time."""
    key = ["engine", "time"]
    level = (
        levels(results)
        .lazy()
        .with_columns(level=20 * pl.col("value").log10())
        # Against its own mean at that speed and load, so that a change of duty is no change.
        .with_columns(pl.col("level") - pl.col("level").mean().over("engine", "channel", "point"))
        .group_by(key)
        .agg(mean("level"))
    )
    others = engine_trends(results).lazy().select(*key, "health", "confidence", "unknown", "faults")
    return others.join(level, on=key, how="left").unpivot(index=key, variable_name="measure").drop_nulls()


def _steps(measures: pl.LazyFrame) -> pl.LazyFrame:
    """The split that explains most of each series, where its step is large and stands clear of noise."""
    key, value = ["engine", "measure"], pl.col("value")
    smallest = pl.col("measure").replace_strict(SMALLEST_STEP)
    earlier, count = pl.int_range(pl.len()), pl.len()
    total = value.cum_sum() - value
    step, weight = pl.col("after") - pl.col("before"), pl.col("earlier") * pl.col("later") / pl.col("count")
    noise = ((pl.col("squares") - pl.col("explained")).clip(0) / pl.col("count")).sqrt()
    return (
        measures.filter((value.max() - value.min()).over(key) >= smallest)
        .sort("time")
        .with_columns(
            count=count.over(key),
            earlier=earlier.over(key),
            later=(count - earlier).over(key),
            before=(total / earlier).over(key),
            after=((value.sum() - total) / (count - earlier)).over(key),
            squares=(value.var(ddof=0) * count).over(key),
        )
        .filter(pl.min_horizontal("earlier", "later") >= _FEWEST_BUCKETS)
        .with_columns(explained=weight * step**2)
        .filter(pl.col("explained").arg_max().over(key) == pl.int_range(pl.len()).over(key))
        .filter(step.abs() >= smallest, step.abs() > 3 * noise)
        .select("engine", "measure", "time", step=step)
    )


@summarised
def changes(results: Results) -> pl.DataFrame:
    """For each engine and measure that took a lasting step in the period: when, how far, and its `scope`.

    The scope is `fleet` where most engines, or most of its type, stepped the same way, which points to a
    stale model, new firmware, fuel or weather. It is `engine` otherwise.
    """
    measures = _measures(results).collect().lazy()
    compared = (
        measures.group_by("engine", "measure")
        .len()
        .filter(pl.col("len") >= 2 * _FEWEST_BUCKETS)
        .join(engines(results).lazy().select("engine", "type"), on="engine")
        .with_columns(compared=pl.len().over("measure"), of_type=pl.len().over("measure", "type"))
    )
    way = ["measure", pl.col("step") > 0]

    def most(moved: pl.Expr, among: str) -> pl.Expr:
        return (moved >= FEWEST_SISTERS) & (moved >= _MOST * pl.col(among))

    shared = most(pl.len().over(way), "compared") | most(pl.len().over(*way, "type"), "of_type")
    return (
        _steps(measures)
        .join(compared, on=["engine", "measure"])
        .with_columns(scope=pl.when(shared).then(pl.lit("fleet")).otherwise(pl.lit("engine")))
        .select("engine", "type", "measure", "time", "step", "scope", "compared")
        .sort("engine", "measure")
        .collect()
    )


def fleet_changes(results: Results) -> pl.DataFrame:
    """For each measure that most engines changed in: how many did, of how many, when and how far."""
    return (
        changes(results.fleet)
        .filter(scope="fleet")
        .group_by("measure", up=pl.col("step") > 0)
        .agg(pl.len().alias("engines"), pl.first("compared"), pl.median("time", "step"))
        .drop("up")
        .sort("measure", "step")
    )
