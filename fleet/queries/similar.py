"""The findings that an alert resembles. It needs no model, so one finding is enough."""

from typing import Any

import polars as pl

from ...schemas.model import is_fault
from ...storage.tables import scan_files
from ..results import Results, settings
from ..times import DAY, MINUTE
from .alerts import SENSOR_KINDS, alerts_where
from .evidence import causes
from .findings import findings

LEAST_LIKENESS = 0.8
LEAST_MEASURES = 5  # in common. Fewer would often agree by chance.
FINEST_DB = 0.05  # `measures` is rounded to about this
TOGETHER = 60 * MINUTE  # between the starts of one fault's alerts

_ALERT = ["engine", "alert"]


def similar_findings(results: Results, alert: dict[str, Any]) -> pl.DataFrame:
    """Faults that users found on engines of the same type, during alerts like this one. The likest is first.

    `alert` is a row of `alert_history`. `likeness` is the cosine between the two alerts' changes in dB, each
    over its measure's scatter: it is 1 if all moved in the same proportions and directions. `part` is a cause
    that both have, on any cylinder. The engine's other alerts of the same time count with `alert`.
    """
    fleet, engine = results.everything, alert["engine"]
    with fleet.reading():
        concerned = pl.col("engine").is_in([engine, *findings(fleet)["engine"].unique()])
        alerts = alerts_where(fleet, concerned).filter(~pl.col("kind").is_in(SENSOR_KINDS))
        together = _open_with(alerts, alert)
        own = (pl.col("engine") == engine) & pl.col("alert").is_in(together)
        explained = _explained_alerts(fleet, alerts, engine).filter(~own, alert["kind"] not in SENSOR_KINDS)
        if explained.is_empty():
            shifts, measures = scan_files("shifts", ()), scan_files("measures", ())
        else:
            shifts, measures = fleet.scan("shifts"), _measures_until(fleet, alert)
        changes = _changes(shifts.filter(pl.col("alert").is_in([*together, *explained["alert"]])), measures)
    ours, theirs = pl.col("change_right"), pl.col("change")
    likeness = (
        changes.join(changes.filter(own).group_by("measure").agg(pl.mean("change")), on="measure")
        .group_by(_ALERT)
        .agg(likeness=ours.dot(theirs) / (ours.dot(ours) * theirs.dot(theirs)).sqrt(), measures=pl.len())
        .filter(pl.col("measures") >= LEAST_MEASURES, pl.col("likeness").is_finite())
    )
    parts = causes(fleet).filter("certain")
    shared = parts.join(parts.filter(own), on="part", how="semi").group_by(_ALERT).agg(pl.first("part"))
    return (
        explained.join(likeness, on=_ALERT, how="left")
        .join(shared, on=_ALERT, how="left")
        .filter((pl.col("likeness") >= LEAST_LIKENESS) | pl.col("part").is_not_null())
        .sort(pl.col("part").is_not_null(), "likeness", "start", descending=True, nulls_last=True)
        .unique("id", keep="first", maintain_order=True)
        .select("engine", "label", "start", "end", "note", "alert", "likeness", "part")
    )


def _open_with(alerts: pl.DataFrame, alert: dict[str, Any]) -> list[str]:
    """Its id, and those of the engine's alerts that began near it. One fault can raise several."""
    near = (pl.col("since") - alert["since"]).abs() <= TOGETHER
    overlapping = (pl.col("cleared") > alert["since"]).fill_null(True)
    return [alert["id"], *alerts.filter(near, overlapping, engine=alert["engine"])["id"]]


def _measures_until(fleet: Results, alert: dict[str, Any]) -> pl.LazyFrame:
    day = fleet.replace(engine=alert["engine"], since=alert["raised"] - DAY, until=alert["raised"])
    return day.scan("measures")


def _explained_alerts(fleet: Results, alerts: pl.DataFrame, engine: str) -> pl.DataFrame:
    """Each finding of a fault on this engine's type, with each alert that was open during it."""
    types = dict(settings(fleet).select("engine", "type").rows())
    found = findings(fleet).select("id", "engine", "label", "start", "end", "note")
    faults = found.filter(
        pl.Series(
            [
                is_fault(label) and types.get(name) == types.get(engine)
                for name, label in found["engine", "label"].rows()
            ],
            dtype=pl.Boolean,
        )
    )
    return faults.join(alerts.select("engine", "since", "cleared", alert="id"), on="engine").filter(
        pl.col("since") < pl.col("end"), (pl.col("cleared") > pl.col("start")).fill_null(True)
    )


def _changes(shifts: pl.LazyFrame, measures: pl.LazyFrame) -> pl.DataFrame:
    """How far each level last stood from its baseline under each alert, over its scatter in `measures`.

    Narrow bands and single orders scatter ten times as much as wide bands, and would drown a mild fault.
    Measures in dB or % are left out. They have a size but no direction, so they rise with any fault.
    """
    scatter = (
        measures.sort("time")
        .select("measure", step=_decibels("expected").diff().over("channel", "measure").abs())
        .filter(pl.col("step").is_finite())
        .group_by("measure")
        .agg(scatter=pl.quantile("step", 0.75))
    )
    usual = (
        pl.median("scatter").fill_null(1).clip(FINEST_DB)
    )  # no measure counts much more than the usual one
    return (
        shifts.filter(pl.col("time") == pl.max("time").over(_ALERT), ~pl.col("unit").is_in(["dB", "%"]))
        .join(scatter, on="measure", how="left")
        .select(
            *_ALERT,
            "measure",
            change=_decibels("baseline") / (pl.col("scatter").fill_null(usual) ** 2 + usual**2).sqrt(),
        )
        .filter(pl.col("change").is_finite())
        .collect()
    )


def _decibels(reference: str) -> pl.Expr:
    return (pl.col("value") / pl.col(reference)).log10() * pl.when(unit="kurtosis").then(10).otherwise(20)
