"""How long engines ran, with what verdicts, and how their measures moved."""

import polars as pl

from ...common.errors import InputError
from ...schemas.model import is_fault
from ..results import MINUTE, Results, remembered
from ..times import to_length
from .buckets import bucketed, buckets
from .summaries import MEANS, mean

HOUR_S = 3600


def faulty(rows: pl.DataFrame) -> pl.Expr:
    """True where `label` names a fault."""
    faults = [label for label in rows["label"].unique().drop_nulls() if is_fault(label)]
    return pl.col("label").is_in(pl.Series(faults, dtype=pl.String).implode()).fill_null(False)


@remembered
def simulated_models(results: Results) -> list[str]:
    models = Results(results.folder).scan("models")
    return models.filter("simulated").collect()["model"].unique().to_list()


def simulated(results: Results) -> pl.Expr:
    """True where `model` was trained on simulated engines."""
    models = pl.Series(simulated_models(results.fleet), dtype=pl.String)
    return pl.col("model").is_in(models.implode()).fill_null(False).alias("simulated")


def _hours(rows: pl.DataFrame, *by: str) -> pl.DataFrame:
    # Channels watch the same hours, so they don't add up: the one that saw most counts.
    return (
        rows.group_by(*by, "channel")
        .agg(
            running_hours=pl.sum("running") / HOUR_S,
            analysed_hours=pl.sum("analysed") / HOUR_S,
            fault_hours=(pl.col("running") * faulty(rows)).sum() / HOUR_S,
            windows=pl.sum("windows"),
        )
        .group_by(by)
        .agg(pl.max("running_hours", "analysed_hours", "fault_hours"), pl.sum("windows"))
    )


def running_hours(results: Results) -> pl.DataFrame:
    """For each engine: the hours that it ran, that were analysed and that had a fault verdict."""
    return _hours(buckets(results), "engine").sort("engine")


def verdict_hours(results: Results) -> pl.DataFrame:
    """For each engine and label: the running hours with that verdict, on the channel that gave it most."""
    return (
        buckets(results)
        .filter(pl.col("label").is_not_null())
        .group_by("engine", "label", "channel", simulated(results))
        .agg(hours=pl.sum("running") / HOUR_S)
        .group_by("engine", "label", "simulated")
        .agg(pl.max("hours"))
        .sort("hours", "engine", "label", descending=[True, False, False])
    )


def fault_hours(results: Results) -> pl.DataFrame:
    """`verdict_hours` for the labels that name a fault."""
    hours = verdict_hours(results)
    return hours.filter(faulty(hours))


def trends(results: Results, every: str = "1d") -> pl.DataFrame:
    """For each engine and span of time: its hours, and its mean speed, load, level, health and confidence."""
    step = to_length(every)
    if step < MINUTE:
        raise InputError("trends are by the minute at the finest: write 1m or more")
    rows = bucketed(results, step)
    means = rows.group_by("engine", "time").agg(
        *map(mean, MEANS), pl.max("rms_max"), simulated(results).any()
    )
    return _hours(rows, "engine", "time").join(means, on=["engine", "time"]).sort("engine", "time")
