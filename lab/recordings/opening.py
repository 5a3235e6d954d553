"""Joins what a file says with what the user says about it."""

import logging
import math
from collections.abc import Callable
from functools import partial

from ...schemas.errors import InputError
from ...schemas.fleet_file import Fleet
from ...schemas.units import is_acceleration, metres_per_s2
from . import speed
from .channels import choose, find_time, is_speed, named
from .entry import RANGES, Entry
from .manifest import Listed
from .recording import Recording, Speed
from .source import Series
from .timing import Clock, Timing

UNPLACED = -1  # the start of a recording with no time of its own, until it is given one

_log = logging.getLogger(__name__)
_SAME_RATE = 0.01  # files round their sample interval


def open_listed(
    listed: Listed, found: list[Series], options: Entry, fleet: Fleet, measure: Callable[[Series], Timing]
) -> list[Recording]:
    """A recording for each channel. A manifest overrules a file; an option may not contradict one."""
    entry = listed.entry.over(options)
    engine = entry.engine or listed.name
    pulsed = [named(found, name) for name in (entry.tacho, entry.cam) if name]
    signals = choose([series for series in found if series not in pulsed], entry.channel or ())
    recordings = []
    for channel, series in signals.items():
        if not series.length:
            raise InputError(series.unusable or "it holds no samples")
        timing = _timing(series, found, measure)
        clock = Clock(float(_rate_hz(timing, listed.entry, options)), timing.resumptions)
        start_us = timing.start_us(series.start_us) if entry.start_us is None else entry.start_us
        duration_s = clock.index_of_end(series.length) / clock.rate_hz
        wheel = fleet.type_of(engine).wheel
        pulses = entry.pulses or (wheel.teeth if wheel else None)
        rpm = series.rpm if entry.rpm is None else entry.rpm
        if entry.crank:
            source = partial(speed.from_edges, *speed.captured_edges(entry.crank), pulses, duration_s)
        elif entry.tacho:
            source = _tachometer(pulsed, series, clock, pulses, duration_s)
        elif entry.rpm is None and (column := _speed_column(series, found)):
            source = partial(speed.from_column, column, clock)
        else:
            source = None if rpm is None or entry.load is None else partial(speed.steady, rpm, duration_s)
        recording = Recording(
            listed.path,
            engine,
            channel,
            entry.label,
            bool(entry.simulated),
            UNPLACED if start_us is None else start_us,
            series,
            clock,
            _scale(listed, series, entry),
            None if rpm is None else float(rpm),
            source,
            entry.load,
            entry.window_s,
        )
        recordings.append(recording)
    return recordings


def _timing(series: Series, found: list[Series], measure: Callable[[Series], Timing]) -> Timing:
    time = find_time(series, found)
    timing = measure(time) if time else Timing(None, "it states no sample rate and has no time column")
    if series.rate_hz is None:
        return timing
    if timing.rate_hz and not math.isclose(timing.rate_hz, series.rate_hz, rel_tol=_SAME_RATE):
        return Timing(None, f"it states {series.rate_hz:g} Hz but its times show {timing.rate_hz:g} Hz")
    return Timing(series.rate_hz, "", timing.first_s, timing.resumptions)


def _rate_hz(timing: Timing, row: Entry, options: Entry) -> float:
    rate_hz = row.rate_hz or options.rate_hz or timing.rate_hz
    if rate_hz is None:
        raise InputError(
            f"the rate is unknown, as {timing.unclear}: give --rate, or a manifest's column 'rate'"
        )
    if timing.rate_hz and not row.rate_hz and not math.isclose(rate_hz, timing.rate_hz, rel_tol=_SAME_RATE):
        raise InputError(
            f"its own rate is {timing.rate_hz:,.10g} Hz, not {rate_hz:g}: leave out --rate, "
            "or overrule the file in a manifest's column 'rate'"
        )
    if not RANGES["rate_hz"][0] <= rate_hz <= RANGES["rate_hz"][1]:
        raise InputError(
            f"its rate of {rate_hz:,.10g} Hz is not that of a vibration signal. "
            "If the file is wrong, overrule it in a manifest's column 'rate'"
        )
    return rate_hz


def _scale(listed: Listed, series: Series, entry: Entry) -> float:
    own = metres_per_s2(series.unit) if series.unit and is_acceleration(series.unit) else None
    given = metres_per_s2(entry.unit) if entry.unit else None
    if own and given and own != given and not listed.entry.unit:
        raise InputError(
            f"{series.name!r} is in {series.unit}, not {entry.unit}: leave out --unit, "
            "or overrule the file in a manifest's column 'unit'"
        )
    if series.unit and not (own or given or entry.scale):
        _log.warning(
            f"{listed.path}: {series.name!r} is in {series.unit}, and so are its levels in the results. "
            "To have m/s², give the sensor's sensitivity with --scale"
        )
    return (given or own or 1.0) * (entry.scale or 1.0)


def _tachometer(
    pulsed: list[Series], signal: Series, clock: Clock, pulses: float | None, duration_s: float
) -> Speed:
    for series in pulsed:
        if not series.is_sampled_with(signal):
            raise InputError(f"{series.name!r} is not sampled together with {signal.name!r}")
    if is_speed(pulsed[0]):
        return partial(speed.from_column, pulsed[0], clock)
    if pulses is None:
        raise InputError(
            f"give the pulses of {pulsed[0].name!r} in one turn with --pulses, missing teeth included"
        )
    teeth, *cam = (speed.pulse_edges(series, clock, regular=series is pulsed[0]) for series in pulsed)
    return partial(speed.from_edges, teeth, cam[0] if cam else None, pulses, duration_s)


def _speed_column(signal: Series, found: list[Series]) -> Series | None:
    columns = [series for series in found if is_speed(series) and series.is_sampled_with(signal)]
    if len(columns) > 1:
        raise InputError(f"both {columns[0].name!r} and {columns[1].name!r} are speeds: choose with --tacho")
    return columns[0] if columns else None
