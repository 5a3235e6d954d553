"""Where a cycle and its firing segments lie on the wheel, as weights on tooth times."""

from functools import lru_cache

import msgspec
import numpy as np

from ...schemas.engine import EngineType, Wheel

START_DEG = -30  # a phased cycle starts here, before injection or spark in cylinder 1
PUSH_DEG = 45  # the middle of a cylinder's push on the crank, after its top dead centre
GRIDS = 3  # placings of the segments, tried where top dead centre is unknown
USUAL_SEGMENTS = 4  # where the number of cylinders is unknown


class Layout(msgspec.Struct, frozen=True):
    """A cycle's block of teeth has `before` teeth, then the cycle's own `teeth`, then `after` more."""

    steps: np.ndarray  # wheel positions from each tooth to the next
    repeat: int  # teeth after which the wheel looks the same again
    teeth: int
    anchor: int  # number of the last tooth at or before the cycle's start
    start: float  # how far the start lies toward the next tooth, 0 to 1
    before: int
    after: int
    angles_deg: np.ndarray  # of the block's teeth, after the cycle's nominal top dead centre
    sound: np.ndarray  # which of them are not beside a gap, where a sensor switches up to 2 degrees off
    segments: int
    weights: np.ndarray | None  # see `_weights`; None if the wheel is too coarse


def layout_of(wheel: Wheel, engine_type: EngineType) -> Layout:
    cylinders = engine_type.cylinders or len(engine_type.firing_order)
    return _layout(wheel, engine_type.cycle_deg, cylinders or USUAL_SEGMENTS, engine_type.tdc_deg)


def pace_weights(
    angles_deg: np.ndarray, sound: np.ndarray, at_deg: np.ndarray, span_deg: float
) -> np.ndarray:
    """Rows that turn tooth times into seconds per degree around each angle, by a least-squares line."""
    count = max(round(span_deg / np.median(np.diff(angles_deg))) + 1, 2)
    rows = np.zeros((len(at_deg), len(angles_deg)))
    for row, at in zip(rows, at_deg, strict=True):
        near = np.argsort(np.where(sound, np.abs(angles_deg - at), np.inf).round(6), kind="stable")[:count]
        centred = angles_deg[near] - angles_deg[near].mean()
        row[near] = centred / (centred @ centred)
    return rows


@lru_cache(maxsize=256)
def _layout(wheel: Wheel, cycle_deg: int, segments: int, tdc_deg: float | None) -> Layout:
    present = np.array(wheel.present)
    steps = np.diff(present, append=wheel.teeth)
    repeat = next(n for n in range(1, len(steps) + 1) if np.array_equal(steps, np.roll(steps, n)))
    teeth = len(present) * cycle_deg // 360
    numbers = np.arange(-4 * teeth, 6 * teeth)
    angles = (present[numbers % len(present)] / wheel.teeth + numbers // len(present)) * 360
    angles -= (-START_DEG if tdc_deg is None else tdc_deg) % cycle_deg
    usual = np.median(steps)
    sound = np.maximum(steps[numbers % len(steps)], steps[(numbers - 1) % len(steps)]) <= usual
    anchor = int(np.searchsorted(angles, START_DEG + 1e-6)) - 1
    weights, low, high = None, anchor, anchor + teeth + 1
    if sound[:teeth].sum() >= 3 * segments:
        weights = _weights(angles, sound, cycle_deg, segments)
        used = np.flatnonzero(weights.any(axis=0))
        low, high = min(int(used[0]), low), max(int(used[-1]), high)
        weights = np.ascontiguousarray(weights[:, low : high + 1])
    return Layout(
        steps=steps.astype(np.float64),
        repeat=repeat,
        teeth=teeth,
        anchor=anchor % teeth,
        start=float((START_DEG - angles[anchor]) / (angles[anchor + 1] - angles[anchor])),
        before=anchor - low,
        after=high + 1 - anchor - teeth,
        angles_deg=angles[low : high + 1],
        sound=sound[low : high + 1],
        segments=segments,
        weights=weights,
    )


def _weights(angles: np.ndarray, sound: np.ndarray, cycle_deg: int, segments: int) -> np.ndarray:
    """Two rows for the ripple of pace at the firing order, then for each grid the pace at each boundary.

    A grid has the cycle's segments and one more on either side. The first grid is the true one.
    """
    interval = cycle_deg / segments
    own = np.flatnonzero(sound & (angles >= START_DEG) & (angles <= START_DEG + cycle_deg))
    phase, along = 2 * np.pi * angles[own] / interval, angles[own] / cycle_deg
    ripple = np.zeros((2, len(angles)))
    terms = [np.cos(phase), np.sin(phase), *(along**power for power in range(min(segments + 1, 4)))]
    ripple[:, own] = np.linalg.pinv(np.column_stack(terms))[:2] * 2 * np.pi / interval
    bounds = np.arange(-1, segments + 2) - np.arange(GRIDS)[:, None] / GRIDS
    at_deg = bounds.ravel() * interval + max(PUSH_DEG - interval / 2, 0)
    return np.vstack([ripple, pace_weights(angles, sound, at_deg, min(interval / 2, 90))])
