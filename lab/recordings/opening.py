"""Joins what a file says with what the user says. A manifest overrules a file; an option may not."""

import math
from dataclasses import replace
from functools import lru_cache, partial

import numpy as np

from ...common.error_text import listing
from ...common.errors import InputError
from ...common.progress import OnProgress
from ...schemas import limits
from ...schemas.config.fleet_file import Fleet
from .channels import accelerations, choose, find_time, named, possible_signals, time_unit
from .clock import Clock, record_gaps, sample_times
from .devices import split_by_device
from .entry import RANGES, Entry, ListedFile
from .formats.readers import read_series
from .placement import UNPLACED
from .recording import Recording
from .scale import find_scale
from .series import NoVibrationError, Series
from .speed.captures import read_capture
from .speed.sources import find_speed
from .timing import UNIX_FROM_S, Timing, gaps_at_rate, measure

_SAME_RATE = 0.01  # files round their sample interval
_LOG_BELOW_HZ = 40  # slower readings that are not accelerations are a log, and not vibration


class Opener:
    def __init__(self, options: Entry, fleet: Fleet, progress: OnProgress) -> None:
        self._options, self._fleet, self._progress = options, fleet, progress
        # Consecutive rows often take further channels from one file.
        self._read = lru_cache(1)(lambda path: split_by_device(read_series(path, progress)))
        self._measure = lru_cache(8)(partial(measure, progress=progress))
        self._gaps = lru_cache(8)(partial(gaps_at_rate, progress=progress))
        self._captured = lru_cache(1)(read_capture)

    def open(self, listed: ListedFile) -> list[Recording]:
        """A recording for each channel."""
        entry, found = listed.entry.over(self._options), self._read(listed.path)
        engine = entry.engine or listed.name
        if listed.in_folder and _is_log(found):
            raise NoVibrationError("it holds no vibration")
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
        # An engine has one speed, whichever channel shows it, so channels that start together share it.
        firsts = {recording.start_us: recording for recording in reversed(recordings)}
        if entry.crank and len(firsts) > 1:
            raise InputError("its channels start at different times: list each in a row of a manifest")
        capture, engine_type = entry.crank and self._captured(entry.crank), self._fleet.type_of(engine)
        speeds = {
            start_us: find_speed(first, entry, found, capture, engine_type, self._progress)
            for start_us, first in firsts.items()
        }
        notes = capture.notes if capture and not entry.simulated else ()  # the simulator writes seconds
        return [replace(r, speed=speeds[r.start_us], notes=r.notes + notes) for r in recordings]

    def _channel(
        self, listed: ListedFile, entry: Entry, engine: str, channel: str, series: Series
    ) -> Recording:
        if series.unusable or not series.length:
            raise InputError(series.unusable or "it holds no samples")
        timing = self._timing(series, self._read(listed.path), entry.rate_hz or series.rate_hz)
        start_us = timing.start_us(series.start_us) if entry.start_us is None else entry.start_us
        rpm = series.rpm if entry.rpm is None else entry.rpm
        rate_hz = float(self._rate_hz(series, timing, listed.entry))
        scale, note = find_scale(series, entry, overrules=bool(listed.entry.unit))
        return Recording(
            path=listed.path,
            engine=engine,
            channel=channel,
            label=entry.label,
            simulated=bool(entry.simulated) or series.simulated,
            start_us=UNPLACED if start_us is None else start_us,
            series=series,
            clock=Clock(rate_hz, timing.resumptions or record_gaps(series, rate_hz)),
            scale=scale,
            rpm=None if rpm is None else float(rpm),
            load=entry.load,
            window_s=entry.window_s,
            notes=tuple(filter(None, [note, None if entry.rate_hz else timing.note])),
        )

    def _timing(self, series: Series, found: list[Series], known_hz: float | None) -> Timing:
        stated = f"it states {' and '.join(series.possible_rates)}" if series.possible_rates else None
        timing = Timing(None, stated or "it states none and has no time column")
        if times := find_time(series, found):
            clear = (timing for timing in map(self._measure, times) if timing.rate_hz)
            timing = next(clear, None) or self._measure(times[0])
            if known_hz and not timing.rate_hz and (gaps := self._gaps(times[0], known_hz)) is not None:
                timing = replace(timing, resumptions=gaps)
        if series.rate_hz is None:
            return timing
        if timing.rate_hz and not math.isclose(timing.rate_hz, series.rate_hz, rel_tol=_SAME_RATE):
            return Timing(None, f"it states {series.rate_hz:g} Hz but its times show {timing.rate_hz:g} Hz")
        return replace(timing, rate_hz=series.rate_hz, note=None)

    def _rate_hz(self, series: Series, timing: Timing, row: Entry) -> float:
        own, overrule = timing.rate_hz, "overrule the file in a manifest's column 'rate'"
        rate_hz = row.rate_hz or self._options.rate_hz or own
        if rate_hz is None:
            raise InputError(
                f"the rate is unknown, as {timing.unclear}: give --rate, or a manifest's column 'rate'"
            )
        if own and not row.rate_hz and not math.isclose(rate_hz, own, rel_tol=_SAME_RATE + series.rate_error):
            raise InputError(
                f"its own rate is {own:,.10g} Hz, not {rate_hz:g}: leave out --rate, or {overrule}"
            )
        if not RANGES["rate_hz"][0] <= rate_hz <= RANGES["rate_hz"][1]:
            raise InputError(
                f"its rate of {rate_hz:,.10g} Hz is not one for vibration. If it is wrong, {overrule}"
            )
        return rate_hz


def _is_log(found: list[Series]) -> bool:
    return not accelerations(found) and all(_is_slow(series, found) for series in possible_signals(found))


def _is_slow(series: Series, found: list[Series]) -> bool:
    """Whether it is sampled too slowly to be vibration."""
    if series.unusable:
        return False
    time = next(iter(find_time(series, found)), None)
    times_s = next(sample_times(series, time), np.empty(0))
    unit_known = not time or time_unit(time) or times_s[0] > UNIX_FROM_S
    return bool(unit_known and len(times_s) > 1 and np.median(np.diff(times_s)) > 1 / _LOG_BELOW_HZ)
