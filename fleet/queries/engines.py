"""The engines that the results know of, and their states."""

import polars as pl

from ...common.error_text import suggestion
from ...common.errors import InputError
from ..results import Results, fleet_wide, forgotten, listings, settings, summarised
from ..times import DAY
from .buckets import bucketed, period_totals
from .latest import latest
from .links import links
from .status import states
from .usage import simulated, simulated_models


def _with_links(results: Results, known: pl.DataFrame) -> pl.DataFrame:
    """What a site last said of its engines is void while it is cut off."""
    cut_off = links(results).filter(state="cut_off").select("site", "heard", "reason")
    is_cut_off = pl.col("reason").is_not_null()
    evidence = pl.format("Its site is cut off. {}.", "reason")
    return (
        known.join(cut_off, on="site", how="left")
        .with_columns(
            state=pl.when(is_cut_off).then(pl.lit("cut_off")).otherwise("state"),
            state_time=pl.coalesce("heard", "state_time"),
            evidence=pl.coalesce(evidence, "evidence"),
        )
        .drop("heard", "reason")
    )


@summarised
def _seen(results: Results) -> pl.DataFrame:
    rows = period_totals(results)
    seen = rows.group_by("engine").agg(first_window=pl.min("start"), simulated=simulated(results).any())
    # Until the monitor has heard enough to give a verdict, the most common label is used.
    commonest = (
        rows.group_by("engine", "label")
        .agg(pl.sum("windows"))
        .sort("windows", "label")
        .group_by("engine")
        .agg(commonest=pl.last("label"))
    )
    return seen.join(commonest, on="engine")


@fleet_wide
def engines(results: Results) -> pl.DataFrame:
    """For each engine: its type, site, state and verdict, and when it was first heard and last ran."""
    known = settings(results)
    for other in (states(results), latest(results), _seen(results)):
        known = known.join(other, on="engine", how="full", coalesce=True)
    # One that the fleet file lists again has settings.
    known = known.filter(
        ~pl.col("engine").is_in(list({*forgotten(results)} - {*settings(results)["engine"]}))
    )
    if results.until:
        first = pl.min_horizontal("first_heard", "first_window", "last_window", "state_time")
        listed = results.history("listings").select("engine").unique().collect()["engine"]
        known = known.filter((first < results.until).fill_null(pl.col("engine").is_in(listed.implode())))
    marked = results.everything.scan("simulated").collect()["engine"]
    return (
        _with_links(results, known)
        .with_columns(
            simulated_signal=pl.col("engine").is_in(marked.implode()),
            first_heard=pl.min_horizontal("first_heard", "first_window", "last_window"),
            verdict=pl.coalesce("verdict", "commonest"),
            simulated=pl.col("simulated").fill_null(bool(simulated_models(results))),
        )
        .drop("first_window", "commonest")
    )


def require_engine(results: Results, engine: str) -> None:
    one = Results(results.folder, engine=engine)
    if settings(one).is_empty() and states(one).is_empty() and bucketed(one, DAY).is_empty():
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


def natural(text: str | pl.Expr) -> pl.Expr:
    """A sort key by which `site 2` comes before `site 10`."""
    lower = (pl.col(text) if isinstance(text, str) else text).str.to_lowercase()
    padded = lower.str.replace_all("[0-9]+", "0" * 12 + "${0}")
    return padded.str.replace_all("0*([0-9]{12})", "${1}")


def sites(results: Results) -> list[str]:
    named = [rows.select("site") for rows in (settings(results.fleet), links(results.fleet))]
    known = pl.concat(named).drop_nulls().unique()
    return known.sort(natural("site"), "site")["site"].to_list()


def time_zone_of(results: Results) -> str:
    """The time zone that the fleet file gives the chosen engines, or UTC if they have several or none."""
    zones = listings(results)["time_zone"].unique()
    return (zones[0] if len(zones) == 1 else None) or "UTC"
