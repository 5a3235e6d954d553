"""Crank messages from a steady speed, a speed column, or the edges of a wheel."""

import math
from collections.abc import Callable, Iterator
from itertools import repeat
from typing import NamedTuple

import numpy as np

from ....schemas.limits import MAX_RPM
from ....schemas.signals import SECOND, Crank
from ..clock import Clock
from ..series import BLOCK, Blocks, Series, regroup

_TICK_US = 100_000
_STANDING_AFTER_S = 1.0
_WHEEL_FROM = 8  # with fewer pulses in a turn, their times tell nothing beyond the mean speed

Edges = Callable[[], Iterator[np.ndarray]]  # ascending seconds since the first sample, in blocks


class WheelEdges(NamedTuple):
    teeth: Edges
    cam: Edges | None
    start_s: float  # the span in which they were looked for
    end_s: float
    notes: tuple[str, ...] = ()  # what was assumed in reading them


def _ticks(start_s: float, end_s: float) -> range:
    return range(int(max(start_s, 0) * SECOND) // _TICK_US * _TICK_US, math.ceil(end_s * SECOND), _TICK_US)


def steady(rpm: float, duration_s: float) -> Iterator[Crank]:
    return (Crank("", t_us, rpm) for t_us in _ticks(0, duration_s))


def from_column(series: Series, clock: Clock) -> Iterator[Crank]:
    """Loggers leave a slow column empty between its readings."""
    for index, block in clock.indexed(series, max(1, round(_TICK_US * clock.rate_hz / SECOND))):
        if len(known := np.flatnonzero((block >= 0) & (block <= MAX_RPM))):
            t_us = round((index + int(known[0])) * SECOND / clock.rate_hz)
            yield Crank("", t_us, float(block[known[0]]))


def from_readings(series: Series, times: Blocks, first_s: float, duration_s: float) -> Iterator[Crank]:
    """A speed with times of its own, on the clock at which the signal starts at `first_s`."""
    for times_s, speeds in zip(regroup(times(), BLOCK), regroup(series.blocks(), BLOCK), strict=False):
        times_us = np.round((times_s - first_s) * SECOND)
        rows = np.flatnonzero(
            (speeds >= 0) & (speeds <= MAX_RPM) & (times_us >= 0) & (times_us <= duration_s * SECOND)
        )
        for row in rows[np.unique(times_us[rows] // _TICK_US, return_index=True)[1]]:
            yield Crank("", int(times_us[row]), float(speeds[row]))


def from_edges(edges: WheelEdges, pulses: float | None, stated_rpm: float | None) -> Iterator[Crank]:
    """`pulses` counts the positions around the wheel. Without it, the pipeline works the wheel out."""
    ticks, last_s = _ticks(edges.start_s, edges.end_s), None
    cams = _by_tick(edges.cam, ticks) if edges.cam else repeat(None)
    for t_us, teeth_s, cam_s in zip(ticks, _by_tick(edges.teeth, ticks), cams, strict=False):
        t_s, rpm = t_us / SECOND, None
        silent_s = t_s - (edges.start_s if last_s is None else last_s)
        if silent_s > _STANDING_AFTER_S and not len(teeth_s):
            rpm = 0.0
        elif pulses:
            recent = last_s is not None and silent_s <= _STANDING_AFTER_S
            times_s = np.append(last_s or 0.0, teeth_s) if recent else teeth_s
            steps_s = times_s[1:] - times_s[:-1]
            # A few edges with a long silence after them are a glitch, and no speed.
            glitch = (
                not recent and len(steps_s) and t_s + _TICK_US / SECOND - teeth_s[-1] > 10 * steps_s.sum()
            )
            rpm = None if glitch else _mean_rpm(steps_s, pulses)
        elif len(teeth_s):
            rpm = stated_rpm
        last_s = teeth_s[-1] if len(teeth_s) else last_s
        if len(teeth_s) and (pulses is None or pulses >= _WHEEL_FROM):
            yield Crank("", t_us, rpm, None, teeth_s - t_s, None if cam_s is None else cam_s - t_s)
        elif rpm is not None:
            yield Crank("", t_us, rpm)


def _mean_rpm(steps_s: np.ndarray, pulses: float) -> float | None:
    usual_s = np.sort(steps_s)[len(steps_s) // 2] if len(steps_s) else 0  # np.median is slower
    if not usual_s > 0:
        return None
    # A missing tooth makes a step of two positions, and a doubled edge one of none.
    positions = np.rint(steps_s / usual_s).sum() if len(steps_s) > _WHEEL_FROM else len(steps_s)
    rpm = float(60 * positions / pulses / steps_s.sum())
    return rpm if rpm <= MAX_RPM else None


def _by_tick(edges: Edges, ticks: range) -> Iterator[np.ndarray]:
    held, blocks = np.empty(0), edges()
    for t_us in ticks:
        start_s, end_s = t_us / SECOND, (t_us + _TICK_US) / SECOND
        while not (len(held) and held[-1] >= end_s) and (block := next(blocks, None)) is not None:
            held = np.concatenate([held, block])
        first, end = np.searchsorted(held, [start_s, end_s])
        yield held[first:end]
        held = held[end:]
