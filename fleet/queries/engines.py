"""The engines that the results know of, and their states."""

import polars as pl

from ...common.error_text import suggestion
from ...common.errors import InputError
from ..results import Results, newest, remembered, settings
from .buckets import buckets
from .summaries import span
from .usage import simulated, simulated_models


@remembered
def states(results: Results) -> pl.DataFrame:
    """Each engine's state and verdict at the end of the period."""
    return newest(results.history("status")).rename({"time": "state_time"}).collect()


@remembered
def engines(results: Results) -> pl.DataFrame:
    """For each engine: its type, site, state and verdict, and when it was first heard and last ran."""
    rows = buckets(results)
    seen = rows.group_by("engine").agg(
        last_window=pl.max("end"), first_window=pl.min("start"), simulated=simulated(results).any()
    )
    # Until the monitor has heard enough to give a verdict, the commonest label stands in.
    commonest = (
        rows.group_by("engine", "label")
        .agg(pl.sum("windows"))
        .sort("windows", "label")
        .group_by("engine")
        .agg(commonest=pl.last("label"))
    )
    known = settings(results)
    for other in (states(results), seen, commonest):
        known = known.join(other, on="engine", how="full", coalesce=True)
    if results.until:
        known = known.filter(pl.min_horizontal("first_heard", "first_window", "state_time") < results.until)
    return known.with_columns(
        first_heard=pl.min_horizontal("first_heard", "first_window"),
        verdict=pl.coalesce("verdict", "commonest"),
        simulated=pl.col("simulated").fill_null(bool(simulated_models(results.fleet))),
    ).drop("first_window", "commonest")


def require_engine(results: Results, engine: str) -> None:
    one = Results(results.folder, engine=engine)
    if settings(one).is_empty() and states(one).is_empty() and span(one) is None:
        hint = suggestion(engine, settings(one.fleet)["engine"].sort())
        raise InputError(f"the results have no engine named {engine!r}: {hint}")


def check_choice(results: Results) -> None:
    """Refuse a mistyped engine or site, which would look like one with nothing wrong."""
    if results.engine is not None:
        require_engine(results, results.engine)
    if results.site is not None and results.site not in (known := sites(results)):
        raise InputError(
            f"the results have no site named {results.site!r}: {suggestion(results.site, known)}"
        )


def sites(results: Results) -> list[str]:
    return settings(results.fleet)["site"].drop_nulls().unique().sort().to_list()
