"""How long engines ran, and with what verdicts."""

import polars as pl

from ...schemas.model import UNKNOWN
from ..parts import during
from ..results import Results, remembered, summarised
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


def _cycle_hours(
    cycles: pl.LazyFrame, span: Span, step: Step, zone: str, engines: tuple[str, ...]
) -> pl.LazyFrame:
    hours = (pl.col("end") - pl.col("start")).dt.total_microseconds().sum() / (HOUR_S * 1e6)
    own = cycles.filter(pl.col("engine").is_in(engines), during(pl.col("start"), span))
    return own.group_by("engine", bucket_of(pl.col("start"), step, zone)).agg(running_hours=hours)


def _state_hours(results: Results, engines: set[str]) -> pl.DataFrame:
    """Head office has no cycles, so it counts the time in which an engine's state says that it ran."""
    start, end = (pl.lit(time, pl.Datetime("us", "UTC")) for time in period(results))
    time = pl.col("time").clip(start, end)
    lasted_s = (time.shift(-1).fill_null(end) - time).dt.total_seconds()
    return (
        status_since(results, period(results).start)
        .filter(pl.col("engine").is_in(engines))
        .join(results.everything.scan("site_engines"), on="engine", how="semi")
        .sort("time")
        .group_by("engine")
        .agg(running_hours=(lasted_s * _RUNS).sum() / HOUR_S)
        .collect()
    )


@summarised
def running_hours(results: Results) -> pl.DataFrame:
    """For each engine: the hours that it ran, that were analysed and that had a fault verdict.

    An engine that has never sent vibration has the hours of its crank cycles.
    """
    hours = hours_by(period_totals(results), "engine")
    ran = status_since(results, period(results).start).filter(_RUNS)
    names = set(ran.select(pl.col("engine").unique()).collect()["engine"]) - set(latest(results)["engine"])
    if names:
        cycles = summed(results, Sums("cycles", _cycle_hours, (tuple(sorted(names)),)), DAY)
        crank_only = cycles.group_by("engine").agg(pl.sum("running_hours")).collect()
        hours = pl.concat([hours, crank_only, _state_hours(results, names)], how="diagonal").fill_null(0)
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
