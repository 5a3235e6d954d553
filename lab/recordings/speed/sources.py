"""Chooses where a recording's speed comes from."""

import logging
import math
import re
from functools import partial

from ....common.error_text import listing
from ....common.errors import InputError
from ....common.progress import OnProgress
from ....schemas.config.engine import EngineType
from ..channels import find_time, is_speed, named
from ..clock import sample_times
from ..entry import Entry
from ..recording import Recording, SpeedSource
from ..series import Series
from . import messages
from .messages import WheelEdges
from .pulses import pulse_edges

_log = logging.getLogger(__name__)
_OF_THE_ENGINE = re.compile(r"eng|mot|crank|^rpm$")


def find_speed(
    recording: Recording,
    entry: Entry,
    found: list[Series],
    capture: WheelEdges | None,
    engine_type: EngineType,
    progress: OnProgress,
) -> SpeedSource | None:
    """None where one figure on the frames says it all, or nothing is known."""
    pulses = entry.pulses or (engine_type.wheel.teeth if engine_type.wheel else None)
    if capture:
        return partial(messages.from_edges, _within(capture, recording), pulses, entry.rpm)
    if entry.cam and not entry.tacho:
        raise InputError("a cam channel needs the crank wheel's channel too: name it with --tacho")
    if entry.tacho:
        return _tachometer(
            recording, [named(found, name) for name in (entry.tacho, entry.cam) if name], found, pulses
        )
    if entry.rpm is None and (source := _speed_in_file(recording, found)):
        return source
    if recording.rpm is not None:
        return None if entry.load is None else partial(messages.steady, recording.rpm, recording.duration_s)
    if entry.rpm_range:
        from .estimate import estimated_speed  # scipy.signal is slow to import

        return estimated_speed(recording, entry.rpm_range, engine_type, progress)
    return None


def _speed_in_file(recording: Recording, found: list[Series]) -> SpeedSource | None:
    """A logger's other groups may also hold the speeds of fans and turbochargers."""
    speeds = [series for series in found if is_speed(series) and not series.unusable]
    together = [series for series in speeds if series.is_sampled_with(recording.series)]
    named_so = [series for series in speeds if _OF_THE_ENGINE.search(series.bare_name)]
    sources = {
        s.name: source for s in together or named_so or speeds if (source := _column(s, recording, found))
    }
    if len(sources) > 1:
        problem = f"the speed could be any of {listing(sources)}: choose with --tacho"
        if together:
            raise InputError(problem)
        _log.warning(f"{recording.path}: it is read without a speed, as {problem}")
        return None
    if sources and not (together or named_so):
        _log.warning(f"{recording.path}: {listing(sources)} is assumed to be the engine's speed")
    return next(iter(sources.values()), None)


def _column(speed: Series, recording: Recording, found: list[Series]) -> SpeedSource | None:
    """None if it has no reading within the recording."""
    signal = recording.series
    source = partial(messages.from_column, speed, recording.clock)
    if not speed.is_sampled_with(signal):
        times = partial(sample_times, speed, next(iter(find_time(speed, found)), None))
        signal_times = next(sample_times(signal, next(iter(find_time(signal, found)), None)), [math.nan])
        source = partial(messages.from_readings, speed, times, float(signal_times[0]), recording.duration_s)
    return source if next(source(), None) else None


def _within(edges: WheelEdges, recording: Recording) -> WheelEdges:
    if edges.start_s >= recording.duration_s or edges.end_s <= 0:
        raise InputError(
            f"its capture runs from {edges.start_s:g} to {edges.end_s:g} s, outside its own "
            f"{recording.duration_s:g} s: a capture's times count from the recording's first sample"
        )
    return edges._replace(end_s=min(edges.end_s, recording.duration_s))


def _tachometer(
    recording: Recording, pulsed: list[Series], found: list[Series], pulses: float | None
) -> SpeedSource:
    tacho = pulsed[0]
    if is_speed(tacho) and (source := _column(tacho, recording, found)):
        return source
    for series in pulsed:
        if not series.is_sampled_with(recording.series):
            raise InputError(f"{series.name!r} is not sampled together with {recording.series.name!r}")
    if pulses is None:
        raise InputError(
            f"give the pulses of {tacho.name!r} in one turn with --pulses, missing teeth included"
        )
    teeth, *cam = (pulse_edges(series, recording.clock, regular=series is tacho) for series in pulsed)
    edges = WheelEdges(teeth, cam[0] if cam else None, 0, recording.duration_s)
    return partial(messages.from_edges, edges, pulses, None)
