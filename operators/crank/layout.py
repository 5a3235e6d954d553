"""Where a working cycle lies on the wheel."""

from dataclasses import dataclass
from functools import lru_cache

import numpy as np

from ...schemas.config.engine import EngineType, Wheel

START_DEG = -30  # a phased cycle starts here, before injection or spark in cylinder 1
PUSH_DEG = 45  # the middle of a cylinder's push on the crank, after its top dead centre
USUAL_SEGMENTS = 4  # where the number of cylinders is unknown


@dataclass(frozen=True, eq=False, slots=True)
class Layout:
    """A cycle's block of teeth has `before` teeth, then the cycle's own `teeth`, then `after` more.

    The block reaches about two firings past either end of the cycle, as a fit is poor near its edges.
    """

    steps: np.ndarray  # wheel positions from each tooth to the next
    repeat: int  # teeth after which the wheel looks the same again
    teeth: int
    anchor: int  # number of the last tooth at or before the cycle's start
    start: float  # how far the start lies toward the next tooth, 0 to 1
    before: int
    after: int
    angles_deg: np.ndarray  # of the block's teeth; the cycle starts at START_DEG
    sound: np.ndarray  # which of them are not beside a gap, where a sensor switches up to 2 degrees off
    cycle_deg: int
    segments: int  # firing intervals in a cycle


def layout_of(wheel: Wheel, engine_type: EngineType) -> Layout:
    cylinders = engine_type.cylinders or len(engine_type.firing_order)
    return _layout(wheel, engine_type.cycle_deg, cylinders or USUAL_SEGMENTS, engine_type.tdc_deg)


@lru_cache(maxsize=256)
def _layout(wheel: Wheel, cycle_deg: int, segments: int, tdc_deg: float | None) -> Layout:
    present = np.array(wheel.present)
    steps = np.diff(present, append=wheel.teeth)
    teeth = len(present) * cycle_deg // 360
    numbers = np.arange(-4 * teeth, 6 * teeth)
    angles = (present[numbers % len(present)] / wheel.teeth + numbers // len(present)) * 360
    angles -= (-START_DEG if tdc_deg is None else tdc_deg) % cycle_deg
    sound = np.maximum(steps[numbers % len(steps)], steps[(numbers - 1) % len(steps)]) <= np.median(steps)
    interval = cycle_deg / segments
    wanted = np.array(
        [min(PUSH_DEG - 3 * interval, 2 * START_DEG), START_DEG, PUSH_DEG + cycle_deg + 1.5 * interval]
    )
    low, anchor, high = (np.searchsorted(angles, wanted + 1e-6) - 1).tolist()
    low, high = min(low, anchor), max(high, anchor + teeth + 1)
    return Layout(
        steps=steps.astype(np.float64),
        repeat=next(n for n in range(1, len(steps) + 1) if np.array_equal(steps, np.roll(steps, n))),
        teeth=teeth,
        anchor=anchor % teeth,
        start=float((START_DEG - angles[anchor]) / (angles[anchor + 1] - angles[anchor])),
        before=anchor - low,
        after=high + 1 - anchor - teeth,
        angles_deg=angles[low : high + 1],
        sound=sound[low : high + 1],
        cycle_deg=cycle_deg,
        segments=segments,
    )
