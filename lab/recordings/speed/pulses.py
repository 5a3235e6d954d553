"""Rising edges of a sampled tachometer, crank or cam channel."""

from collections.abc import Iterator
from functools import partial
from itertools import islice

import numpy as np

from ....common.errors import InputError
from ..clock import Clock
from ..series import BLOCK, Series, regroup
from .messages import Edges

_LEVELS = ((0.35, 0.6), (0.25, 0.45))  # to fall below, and then to rise above, as shares of the swing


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
    # Teeth differ in height where a wheel runs out of true, so lower levels are tried for a tachometer.
    choices = [partial(_crossings, series, clock, *(low + (high - low) * np.array(pair))) for pair in _LEVELS]
    shares = [_regular_share(edges) for edges in choices[: 2 if regular else 1]]
    if max(shares) < (0.7 if regular else 0):
        raise InputError(f"channel {series.name!r} shows no regular pulses: is it the right one?")
    return choices[1] if shares[-1] > shares[0] + 0.01 else choices[0]


def _regular_share(edges: Edges) -> float:
    """Of the first steps between edges, those that are like the step before. With hardly any, it is -1."""
    steps = np.diff(np.concatenate([[], *islice(filter(len, edges()), 20)]))
    return float(np.mean(abs(np.log(steps[1:] / steps[:-1])) < 0.2)) if len(steps) > 1 else -1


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
