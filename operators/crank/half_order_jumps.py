"""A single misfire where its dip is too small or too smeared to see, as on a large V engine.

One missing push makes orders 0.5 and 1.5 of its cycle jump at once. A jolt of the load moves only the first.
"""

import msgspec
import numpy as np
from numba import njit

from ...schemas.packing import State
from ...schemas.signals import SECOND
from .counter import Cycle

LEVEL, SCATTER = 7, 32  # cycles that each is taken from
JUMPS = np.array([4.0, 12.0])  # of orders 0.5 and 1.5, in lower quartiles of their distances
CALM = 0.35  # of such a jump
STEADY = 0.01  # of the speed, from cycle to cycle


class HalfOrderJumps(State):
    """Both arrays are rings, with a column for each cycle."""

    parts: np.ndarray = msgspec.field(default_factory=lambda: np.zeros((2 * len(JUMPS), LEVEL)))
    distances: np.ndarray = msgspec.field(default_factory=lambda: np.zeros((len(JUMPS), SCATTER)))
    unbroken: int = 0  # cycles
    measured: int = 0
    cycle_s: float = 0.0
    was_calm: bool = False

    def add(self, cycle: Cycle, phasors: np.ndarray | None) -> bool:
        """Whether this cycle misfired. Only a jump out of a calm counts, as a change of load lasts."""
        cycle_s = (cycle.end_us - cycle.start_us) / SECOND
        is_steady, self.cycle_s = abs(self.cycle_s / cycle_s - 1) < STEADY, cycle_s
        was_calm, self.was_calm = self.was_calm, False
        self.unbroken *= cycle.continues
        if phasors is None:
            self.unbroken = 0
            return False
        parts, is_jump = phasors[: len(JUMPS)].view(float), False
        if self.unbroken >= LEVEL:
            sizes = _sizes(parts, self.parts, self.distances, self.measured % SCATTER).tolist()
            self.measured, self.was_calm = self.measured + 1, sizes[1] < CALM
            is_jump = self.measured > SCATTER and min(sizes) > 1
        self.parts[:, self.unbroken % LEVEL] = parts
        self.unbroken += 1
        return is_jump and was_calm and is_steady


@njit(cache=True, error_model="numpy")
def _sizes(parts: np.ndarray, earlier: np.ndarray, distances: np.ndarray, column: int) -> np.ndarray:
    """Each order's distance from its level, in JUMPS. Misfires hardly move a median or a lower quartile."""
    sizes = np.empty(len(JUMPS))
    for order in range(len(JUMPS)):
        real, imaginary = 2 * order, 2 * order + 1
        distances[order, column] = distance = np.hypot(
            parts[real] - np.median(earlier[real]), parts[imaginary] - np.median(earlier[imaginary])
        )
        sizes[order] = distance / (JUMPS[order] * np.sort(distances[order])[SCATTER // 4])
    return sizes
