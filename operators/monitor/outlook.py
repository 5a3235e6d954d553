"""How fast a measure grows, and when it will reach a given size if that goes on."""

import math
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
LARGEST_STEP = 0.5  # of a rise. A level that has jumped shows nothing of how it will go on.
ERRORS = 2.0  # standard errors in a range. Points in a row are alike, so this is about a 90% bound.
SIZE_ERROR_DB = 0.3  # the critical size moves a little with the doubt about what is normal
DOUBLING = 0.1  # wear that runs away doubles its rate in this share of the time that it has risen for
DB_PER_NEPER = 20 / math.log(10)
FURTHEST = 3.0  # a forecast reaches at most this many times as far as the rise has lasted


class Growth(NamedTuple):
    db_an_hour: float
    hours: float  # for which the rise has lasted
    rates: tuple[float, float]  # bounds of the present rate
    scatter_db: float

    def hours_to(self, more_db: float) -> tuple[float, float] | None:
        """The range of running hours in which the measure should grow by this much.

        At the soonest, wear runs away from now on. At the latest, the measure gains the same amount each
        hour, which is ever fewer decibels.
        """
        error_db = ERRORS * self.scatter_db + SIZE_ERROR_DB
        # Within the error, it is the scatter that decides when, and not the trend.
        if not error_db < more_db < FURTHEST * self.hours * self.rates[0]:
            return None
        straight = (more_db - error_db) / self.rates[1]
        e_folding = DOUBLING * self.hours / math.log(2)
        latest = DB_PER_NEPER * math.expm1((more_db + error_db) / DB_PER_NEPER) / self.rates[0]
        return e_folding * math.log1p(straight / e_folding), latest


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
        """None unless the measure has clearly been growing, not by a jump, and still is."""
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
        # The bend of a parabola lets the present rate differ from the mean one.
        parabola, covariance = np.polyfit(hours, changes, 2, cov=True)
        rate, error = parabola[1], ERRORS * np.sqrt(covariance[1, 1])
        scatter_db = float(np.std(changes - np.polyval(parabola, hours), ddof=3))
        rates = min(slope, rate - error / 2), max(slope, rate + error)
        if rate <= error or np.diff(changes).max() >= LARGEST_STEP * (changes[-1] - changes[0]):
            return None
        return Growth(min(slope, rate + error), -hours[0], rates, scatter_db)
