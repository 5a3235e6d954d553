"""Speed from the vibration of a recording that has no speed signal."""

import logging
from collections.abc import Iterator
from functools import partial

import numpy as np

from ....common.errors import InputError
from ....common.progress import OnProgress
from ....operators.crank.cycle_estimate import estimate_speed
from ....schemas.config.engine import EngineType
from ....schemas.signals import SECOND, Crank
from ..recording import Recording, SpeedSource

_log = logging.getLogger(__name__)
_STRETCH_S = 2
_STRETCH_CYCLES = 12  # of the slowest speed
_SURE_SHARE = 1 / 3


def estimated_speed(
    recording: Recording, rpm_range: tuple[float, float], engine_type: EngineType, progress: OnProgress
) -> SpeedSource:
    """A reading for each stretch in which the cycle is clear. The pipeline bridges those between."""
    path, series, clock, turns = recording.path, recording.series, recording.clock, engine_type.turns
    size = round(max(_STRETCH_S, _STRETCH_CYCLES * 60 * turns / rpm_range[0]) * clock.rate_hz)
    readings, guesses, stretches = [], [], 0
    for index, block in clock.indexed(series, size):
        progress(f"Finding the speed in {path.name}", index / clock.index_of_end(series.length))
        estimate = estimate_speed(block, clock.rate_hz, rpm_range, engine_type)
        stretches += len(block) / min(size, series.length)
        guesses = estimate.candidates[:3] if len(estimate.candidates) > 1 else guesses
        if estimate.rpm:
            readings.append((round((index + len(block) / 2) * SECOND / clock.rate_hz), estimate.rpm))
    share = min(len(readings) / max(int(stretches), 1), 1)
    if share < _SURE_SHARE:
        fits = f"{' and '.join(f'{rpm:,.0f}' for rpm in guesses)} rpm fit about equally" if guesses else None
        raise InputError(
            f"the speed is unsure, as {fits or 'no cycle repeats clearly within that range'}: "
            "give --rpm, or try another --rpm-range or --channel"
        )
    _log.warning(f"{path}: {_summary([rpm for _, rpm in readings], share, rpm_range)}")
    return partial(_cranks, [(0, readings[0][1]), *readings])


def _cranks(readings: list[tuple[int, float]]) -> Iterator[Crank]:
    return (Crank("", t_us, rpm) for t_us, rpm in readings)


def _summary(speeds: list[float], share: float, rpm_range: tuple[float, float]) -> str:
    middle = float(np.median(speeds))
    text = f"speed estimated at {middle:,.0f} rpm"
    if max(speeds) > 1.01 * min(speeds):
        text += f", ranging from {min(speeds):,.0f} to {max(speeds):,.0f}"
    if share < 1:
        text += f". It is unsure for {1 - share:.0%} of the time, which takes the speeds around it"
    if middle / 2 >= rpm_range[0]:
        text += f". An engine whose cylinders are all alike would give the same at {middle / 2:,.0f} rpm"
    return text
