"""Crank messages from a speed column, a tachometer channel or an edge capture."""

import math
from collections.abc import Callable, Iterator
from functools import partial
from itertools import count, islice, repeat
from pathlib import Path

import numpy as np

from ...schemas.errors import InputError
from ...schemas.signals import SECOND, Crank
from ...schemas.wording import listing
from .formats import read_series, reading
from .source import BLOCK, Series, regroup
from .timing import Clock, seconds_in

Edges = Callable[[], Iterator[np.ndarray]]  # ascending seconds since the first sample, in blocks

_TICK_US = 100_000
_TICK_S = _TICK_US / SECOND
_STANDING_AFTER_S = 1.0
_WHEEL_FROM = 8  # with fewer pulses in a turn, their times tell nothing beyond the mean speed


def _ticks(duration_s: float) -> range:
    return range(0, math.ceil(duration_s * SECOND), _TICK_US)


def steady(rpm: float, duration_s: float) -> Iterator[Crank]:
    return (Crank("", t_us, rpm) for t_us in _ticks(duration_s))


def from_column(series: Series, clock: Clock) -> Iterator[Crank]:
    """Loggers leave a slow column empty between its readings."""
    for index, block in clock.indexed(series, max(1, round(_TICK_S * clock.rate_hz))):
        if len(known := np.flatnonzero(np.isfinite(block))):
            t_us = round((index + int(known[0])) * SECOND / clock.rate_hz)
            yield Crank("", t_us, float(block[known[0]]))


def from_edges(teeth: Edges, cam: Edges | None, pulses: float | None, duration_s: float) -> Iterator[Crank]:
    """`pulses` counts the positions around the wheel, so a missing tooth is one too."""
    last_s = None
    marks = _by_tick(cam()) if cam else repeat(None)
    for t_us, teeth_s, cam_s in zip(_ticks(duration_s), _by_tick(teeth()), marks, strict=False):
        t_s, rpm = t_us / SECOND, None
        if last_s is not None and t_s - last_s > _STANDING_AFTER_S:
            last_s = None
        if not len(teeth_s) and last_s is None and t_s >= _STANDING_AFTER_S:
            rpm = 0.0
        elif pulses and len(steps := np.diff(teeth_s if last_s is None else np.r_[last_s, teeth_s])):
            positions = np.round(steps / np.median(steps)).sum() if len(steps) > _WHEEL_FROM else len(steps)
            rpm = float(60 * positions / pulses / steps.sum())
        last_s = teeth_s[-1] if len(teeth_s) else last_s
        if pulses is None or pulses >= _WHEEL_FROM:
            yield Crank("", t_us, rpm, None, teeth_s - t_s, None if cam_s is None else cam_s - t_s)
        elif rpm is not None:
            yield Crank("", t_us, rpm)


def _by_tick(blocks: Iterator[np.ndarray]) -> Iterator[np.ndarray]:
    """The edges of each tick in turn, and empty arrays once they have run out."""
    held = np.empty(0)
    for tick in count():
        start_s, end_s = tick * _TICK_US / SECOND, (tick + 1) * _TICK_US / SECOND
        while not (len(held) and held[-1] >= end_s) and (block := next(blocks, None)) is not None:
            held = np.concatenate([held, block])
        first, end = np.searchsorted(held, [start_s, end_s])
        yield held[first:end]
        held = held[end:]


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


def captured_edges(path: Path) -> tuple[Edges, Edges | None]:
    """The rising edges of crank and cam in a logic analyser's export: a time, then a level for each input."""
    with reading(path):
        time, *inputs = read_series(path)
        rises = {series.name: sum(map(len, _rises(time, series))) for series in inputs}
        active = sorted((s for s in inputs if rises[s.name] > 1), key=lambda series: -rises[series.name])
        named = {role: s for role in ("crank", "cam") for s in inputs if s.bare_name == role}
        others = [series for series in active if series not in named.values()]
        crank = named.get("crank") or (others.pop(0) if others else None)
        if crank not in active or crank is None:
            raise InputError("it shows no crank edges: a capture has a time column, then levels of 0 and 1")
        if "cam" not in named and len(others) > 1:
            raise InputError(
                f"the cam could be any of {listing(s.name for s in others)}: name its column 'cam'"
            )
        cam = named.get("cam") or next(iter(others), None)
    return partial(_rises, time, crank), partial(_rises, time, cam) if cam in active and cam else None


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
