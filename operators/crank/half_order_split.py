"""A cylinder of a large V engine that misfires in many of its cycles, but not in all.

No misfire then stands out from the scatter. But order 1.5 has two values, and goes to and fro between them.
A change of load moves it too, but then it stays.
"""

import msgspec
import numpy as np
from numba import njit

from ...schemas.packing import State
from .counter import Cycle
from .half_orders import SAME_SPEED

FEWEST, MOST = 16, 48  # cycles
APART = 6.0  # standard deviations between the two values, over MOST cycles. Noise gives up to 4.5.
SWITCHES, LONGEST_RUN = 6, 4  # in all, and the most cycles for which the rarer value lasts on average
DIRECTIONS = 12


class HalfOrderSplit(State):
    latest: np.ndarray = msgspec.field(default_factory=lambda: np.zeros((0, 2), np.complex64))
    rpm: float = 0.0  # of the first cycle since the speed last changed

    def add(self, cycle: Cycle, phasors: np.ndarray | None) -> bool:
        """Whether this cycle misfired."""
        if not cycle.continues or abs(self.rpm / cycle.rpm - 1) > SAME_SPEED:
            self.latest, self.rpm = self.latest[:0], cycle.rpm
        if phasors is None:
            return False
        self.latest = np.concatenate([self.latest[1 - MOST :], phasors[None, :2]], dtype=np.complex64)
        return len(self.latest) >= FEWEST and _has_misfired(self.latest)


@njit(cache=True, error_model="numpy")
def _has_misfired(latest: np.ndarray) -> bool:
    """Whether the last cycle is of the kind that has the larger order 0.5."""
    apart, is_low = _two_kinds(latest[:, 1])
    switches, rarer = np.flatnonzero(is_low[1:] != is_low[:-1]), min(is_low.sum(), (~is_low).sum())
    if apart**2 * len(latest) < APART**2 * MOST or len(switches) < max(SWITCHES, 2 * rarer / LONGEST_RUN):
        return False
    if switches[-1] - switches[0] < len(latest) / 2:  # the crank rings for a while after a change of speed
        return False
    is_alike = is_low == is_low[-1]
    return abs(latest[is_alike, 0].mean()) > abs(latest[~is_alike, 0].mean())


@njit(cache=True, error_model="numpy")
def _two_kinds(points: np.ndarray) -> tuple[float, np.ndarray]:
    """The straight cut that parts these best: the distance in standard deviations, and each one's side."""
    count, best, is_low = len(points), 0.0, np.zeros(len(points), np.bool_)
    for direction in range(DIRECTIONS):
        along = ((points - points.mean()) * np.exp(-1j * np.pi * direction / DIRECTIONS)).real
        ranked, squares, below = np.sort(along), (along**2).sum(), 0.0
        for lows in range(1, count):
            below += ranked[lows - 1]
            gap = -below * count / (lows * (count - lows))
            apart = gap / np.sqrt((squares + below * gap) / (count - 2))
            if apart > best and 2 * min(lows, count - lows) >= SWITCHES:
                best, is_low = apart, along <= ranked[lows - 1]
    return best, is_low
