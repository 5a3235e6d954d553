"""Which rows cross the link, and in what order."""

from typing import NamedTuple

import polars as pl


class Lane(NamedTuple):
    """Parcels of one lane arrive in order. An urgent lane waits for no other."""

    name: str
    tables: tuple[str, ...]
    is_urgent: bool = True


_ABOUT_ENGINES = "engines", "listings", "limits", "simulated", "models"
_ABOUT_LOSSES = "gaps", "filled_gaps", "rejects"
ALERTS = Lane("alerts", ("alerts", "causes", "shifts", "authors", "actions", "applied", *_ABOUT_ENGINES))
STATES = Lane("states", ("status", "destinations"))
EVIDENCE = Lane("evidence", ("waveforms", "records"), is_urgent=False)
SUMMARIES = Lane(
    "summaries",
    ("minutes", "crank_minutes", "measures", "broadband", "events", "context", *_ABOUT_LOSSES),
    is_urgent=False,
)
ACTIONS = Lane("actions", ("authors", "actions"))
UP, DOWN = (ALERTS, STATES, EVIDENCE, SUMMARIES), (ACTIONS,)
URGENT, NOT_URGENT = ([lane for lane in UP if lane.is_urgent == wanted] for wanted in (True, False))

_SERIES = {"broadband": ("channel",), "events": ("channel", "number"), "context": ("name",)}
_SAMPLED_EVERY_S, _JITTER_S = 600, 5


def forwarded(table: str, rows: pl.LazyFrame) -> pl.LazyFrame:
    """The rows of a table that are sent to head office."""
    if table in EVIDENCE.tables:
        return rows.filter(pl.col("role").is_in(["alert", "baseline"]))
    if table not in _SERIES:
        return rows
    series = "engine", *_SERIES[table]
    age_s = (pl.max("time").over(series) - pl.col("time")).dt.total_seconds()
    steps_back = (age_s + _JITTER_S) // _SAMPLED_EVERY_S
    return rows.sort("time").filter(pl.struct(*series, steps_back).is_last_distinct())
