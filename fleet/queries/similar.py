"""The findings that an alert resembles. It needs no model, so one finding is enough."""

from typing import Any

import polars as pl

from ...schemas.model import is_fault
from ..results import Results, settings
from .alerts import SENSOR_KINDS, alert_history
from .evidence import causes
from .findings import findings

LEAST_LIKENESS = 0.8
LEAST_MEASURES = 5  # in common. Fewer would often agree by chance.

_ALERT = ["engine", "alert"]


def similar_findings(results: Results, alert: dict[str, Any]) -> pl.DataFrame:
    """Faults that users found on engines of the same type, during alerts like this one. The likest is first.

    `alert` is a row of `alert_history`. `likeness` is the cosine between the two alerts' changes in dB: it is
    1 if all measures moved in the same proportions. `part` is a cause that both have, on any cylinder.
    """
    fleet = results.everything
    own = (pl.col("engine") == alert["engine"]) & (pl.col("alert") == alert["id"])
    with fleet.reading():
        explained = _explained_alerts(fleet, alert["engine"]).filter(~own, alert["kind"] not in SENSOR_KINDS)
        wanted = pl.col("alert").is_in([alert["id"], *explained["alert"]])
        changes = _changes(
            fleet.scan("shifts").filter(wanted) if len(explained) else fleet.scan("shifts").clear()
        )
    ours, theirs = pl.col("change_right"), pl.col("change")
    likeness = (
        changes.join(changes.filter(own), on="measure")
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


def _explained_alerts(fleet: Results, engine: str) -> pl.DataFrame:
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
    alerts = alert_history(fleet).filter(~pl.col("kind").is_in(SENSOR_KINDS))
    return faults.join(alerts.select("engine", "since", "cleared", alert="id"), on="engine").filter(
        pl.col("since") < pl.col("end"), (pl.col("cleared") > pl.col("start")).fill_null(True)
    )


def _changes(shifts: pl.LazyFrame) -> pl.DataFrame:
    """How far each level last stood from its baseline under each alert, in dB.

    Measures in dB or % are left out. They have a size but no direction, so they rise with any fault.
    """
    unit, ratio = pl.col("unit"), pl.col("value") / pl.col("baseline")
    return (
        shifts.filter(pl.col("time") == pl.max("time").over(_ALERT), ~unit.is_in(["dB", "%"]))
        .select(*_ALERT, "measure", change=ratio.log10() * pl.when(unit == "kurtosis").then(10).otherwise(20))
        .filter(pl.col("change").is_finite())
        .collect()
    )
