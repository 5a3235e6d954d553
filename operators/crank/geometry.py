"""Where a working cycle lies on the wheel."""

from dataclasses import dataclass
from functools import lru_cache
from typing import Literal

import numpy as np

from ...schemas.config.engine import EngineType, Wheel

START_DEG = -30  # a phased cycle starts here, before injection or spark in cylinder 1
PUSH_DEG = 45  # the middle of a cylinder's push on the crank, after its top dead centre
DEFAULT_SEGMENTS = 4  # where the number of cylinders is unknown
SINGLE_BLOCK_DEG = (-620, 920)  # a four-stroke single is judged on the two turns around a firing at any angle
UNEVEN_BLOCK_DEG = (-900, 1560)  # and a V-twin on a cycle to either side, with 150° to spare
CACHED = 4096  # of what is worked out for each engine type. Each engine may have a type of its own.


@dataclass(frozen=True, eq=False, slots=True)
class CycleGeometry:
    """A cycle's block of teeth has `before` teeth, then the cycle's own `teeth`, then `after` more.

    The block reaches about two firings past either end of the cycle, as a fit is poor near its edges.
    """

    wheel: Wheel
    has_tdc: bool  # the place of cylinder 1's top dead centre is known
    steps: np.ndarray  # wheel positions from each tooth to the next
    repeat: int  # teeth after which the wheel looks the same again
    teeth: int
    anchor: int  # number of the last tooth at or before the cycle's start
    start: float  # how far the start lies toward the next tooth, 0 to 1
    before: int
    after: int
    angles_deg: np.ndarray  # of the block's teeth; the cycle starts at START_DEG
    reliable: np.ndarray  # which of them are not beside a gap, where a sensor switches up to 7 degrees off
    cycle_deg: int
    segments: int  # firing intervals in a cycle
    firing_deg: np.ndarray  # top dead centres in firing order, from cylinder 1's
    pattern_deg: float  # after which the firing intervals repeat: one interval, where firing is even
    places: np.ndarray  # how many firings after cylinder 1 each cylinder comes, if the order is known


def geometry_of(wheel: Wheel, kind: EngineType) -> CycleGeometry:
    return _geometry(
        wheel, kind.strokes, kind.cylinders, kind.firing_order, kind.firing_angles_deg, kind.tdc_deg
    )


@lru_cache(maxsize=CACHED)
def _geometry(
    wheel: Wheel,
    strokes: Literal[2, 4],
    cylinders: int | None,
    order: tuple[int | str, ...],
    firing_angles_deg: tuple[float, ...],
    tdc_deg: float | None,
) -> CycleGeometry:
    kind = EngineType(strokes, cylinders, order, firing_angles_deg=firing_angles_deg)
    cycle_deg, firing_deg, segments = kind.cycle_deg, kind.firing_deg, kind.cylinder_count or DEFAULT_SEGMENTS
    present = np.array(wheel.present)
    steps = np.diff(present, append=wheel.teeth)
    teeth = len(present) * cycle_deg // 360
    numbers = np.arange(-4 * teeth, 6 * teeth)
    angles = (present[numbers % len(present)] / wheel.teeth + numbers // len(present)) * 360
    reliable = np.maximum(steps[numbers % len(steps)], steps[(numbers - 1) % len(steps)]) <= np.median(steps)
    has_tdc = tdc_deg is not None
    if tdc_deg is None:  # cycles then start at the first reliable tooth
        tdc_deg = float(angles[4 * teeth + reliable[:teeth].argmax()]) - START_DEG
    angles -= tdc_deg % cycle_deg
    interval = cycle_deg / segments
    firing = np.sort(firing_deg) if firing_deg else np.arange(segments) * interval
    first_deg, last_deg = min(PUSH_DEG - 3 * interval, 2 * START_DEG), PUSH_DEG + cycle_deg + 1.5 * interval
    pattern_deg = interval * _period(np.diff(firing, append=cycle_deg))
    if pattern_deg > 719:
        first_deg, last_deg = SINGLE_BLOCK_DEG if segments == 1 else UNEVEN_BLOCK_DEG
    wanted = np.array([first_deg, START_DEG, last_deg])
    low, anchor, high = (np.searchsorted(angles, wanted + 1e-6) - 1).tolist()
    low, high = min(low, anchor), max(high, anchor + teeth + 1)
    return CycleGeometry(
        wheel=wheel,
        has_tdc=has_tdc,
        steps=steps.astype(np.float64),
        repeat=_period(steps),
        teeth=teeth,
        anchor=anchor % teeth,
        start=float((START_DEG - angles[anchor]) / (angles[anchor + 1] - angles[anchor])),
        before=anchor - low,
        after=high + 1 - anchor - teeth,
        angles_deg=angles[low : high + 1],
        reliable=reliable[low : high + 1],
        cycle_deg=cycle_deg,
        segments=segments,
        firing_deg=firing,
        pattern_deg=pattern_deg,
        places=np.argsort(np.argsort(firing_deg, kind="stable")),
    )


def _period(steps: np.ndarray) -> int:
    return next(
        n for n in range(1, len(steps) + 1) if np.allclose(steps, np.roll(steps, n), atol=0.1, rtol=0)
    )
