"""About two seconds of running, or a whole burst if that is shorter: the unit of all evidence.

Single cycles are too noisy to judge, and one block is one observation however seldom blocks arrive.
"""

import math

import msgspec
import numba
import numpy as np

from ...schemas.model import UNKNOWN, is_fault
from ...schemas.signals import SECOND, Window
from .measures import COUNT, OF_MODEL, OF_WINDOW, Array
from .pattern import Tracing

BLOCK_US = 2 * SECOND

# An operating point has coordinates of speed, load and sample rate, in units of the reach of one baseline.
SPEED_REACH, LOAD_REACH, RATE_REACH = 0.03, 0.06, 0.1
ABSENT = -1000.0  # a coordinate that the engine doesn't report, far from any that it could
STEADY_RANGE = 3.0  # reaches

Place = tuple[float, float, float]
Tally = dict[str, tuple[int, float]]  # by label: windows, and the sum of their confidences


def place_of(window: Window) -> Place:
    return (
        math.log(window.rpm) / SPEED_REACH if window.rpm else ABSENT,
        ABSENT if window.load is None else window.load / LOAD_REACH,
        math.log(window.rate_hz) / RATE_REACH,
    )


def is_near(place: Place, other: Place) -> bool:
    return abs(place[0] - other[0]) < STEADY_RANGE / 2 and abs(place[1] - other[1]) < STEADY_RANGE / 2


@numba.njit(cache=True)
def accumulate(measures: Array, sums: Array, expected: Array, near: bool) -> float:
    """Add a window's measures to a block's sums, and give its health against the baseline, or NaN.

    The rows of `expected` are the baseline, its margins, and the deviations of the last few windows.
    For measures that only blocks have, the deviations are those of the last few blocks.
    """
    worst = 0.0
    for index in range(len(sums)):
        if index < len(measures):
            sums[index] += measures[index]
            deviation = (measures[index] - expected[0, index]) / expected[1, index]
            if near and math.isfinite(deviation):
                expected[2, index] += (deviation - expected[2, index]) / 4
        worst = max(worst, abs(expected[2, index]))
    return round(256 / (1 + worst**2)) / 256 if near else np.nan  # finer steps would only fill the disk


class Block(msgspec.Struct):
    start_us: int
    tracing: Tracing
    sums: Array = msgspec.field(default_factory=lambda: np.zeros(COUNT))
    places: list[Place] = []  # of the windows that were measured
    windows: int = 0
    spoilt: dict[str, int] = {}  # windows by their quality, if that isn't ok
    tally: Tally = {}

    def place(self) -> Array | None:
        """The mean operating point, if the engine held it."""
        axes = list(zip(*self.places, strict=True))
        if not axes or any(max(axis) - min(axis) > STEADY_RANGE for axis in axes):
            return None
        return np.array([sum(axis) / len(axis) for axis in axes])

    def values(self, with_model: bool) -> Array:
        """The mean of each measure. Those of the pattern are missing until it has met its baseline."""
        values = self.sums / len(self.places)
        values[OF_WINDOW:] = np.nan
        if self.tally and with_model:
            total, confidence = map(sum, zip(*self.tally.values(), strict=True))
            faulty = sum(count for label, (count, _) in self.tally.items() if is_fault(label))
            values[OF_MODEL] = confidence / total, faulty / total, self.tally.get(UNKNOWN, (0, 0))[0] / total
        return values
