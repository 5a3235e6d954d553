"""Training data from the results: the raw cycles that were kept during what users have labelled."""

from pathlib import Path

import polars as pl

from ...common.errors import InputError
from ...schemas.config.engine import EngineType
from ...schemas.signals import Window

MAX_PER_LABEL = 5000
KEY = ["engine", "channel", "start"]


def _scan(results: Path, table: str) -> pl.LazyFrame:
    files = sorted((results / table).glob("*/*.parquet"))
    if not files:
        raise InputError(f"{results} holds no {table}: give a results folder in which findings are recorded")
    return pl.scan_parquet(files, glob=False, hive_partitioning=False)


def simulated_engines(results: Path) -> set[str]:
    if not any(results.glob("simulated/*/*.parquet")):  # a folder of format 1
        return set()
    return set(_scan(results, "simulated").collect()["engine"])


def listed_types(results: Path) -> dict[str, EngineType]:
    """Each engine's number of cylinders and firing intervals, as far as the results last listed them."""
    if not any(results.glob("listings/*/*.parquet")):
        return {}
    listings = _scan(results, "listings").sort("time").unique("engine", keep="last").collect()
    types = {}
    for engine, cycle_deg, names, firing in listings["engine", "cycle_deg", "cylinders", "firing_deg"].rows():
        types[engine] = EngineType(
            strokes=4 if cycle_deg == 720 else 2,
            firing_order=tuple(names),  # only their number matters
            firing_angles_deg=tuple(sorted(angle - min(firing) for angle in firing)),
        )
    return types


def labelled_findings(results: Path) -> tuple[list[Window], list[str]]:
    """The kept windows within findings, in time order for each channel, and their labels.

    Where findings overlap, the one recorded last holds. A label with many windows gives an even sample.
    """
    actions = _scan(results, "actions")
    findings = (
        actions.filter(action="finding")
        .join(actions.filter(action="withdraw"), left_on="id", right_on="alert", how="anti")
        .sort("time")
        .with_columns(pl.col("label").first().over(pl.col("label").str.to_lowercase()))  # as first spelt
        .select("engine", "label", recorded="time", first="start", last="end")
    )
    # A window kept for a sensor alert shows the sensor's trouble, so only those kept routinely are used.
    waveforms = _scan(results, "waveforms").filter(pl.col("role") == "sample")
    rank, count = pl.int_range(pl.len()).over("label"), pl.len().over("label")
    chosen = (
        waveforms.select(KEY)
        .join(findings, on="engine")
        .filter(pl.col("start").is_between("first", "last"))
        .sort("recorded", "label")
        .unique(KEY, keep="last")
        .sort(KEY)
        .filter(rank * MAX_PER_LABEL % count < MAX_PER_LABEL)
        .select(*KEY, "label")
        .collect()
    )
    if chosen.is_empty():
        raise InputError(
            f"no raw cycle in {results} lies within a finding: record one for a time when it ran"
        )
    rows = waveforms.join(chosen.lazy(), on=KEY).unique(KEY).sort(KEY).collect(engine="streaming")
    facts = rows.select("engine", "channel", pl.col("start").dt.epoch("us"), "rate", "rpm", "load", "cut")
    windows = []
    for (engine, channel, start_us, rate_hz, rpm, load, cut), kept in zip(
        facts.rows(), rows["samples"], strict=True
    ):
        samples = kept.to_numpy().copy()
        windows.append(
            Window(engine, channel, start_us, rate_hz, samples, rpm, load, cut, float(samples.std()))
        )
    return windows, rows["label"].to_list()
