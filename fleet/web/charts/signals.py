"""Charts of a saved record, with its baseline behind it."""

from collections.abc import Callable
from datetime import datetime
from functools import lru_cache
from pathlib import Path
from typing import Any

import numpy as np
import polars as pl

from ...queries.records import Record, catalogue, read
from ...results import Results
from ..formats import words
from . import spectra
from .chart import Axis, Chart, Line, Mark, Waterfall, axis_around

_MODES = 5
_RANGE_DB = 80
_WATERFALL_ROWS, _WATERFALL_COLUMNS = 48, 384


def _lines(record: Record, baseline: Record | None, points: Callable[[Record], spectra.Points]) -> list[Line]:
    behind = [Line("baseline", *points(baseline), "reference")] if baseline else []
    return [Line("this record", *points(record)), *behind]


def _chart(title: str, group: str, x: Axis, lines: list[Line], marks: list[Mark] | None = None) -> Chart:
    return Chart(title, group, x, axis_around(*(line.ys for line in lines), zero=True), lines, marks or ())


def _over_ms(record: Record, samples: spectra.Array) -> spectra.Points:
    return np.arange(len(samples)) / record.rate_hz * 1000, samples


def waveform_chart(record: Record) -> Chart:
    ms, samples = _over_ms(record, record.samples)
    return _chart("Waveform, m/s²", "waveform", Axis(0, ms[-1], "ms"), [Line("this record", ms, samples)])


def spectrum_charts(record: Record, baseline: Record | None, cylinders: int) -> list[Chart]:
    def in_decibels(each: Record) -> spectra.Points:
        hz, powers = spectra.density(each)
        return hz, spectra.decibels(powers)

    lines, turns = _lines(record, baseline, in_decibels), spectra.turns(record)
    low, high, _ = axis_around(*(line.ys for line in lines))
    x, y = Axis(0, record.rate_hz / 2, "Hz"), Axis(max(low, high - _RANGE_DB), high)
    charts = [Chart("Spectrum, dB re 1 (m/s²)²/Hz", "spectrum", x, y, lines)]
    named = {1.0: "1×"} | ({cylinders / turns: "firing"} if cylinders else {}) if turns else {}
    if turns:
        lines = _lines(record, baseline if baseline and spectra.turns(baseline) else None, spectra.orders)
        x, marks = Axis(0, spectra.HIGHEST_ORDER, "× crank speed"), [Mark(*each) for each in named.items()]
        charts.append(_chart("Orders, mm/s RMS", "orders", x, lines, marks))
    title = f"Envelope spectrum of the signal above {spectra.impact_band_hz(record):,.0f} Hz, m/s² RMS"
    x = Axis(0, min(spectra.ENVELOPE_BELOW_HZ, record.rate_hz / 2), "Hz")
    marks = [Mark(order * (record.rpm or 0) / 60, name) for order, name in named.items()]
    return [*charts, _chart(title, "envelope", x, _lines(record, baseline, spectra.envelope_spectrum), marks)]


def as_drawn(record: Record, angle_deg: float) -> float:
    """An angle after firing, within the cylinder charts' range, which starts a quarter cycle before it."""
    cycle_deg = 360 * spectra.turns(record)
    return (angle_deg + cycle_deg / 4) % cycle_deg - cycle_deg / 4 if cycle_deg else angle_deg


def angle_charts(
    record: Record, baseline: Record | None, firing_deg: dict[str, float], events: list[dict[str, Any]]
) -> list[Chart]:
    """The whole cycle, and then the same for each cylinder, counted from its firing top dead centre."""
    cycle_deg = 360 * spectra.turns(record)
    if not cycle_deg:
        return []
    title = f"Envelope above {spectra.impact_band_hz(record):,.0f} Hz, m/s²"
    phased = record.cut == "angle"
    alike = (
        phased and baseline and baseline.cut == "angle" and spectra.turns(baseline) == spectra.turns(record)
    )
    lines = _lines(record, baseline if alike else None, spectra.angle_envelope)
    if not phased:
        return [_chart(title, "cycle", Axis(0, cycle_deg, "° after the record's start"), lines)]
    x, before = Axis(0, cycle_deg, "° after the cycle's start"), cycle_deg / 4
    charts = [_chart(title, "cycle", x, lines, [Mark(at, name) for name, at in firing_deg.items()])]
    for name, at in firing_deg.items():
        shift = round(2 * (before - at))
        own = [line._replace(xs=np.asarray(line.xs) - before, ys=np.roll(line.ys, shift)) for line in lines]
        marks = [Mark(event["angle"], words(event["event"])) for event in events if event["cylinder"] == name]
        charts.append(
            _chart(
                f"Cylinder {name}", "cylinder", Axis(-before, 3 * before, "° after firing TDC"), own, marks
            )
        )
    return charts


