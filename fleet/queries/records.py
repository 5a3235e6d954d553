"""Saved raw signal: records of a second or two, and the single cycles of `waveforms`."""

from datetime import datetime
from typing import Any, NamedTuple

import numpy as np
import polars as pl
from numpy.typing import NDArray

from ..results import Results, remembered
from ..times import HOUR
from .period import cutoff

Entry = dict[str, Any]  # a row of the catalogue
_FEWEST_SAMPLES = 16
_NEAR = 6 * HOUR  # a channel that is not normal keeps a record this often
_LIKE_SPEED, _LIKE_LOAD = 0.05, 0.15


class Record(NamedTuple):
    channel: str
    start: datetime
    role: str
    rate_hz: float
    rpm: float | None
    load: float | None
    cut: str
    windows: list[NDArray[np.float64]]  # about their common mean

    @property
    def samples(self) -> NDArray[np.float64]:
        return np.concatenate(self.windows)


def _entries(engine: Results, since: datetime | None, *wanted: pl.Expr) -> pl.DataFrame:
    columns = ["channel", "start", "role", "rpm", "load"]
    records = engine.history("records", since).filter(pl.col("start") == pl.col("record"))
    cycles = engine.history("waveforms", since)
    both = [
        records.select(*columns, table=pl.lit("records")),
        cycles.select(*columns, "alert", table=pl.lit("waveforms")),
    ]
    return pl.concat(both, how="diagonal").filter(True, *wanted).sort("start", "channel", "table").collect()


@remembered
def catalogue(engine: Results) -> pl.DataFrame:
    """What one engine has saved in the period, oldest first."""
    return _entries(engine, engine.since, pl.col("start") < cutoff(engine))


def entry_at(engine: Results, channel: str, start: datetime) -> Entry | None:
    found = _entries(engine, start, pl.col("start") == start, pl.col("channel") == channel)
    return found.row(0, named=True) if found.height else None


def entry_for(engine: Results, alert: dict[str, Any] | None, channel: str | None = None) -> Entry | None:
    """The signal that was saved with an alert, or else the period's latest. A record goes before a cycle."""
    table, wanted = pl.col("table"), [pl.col("channel") == channel] if channel else []
    if alert:
        changed = alert["escalated"] or alert["raised"]
        soon = (table == "records") & (pl.col("role") == "alert") & (pl.col("start") < changed + _NEAR)
        own = [pl.col("channel") == alert["channel"]] if alert["channel"] and not channel else []
        found = _entries(
            engine, alert["since"] - _NEAR, soon | (pl.col("alert") == alert["id"]), *wanted, *own
        )
        if found.height:
            return found.sort(table != "records", (pl.col("start") - changed).abs()).row(0, named=True)
    found = catalogue(engine).filter(pl.col("role") != "baseline", *wanted)
    return found.sort(table == "records", "start").row(-1, named=True) if found.height else None


def baseline_for(engine: Results, entry: Entry, start: datetime | None = None) -> Entry | None:
    """Earlier signal at a like speed and load, from when the baseline was learned.

    `start` names the baseline's row in `waveforms`. The first routine record after it shows more detail.
    """
    alike = [
        ((pl.col("rpm") / entry["rpm"] - 1).abs() < _LIKE_SPEED).fill_null(True),
        ((pl.col("load") - entry["load"]).abs() < _LIKE_LOAD).fill_null(True),
    ]
    kept = pl.col("role").is_in(["baseline", "routine"]) & (pl.col("start") < entry["start"])
    earlier = _entries(engine, start, kept, pl.col("channel") == entry["channel"])
    cycles = earlier.filter(pl.col("start") == start if start else alike[0], role="baseline")
    cycles = cycles.filter(alike) if cycles.filter(alike).height else cycles
    if cycles.is_empty():
        return None
    cycle = cycles.row(-1, named=True)
    records = earlier.filter(*alike, pl.col("start").is_between(cycle["start"], cycle["start"] + 24 * HOUR))
    return next(records.filter(role="routine").iter_rows(named=True), cycle)


def read(engine: Results, entry: Entry | None) -> Record | None:
    """None for signal that is too short, or that a broken sensor filled with NaN."""
    if entry is None:
        return None
    start, is_record = entry["start"], entry["table"] == "records"
    rows = engine.replace(since=start, until=start + HOUR).scan(entry["table"])
    rows = rows.filter(pl.col("record" if is_record else "start") == start, channel=entry["channel"])
    rows = rows.collect().unique("start").sort("start")
    windows = [samples.to_numpy().astype(float) for samples in rows["samples"]]
    if min(map(len, windows), default=0) < _FEWEST_SAMPLES or not all(np.isfinite(w).all() for w in windows):
        return None
    offset = np.concatenate(windows).mean()
    rate_hz, rpm, load, cut = rows.select(pl.mean("rate", "rpm", "load"), pl.first("cut")).row(0)
    return Record(
        entry["channel"], start, entry["role"], rate_hz, rpm, load, cut, [w - offset for w in windows]
    )
