"""How long engines ran, and with what verdicts."""

import polars as pl

from ...schemas.model import UNKNOWN
from ..parts import during
from ..results import Results, crank_only, remembered, settings, summarised
from ..times import DAY, Span
from .buckets import faulty, period_totals
from .latest import latest
from .period import period
from .status import status_since
from .sums import Step, Sums, bucket_of, summed

HOUR_S = 3600
_RUNS = ~pl.col("state").is_in(["stopped", "offline"])


@remembered
def simulated_models(results: Results) -> list[str]:
    models = results.everything.scan("models")
    return models.filter("simulated").collect()["model"].unique().to_list()


def simulated(results: Results) -> pl.Expr:
    """True where `model` was trained on simulated engines."""
    models = pl.Series(simulated_models(results.fleet), dtype=pl.String)
    return pl.col("model").is_in(models.implode()).fill_null(False).alias("simulated")


def hours_by(rows: pl.DataFrame, *by: str) -> pl.DataFrame:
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


def _crank_sums(
    rows: pl.LazyFrame, span: Span, step: Step, zone: str, table: str, engines: tuple[str, ...]
) -> pl.LazyFrame:
    length_s = (pl.col("end") - pl.col("start")).dt.total_microseconds() / 1e6
    running_s = length_s if table == "cycles" else pl.col("running").cast(pl.Float64)
    own = rows.filter(pl.col("engine").is_in(engines), during(pl.col("start"), span))
    return own.group_by("engine", bucket_of(pl.col("start"), step, zone)).agg(running=running_s.sum())


def _crank_hours(results: Results, engines: tuple[str, ...]) -> pl.DataFrame:
    """Each day counts by the table that has more of it.

    `crank_minutes` lacks the open minute. `cycles` may have expired, and head office has none.
    """
    days = pl.concat(
        summed(results, Sums(table, _crank_sums, (table, engines)), DAY)
        .group_by("engine", "time")
        .agg(pl.sum("running"))
        for table in ("cycles", "crank_minutes")
    )
    fullest = days.group_by("engine", "time").agg(pl.max("running"))
    return fullest.group_by("engine").agg(running_hours=pl.sum("running") / HOUR_S).collect()


def _without_vibration(results: Results) -> set[str]:
    """Those that may have cycles and no windows. Cycles are many, so one that only stood is left out."""
    states = status_since(results, period(results).start).group_by("engine")
    states = states.agg(ran=_RUNS.any(), stood=(pl.col("state") == "stopped").any()).collect()
    heard = set(settings(results).drop_nulls("first_heard")["engine"]) - set(states.filter("stood")["engine"])
    return {*heard, *states.filter("ran")["engine"], *crank_only(results)} - set(latest(results)["engine"])


@summarised
def running_hours(results: Results) -> pl.DataFrame:
    """For each engine: the hours that it ran, that were analysed and that had a fault verdict.

    An engine that has never sent vibration has the hours of its crank cycles.
    """
    hours = hours_by(period_totals(results), "engine")
    if names := _without_vibration(results):
        hours = pl.concat([hours, _crank_hours(results, tuple(sorted(names)))], how="diagonal").fill_null(0)
    return hours.sort("engine")


def verdict_hours(results: Results) -> pl.DataFrame:
    """For each engine and label: the running hours with that verdict, on the channel that gave it most.

    An hour counts once. Where channels disagree, a fault goes before healthy, and healthy before unknown.
    """
    rows = period_totals(results)
    hours, running, fault = pl.col("hours"), pl.col("running_hours"), faulty(rows)
    fitted = hours * (running / (hours * fault).sum().over("engine")).clip(upper_bound=1)
    left = (running - (hours.cum_sum() - hours).over("engine")).clip(0, hours)
    return (
        rows.filter(pl.col("label").is_not_null())
        .group_by("engine", "label", "channel", simulated(results))
        .agg(hours=pl.sum("running") / HOUR_S)
        .group_by("engine", "label", "simulated")
        .agg(pl.max("hours"))
        .join(running_hours(results), on="engine")
        .sort(~fault, pl.col("label") == UNKNOWN, "label", "simulated")
        .select("engine", "label", "simulated", hours=pl.when(fault).then(fitted).otherwise(left))
        .filter(hours > 1e-9)
        .sort("hours", "engine", "label", descending=[True, False, False])
    )


def fault_hours(results: Results) -> pl.DataFrame:
    """`verdict_hours` for the labels that name a fault."""
    hours = verdict_hours(results)
    return hours.filter(faulty(hours))
