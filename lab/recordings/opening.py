"""Joins what a file says with what the user says. A manifest overrules a file; an option may not."""

import functools
import logging
import math
from dataclasses import replace
from functools import partial

from ...common.error_text import listing
from ...common.errors import InputError
from ...common.progress import OnProgress
from ...schemas import limits
from ...schemas.config.fleet_file import Fleet
from ...schemas.units import MOTION, is_acceleration, metres_per_s2, spelling
from . import speed
from .channels import choose, find_time, is_speed, named
from .edges import Marks, captured_edges, pulse_edges
from .entry import RANGES, Entry
from .formats import read_series
from .manifest import Listed
from .recording import Recording, Speed
from .source import Series
from .timing import Clock, Timing, measure

UNPLACED = -1  # the start of a recording with no time of its own, until it is given one

_log = logging.getLogger(__name__)
_SAME_RATE = 0.01  # files round their sample interval


class Opener:
    def __init__(self, options: Entry, fleet: Fleet, progress: OnProgress) -> None:
        self._options, self._fleet, self._progress = options, fleet, progress
        # Consecutive rows often take further channels from one file.
        self._read = functools.lru_cache(1)(partial(read_series, progress=progress))
        self._measure = functools.lru_cache(8)(partial(measure, progress=progress))
        self._captured = functools.lru_cache(1)(captured_edges)
        self._noted_units: set[str] = set()

    def open(self, listed: Listed) -> list[Recording]:
        """A recording for each channel."""
        entry, found = listed.entry.over(self._options), self._read(listed.path)
        engine = entry.engine or listed.name
        pulsed = [named(found, name) for name in (entry.tacho, entry.cam) if name]
        signals = choose([series for series in found if series not in pulsed], entry.channel or ())
        if max(map(len, [engine, *signals])) > limits.MAX_NAME_LENGTH:
            raise InputError(f"engine and channel names may have {limits.MAX_NAME_LENGTH} characters at most")
        if watched := self._fleet.channels_of(engine):
            signals = {name: series for name, series in signals.items() if name in watched}
            if not signals:
                raise InputError(
                    f"the fleet file watches only {listing(watched)} on {engine!r}: give --channel"
                )
        recordings = [self._channel(listed, entry, engine, *signal) for signal in signals.items()]
        # An engine has one speed, whichever channel shows it.
        source = self._speed(recordings[0], entry, found, pulsed)
        for recording in recordings[1:]:
            if source and recording.start_us != recordings[0].start_us:
                raise InputError("its channels start at different times: list each in a row of a manifest")
        return [replace(recording, speed=source) for recording in recordings]

    def _channel(self, listed: Listed, entry: Entry, engine: str, channel: str, series: Series) -> Recording:
        if not series.length:
            raise InputError(series.unusable or "it holds no samples")
        timing = self._timing(series, self._read(listed.path))
        start_us = timing.start_us(series.start_us) if entry.start_us is None else entry.start_us
        rpm = series.rpm if entry.rpm is None else entry.rpm
        return Recording(
            path=listed.path,
            engine=engine,
            channel=channel,
            label=entry.label,
            simulated=bool(entry.simulated),
            start_us=UNPLACED if start_us is None else start_us,
            series=series,
            clock=Clock(float(self._rate_hz(timing, listed.entry)), timing.resumptions),
            scale=self._scale(listed, series, entry),
            rpm=None if rpm is None else float(rpm),
            load=entry.load,
            window_s=entry.window_s,
        )

    def _timing(self, series: Series, found: list[Series]) -> Timing:
        time = find_time(series, found)
        timing = self._measure(time) if time else Timing(None, "it states none and has no time column")
        if series.rate_hz is None:
            return timing
        if timing.rate_hz and not math.isclose(timing.rate_hz, series.rate_hz, rel_tol=_SAME_RATE):
            return Timing(None, f"it states {series.rate_hz:g} Hz but its times show {timing.rate_hz:g} Hz")
        return replace(timing, rate_hz=series.rate_hz)

    def _rate_hz(self, timing: Timing, row: Entry) -> float:
        own, overrule = timing.rate_hz, "overrule the file in a manifest's column 'rate'"
        rate_hz = row.rate_hz or self._options.rate_hz or own
        if rate_hz is None:
            raise InputError(
                f"the rate is unknown, as {timing.unclear}: give --rate, or a manifest's column 'rate'"
            )
        if own and not row.rate_hz and not math.isclose(rate_hz, own, rel_tol=_SAME_RATE):
            raise InputError(
                f"its own rate is {own:,.10g} Hz, not {rate_hz:g}: leave out --rate, or {overrule}"
            )
        if not RANGES["rate_hz"][0] <= rate_hz <= RANGES["rate_hz"][1]:
            raise InputError(
                f"its rate of {rate_hz:,.10g} Hz is not one for vibration. If it is wrong, {overrule}"
            )
        return rate_hz

    def _scale(self, listed: Listed, series: Series, entry: Entry) -> float:
        own = metres_per_s2(series.unit) if series.unit and is_acceleration(series.unit) else None
        given = metres_per_s2(entry.unit) if entry.unit else None
        if own and given and own != given and not listed.entry.unit:
            raise InputError(
                f"{series.name!r} is in {series.unit}, not {entry.unit}: leave out --unit, "
                "or overrule the file in a manifest's column 'unit'"
            )
        if spelling(series.unit or "") in MOTION and not given:
            raise InputError(
                f"{series.name!r} is in {series.unit}, and only acceleration can be analysed. "
                "If the file is wrong, give the unit with --unit"
            )
        if series.unit and not (own or given or entry.scale or series.unit in self._noted_units):
            self._noted_units.add(series.unit)
            _log.warning(
                f"{listed.path}: {series.name!r} is in {series.unit}, and so are its levels in the results. "
                "To have m/s², give the factor with --scale"
            )
        return (given or own or 1.0) * (entry.scale or 1.0)

    def _speed(
        self, recording: Recording, entry: Entry, found: list[Series], pulsed: list[Series]
    ) -> Speed | None:
        """None where one figure on the frames says it all, or nothing is known."""
        series, clock, engine_type = recording.series, recording.clock, self._fleet.type_of(recording.engine)
        pulses = entry.pulses or (engine_type.wheel.teeth if engine_type.wheel else None)
        if entry.crank:
            return partial(
                speed.from_marks, _within(self._captured(entry.crank), recording), pulses, entry.rpm
            )
        if entry.cam and not entry.tacho:
            raise InputError("a cam channel needs the crank wheel's channel too: name it with --tacho")
        if entry.tacho:
            return _tachometer(recording, pulsed, pulses)
        columns = [other for other in found if is_speed(other) and other.is_sampled_with(series)]
        if columns and entry.rpm is None:
            if len(columns) > 1:
                raise InputError(
                    f"the speed could be any of {listing(c.name for c in columns)}: choose with --tacho"
                )
            return partial(speed.from_column, columns[0], clock)
        if recording.rpm is not None:
            return None if entry.load is None else partial(speed.steady, recording.rpm, recording.duration_s)
        if entry.rpm_range:
            from .estimate import estimated_speed  # scipy.signal is slow to import

            return estimated_speed(recording, entry.rpm_range, engine_type, self._progress)
        return None


def _within(marks: Marks, recording: Recording) -> Marks:
    if marks.start_s >= recording.duration_s or marks.end_s <= 0:
        raise InputError(
            f"its capture runs from {marks.start_s:g} to {marks.end_s:g} s, outside its own "
            f"{recording.duration_s:g} s: a capture's times count from the recording's first sample"
        )
    return marks._replace(end_s=min(marks.end_s, recording.duration_s))


def _tachometer(recording: Recording, pulsed: list[Series], pulses: float | None) -> Speed:
    tacho, clock = pulsed[0], recording.clock
    for series in pulsed:
        if not series.is_sampled_with(recording.series):
            raise InputError(f"{series.name!r} is not sampled together with {recording.series.name!r}")
    if is_speed(tacho):
        return partial(speed.from_column, tacho, clock)
    if pulses is None:
        raise InputError(
            f"give the pulses of {tacho.name!r} in one turn with --pulses, missing teeth included"
        )
    teeth, *cam = (pulse_edges(series, clock, regular=series is tacho) for series in pulsed)
    return partial(
        speed.from_marks, Marks(teeth, cam[0] if cam else None, 0, recording.duration_s), pulses, None
    )
