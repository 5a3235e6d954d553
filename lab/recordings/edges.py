"""Rising edges of crank and cam, from a sampled channel or from a logic analyser's capture."""

import math
from collections.abc import Callable, Iterator
from functools import partial
from itertools import islice
from pathlib import Path
from typing import NamedTuple

import numpy as np

from ...common.error_text import listing
from ...common.errors import InputError
from .formats import read_series, reading
from .source import BLOCK, Series, regroup
from .timing import Clock, seconds_in

Edges = Callable[[], Iterator[np.ndarray]]  # ascending seconds since the first sample, in blocks


class Marks(NamedTuple):
    teeth: Edges
    cam: Edges | None
    start_s: float  # the span in which they were looked for
    end_s: float


def pulse_edges(series: Series, clock: Clock, *, regular: bool) -> Edges:
    """The rising edges of a sampled channel. Those of a tachometer must be `regular`."""
    extremes = [
        (np.fmin.reduce(block), np.fmax.reduce(block))
        for block in regroup(series.blocks(), round(clock.rate_hz / 2))
    ]
    lows, highs = np.nan_to_num(np.array(extremes, np.float64)).T
    # The levels come from the stretches in which it pulses, and not from a rare spike.
    swing = np.sort(highs - lows)[-min(3, (len(lows) + 1) // 2)] or np.max(highs - lows)
    pulsing = highs - lows >= swing / 4
    low, high = np.median(lows[pulsing]), np.median(highs[pulsing])
    edges = partial(_crossings, series, clock, 0.65 * low + 0.35 * high, 0.4 * low + 0.6 * high)
    steps = np.diff(np.concatenate([[], *islice(filter(len, edges()), 20)]))
    if len(steps) < 2 or (regular and np.mean(abs(np.log(steps[1:] / steps[:-1])) < 0.2) < 0.7):
        raise InputError(f"channel {series.name!r} shows no regular pulses: is it the right one?")
    return edges


def _crossings(series: Series, clock: Clock, low: float, high: float) -> Iterator[np.ndarray]:
    """Where the level passes `high` having been below `low`, so that noise doubles no edge."""
    was_high, before, expected = True, high, 0
    for index, block in clock.indexed(series, BLOCK):
        was_high = was_high or index != expected
        decided = np.flatnonzero((block < low) | (block > high))
        states = np.r_[was_high, block[decided] > high]
        rises = decided[states[1:] & ~states[:-1]]
        levels = np.r_[before, block].astype(np.float64)
        past = (levels[rises + 1] - high) / (levels[rises + 1] - levels[rises])
        yield (index + rises - np.nan_to_num(past)) / clock.rate_hz
        was_high, before, expected = states[-1], block[-1], index + len(block)


def captured_edges(path: Path) -> Marks:
    """The rising edges of crank and cam in a logic analyser's export: a time, then a level for each input."""
    with reading(path):
        time, *inputs = (series for series in read_series(path) if not series.unusable)
        rises = {series.name: sum(map(len, _rises(time, series))) for series in inputs}
        active = sorted((s for s in inputs if rises[s.name] > 1), key=lambda series: -rises[series.name])
        named = {role: s for role in ("crank", "cam") for s in inputs if s.bare_name == role}
        others = [series for series in active if series not in named.values()]
        crank = named.get("crank") or (others.pop(0) if others else None)
        if crank is None or crank not in active:
            raise InputError("it shows no crank edges: a capture has a time column, then levels of 0 and 1")
        if "cam" not in named and len(others) > 1:
            raise InputError(
                f"the cam could be any of {listing(s.name for s in others)}: name its column 'cam'"
            )
        cam = named.get("cam") or next(iter(others), None)
        spans = [(block[0], block[-1]) for block in time.blocks() if len(block)]
    marks, unit_s = partial(_rises, time, cam) if cam and cam in active else None, seconds_in(time, 0)
    return Marks(partial(_rises, time, crank), marks, spans[0][0] * unit_s, spans[-1][1] * unit_s)


def _rises(time: Series, levels: Series) -> Iterator[np.ndarray]:
    level, last = 1, -math.inf
    for times, block in zip(regroup(time.blocks(), BLOCK), regroup(levels.blocks(), BLOCK), strict=True):
        if not np.isin(block, (0, 1)).all():
            raise InputError(f"column {levels.name!r} of a capture must hold only the levels 0 and 1")
        if not (np.diff(times, prepend=last) >= 0).all():
            raise InputError(
                f"the first column of a capture must hold ascending times, and {time.name!r} doesn't"
            )
        yield times[np.diff(block.astype(np.int8), prepend=level) > 0] * seconds_in(time, 0)
        level, last = block[-1], times[-1]
