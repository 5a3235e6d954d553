"""What stands behind one engine's alerts: the measures that moved, raw waveforms and the cylinders."""

from datetime import timedelta
from typing import Any, NamedTuple

import numpy as np
import polars as pl

from ..results import Results, remembered
from ..times import EPOCH
from .summaries import span

Record = dict[str, Any]
_CYLINDERS_OVER = timedelta(minutes=1)
_DAY = timedelta(days=1)


class Evidence(NamedTuple):
    alert: Record | None
    shifts: list[Record]
    waveform: Record | None
    baseline: Record | None


def _distance() -> pl.Expr:
    """How far a measure moved, roughly in dB, to put those of different units in order."""
    value, baseline, unit = pl.col("value"), pl.col("baseline"), pl.col("unit")
    decibels = (value / baseline).log10() * pl.when(unit == "kurtosis").then(10).otherwise(20)
    scaled = pl.when(unit == "dB").then(value - baseline).when(unit == "%").then((value - baseline) / 5)
    return scaled.otherwise(decibels).abs()


def _latest(waveforms: pl.LazyFrame) -> Record | None:
    # Choosing first spares reading the samples of all the others.
    start = waveforms.select(pl.max("start")).collect().item()
    if start is None:
        return None
    row = waveforms.filter(start=start).sort("channel").collect().row(0, named=True)
    return row | {"samples": np.array(row["samples"], np.float32)}


def evidence(engine: Results, alert: Record | None) -> Evidence:
    """What was saved with an alert. Where that has no waveform, the latest sample of the signal."""
    with engine.reading():
        shifts, waveform, whole = [], None, span(engine)
        if alert:
            moved = engine.history("shifts", alert["raised"]).filter(alert=alert["id"])
            shifts = moved.filter(pl.col("time") == pl.max("time")).sort(-_distance()).collect().to_dicts()
            waveform = _latest(engine.history("waveforms", alert["since"] - _DAY).filter(alert=alert["id"]))
        if waveform is None and whole:
            waveform = _latest(engine.history("waveforms", whole.end - _DAY).filter(role="sample"))
        if waveform is None:
            return Evidence(alert, shifts, None, None)
        start = alert["baseline"] if alert and waveform["alert"] else None
        like_speed = ((pl.col("rpm") / waveform["rpm"] - 1).abs() < 0.05).fill_null(True)
        baselines = engine.history("waveforms", start).filter(role="baseline", channel=waveform["channel"])
        baseline = _latest(baselines.filter(pl.col("start") == start if start else like_speed))
        return Evidence(alert, shifts, waveform, baseline)


@remembered
def cylinders(engine: Results) -> pl.DataFrame:
    """Each cylinder's mean contribution and misfires in one engine's last minute of running.

    With no cam mark, cylinders have no names and there is one row, whose `cylinder` is null.
    """
    whole = span(engine)
    cycles = engine.history("cycles", whole.end - _CYLINDERS_OVER if whole else engine.since)
    latest = cycles.select(pl.max("start")).collect().item() or EPOCH
    cycles = cycles.filter(pl.col("start") > latest - _CYLINDERS_OVER).collect()
    phased = cycles.filter("phased", pl.col("contributions").is_not_null())
    if phased.is_empty():
        total = cycles.select(cylinder=None, contribution=None, misfires=pl.sum("misfire"), cycles=pl.len())
        return total.filter(pl.col("cycles") > 0)
    return (
        phased.with_columns(number=pl.int_ranges(1, pl.col("contributions").list.len() + 1))
        .explode("number", "contributions")
        .group_by("number")
        .agg(
            contribution=pl.mean("contributions"),
            misfires=(pl.col("cylinder") == pl.col("number")).sum(),
            cycles=pl.len(),
        )
        .rename({"number": "cylinder"})
        .sort("cylinder")
    )