def mode_charts(record: Record, baseline: Record | None) -> list[Chart]:
    """The modes of the first window. Those of the baseline start from the same centres."""
    from ....operators import vmd  # loads numba, which a report of the whole fleet can do without

    if not record.windows[0].any():
        return []
    result = vmd(record.windows[0], record.rate_hz, modes=_MODES)
    lines = [[Line("this record", *_over_ms(record, mode))] for mode in result.modes]
    if baseline and baseline.windows[0].any() and result.centers[-1] < baseline.rate_hz / 2:
        modes = vmd(baseline.windows[0], baseline.rate_hz, centers=result.centers).modes
        for own, mode in zip(lines, modes, strict=True):
            own.append(Line("baseline", *_over_ms(baseline, mode), "reference"))
    x = Axis(0, len(record.windows[0]) / record.rate_hz * 1000, "ms")
    return [
        _chart(f"{hz:,.0f} Hz, {mode.std():.3g} m/s² RMS", "modes", x, own)
        for hz, mode, own in zip(result.centers, result.modes, lines, strict=True)
    ]


def load_decomposition() -> None:
    mode_charts(Record("", datetime.min, "", 1000.0, None, None, "fixed", [np.sin(np.arange(64.0))]), None)


@lru_cache(maxsize=4096)
def _waterfall_row(
    folder: Path, engine: str, entry: tuple[tuple[str, Any], ...], highest: float, in_orders: bool
) -> spectra.Array | None:
    record = read(Results(folder, engine=engine), dict(entry))
    if record is None or (in_orders and not spectra.turns(record)):
        return None
    xs, ys = spectra.orders(record) if in_orders else spectra.density(record)
    edges = np.linspace(0, highest, _WATERFALL_COLUMNS + 1) + highest / _WATERFALL_COLUMNS / 2
    return spectra.decibels(spectra.in_bands((xs, ys**2 if in_orders else ys), edges)) if len(xs) else None


def waterfall_chart(engine: Results, record: Record, in_orders: bool) -> Chart | None:
    """The spectra of a channel's records, spread over the period. Without records, single cycles serve."""
    saved = catalogue(engine).filter(channel=record.channel)
    records = saved.filter(table="records")
    saved = records if records.height > 1 else saved.filter(pl.col("table") == "waveforms")
    chosen = saved[
        np.unique(np.linspace(0, saved.height - 1, min(saved.height, _WATERFALL_ROWS)).astype(int))
    ]
    highest = spectra.HIGHEST_ORDER if in_orders else float(f"{record.rate_hz / 2:.3g}")
    rows = {
        entry["start"]: row
        for entry in chosen.to_dicts()
        if (row := _waterfall_row(engine.folder, engine.engine, (*entry.items(),), highest, in_orders))
        is not None
    }
    if len(rows) < 2:
        return None
    levels = np.array(list(rows.values()))
    xs, (low, high) = np.linspace(0, highest, _WATERFALL_COLUMNS + 1)[1:], np.nanpercentile(levels, [5, 100])
    title = "Waterfall, dB re 1 mm/s" if in_orders else "Waterfall, dB re 1 (m/s²)²/Hz"
    x = Axis(0, highest, "× crank speed" if in_orders else "Hz")
    y, group = Axis(float(max(low, high - 60)), float(high) + 0.1), "orders" if in_orders else "spectrum"
    return Chart(title, group, x, y, [], waterfall=Waterfall(xs, levels, list(rows)))
