"""How fast a measure grows, and when it will reach a given size if that goes on."""

from typing import NamedTuple

import msgspec
import numpy as np
from numpy.typing import NDArray

from ...schemas.packing import State
from ...schemas.signals import Array
from .measures.catalog import SINGLE

MOST_POINTS, FEWEST_POINTS = 24, 6
BEGAN = 0.3  # a rise is counted from when it was last this share of its present size
SURE = 4.0  # standard errors of a slope
STEADY = 3.0  # the most that the two halves of a rise may differ in slope, for a forecast
FASTER, SLOWER = 4.0, 2.0  # than either half's growth, that a forecast allows for. Wear tends to speed up.


class Growth(NamedTuple):
    db_an_hour: float
    halves: tuple[float, float] | None  # the slower and the faster half's rate, if the growth is steady

    def hours_to(self, more_db: float) -> tuple[float, float] | None:
        """The range of running hours in which the measure should grow by this much."""
        if self.halves is None or more_db <= 0:
            return None
        return more_db / self.halves[1] / FASTER, more_db / self.halves[0] * SLOWER


class History(State):
    """Each measure's change from normal over running time, with fewer points the older they are."""

    hours: list[float] = []
    changes: NDArray[np.float16] = msgspec.field(
        default_factory=lambda: np.empty((0, SINGLE.stop), np.float16)
    )
    skipped: int = 0

    def add(self, hours: float, changes: Array, blocks: int) -> None:
        """Take a median of so many blocks. Only those that share no block are kept."""
        self.skipped = (self.skipped + 1) % blocks
        if self.skipped or (self.hours and hours <= self.hours[-1]):
            return
        self.hours.append(hours)
        self.changes = np.vstack([self.changes, changes[SINGLE].astype(np.float16)])
        if len(times := self.hours) > MOST_POINTS:
            least = min(
                range(1, len(times) - 1), key=lambda i: (times[i + 1] - times[i - 1]) / (hours - times[i])
            )
            del self.hours[least]
            self.changes = np.delete(self.changes, least, axis=0)

    def growth(self, measure: int) -> Growth | None:
        """None unless the measure has clearly been growing."""
        if measure >= SINGLE.stop or not self.hours:
            return None
        changes = self.changes[:, measure].astype(float)
        first = max(np.flatnonzero(changes <= BEGAN * changes[-1]), default=0)
        if len(changes) - first < FEWEST_POINTS:
            return None
        hours, changes = np.array(self.hours[first:]) - self.hours[-1], changes[first:]
        (slope, _), covariance = np.polyfit(hours, changes, 1, cov=True)
        if slope <= SURE * np.sqrt(covariance[0, 0]):
            return None
        # Old points are few, so the halves meet at a point that both have.
        middle = min(max(int(np.searchsorted(hours, hours[0] / 2)), 1), len(hours) - 3)
        halves = slice(middle + 1), slice(middle, None)
        slower, faster = sorted(np.polyfit(hours[half], changes[half], 1)[0] for half in halves)
        return Growth(slope, (slower, faster) if 0 < faster <= STEADY * slower else None)
