"""Has this channel left its baseline, and is it getting worse?

A change must be both large (the median of recent blocks is past its margin) and lasting (river's
Page-Hinkley test finds it). A detector left to itself follows its input, and so learns slow wear away. This
one is shown the frozen baseline and then the recent blocks, which are plain numbers in the checkpoint.
"""

import msgspec
import numpy as np
from numpy.typing import NDArray
from river.drift import PageHinkley

from .latch import CRITICAL, QUIET, WARNING, Latch
from .measures import BANDS, COUNT, LEVEL, OF_PATTERN, Array

RECENT_BLOCKS = 20
MEDIAN_BLOCKS = 9
WORSE_BLOCKS = 6  # in a row, so that shocks now and then are a change but no more
WANDER_DB = 2.6  # between the extremes of a level that wanders by 15%
WORSE_DB, DOUBLED_DB = 4.5, 6.0
CALM = 0.7  # of a margin
CALM_BLOCKS = 30


def in_margins(shifts: Array, margins: Array) -> Array:
    """Shifts from the baseline in margins, less the wander that all bands share."""
    deviations = np.where(np.isnan(shifts), 0, shifts)
    bands, common = deviations[BANDS], min(max(deviations[LEVEL], -WANDER_DB), WANDER_DB)
    bands -= np.clip(bands, min(common, 0), max(common, 0))
    deviations[OF_PATTERN] = np.maximum(deviations[OF_PATTERN], 0)  # these are distances
    return deviations / margins


def _lasting(deviations: Array) -> bool:
    """Whether these deviations, in margins, add up to a rise. No block counts for more than two margins."""
    detector = PageHinkley(min_instances=0, delta=0.4, threshold=6.0, mode="up")
    for deviation in [0.0] * 5 * RECENT_BLOCKS + np.clip(deviations, -2, 2).tolist():
        detector.update(deviation)
        if detector.drift_detected:
            return True
    return False


class Drift(msgspec.Struct):
    recent: NDArray[np.float16] = msgspec.field(
        default_factory=lambda: np.zeros((RECENT_BLOCKS, COUNT), np.float16)
    )  # deviations in margins
    levels_db: list[float] = msgspec.field(default_factory=lambda: [0.0] * MEDIAN_BLOCKS)
    latch: Latch = msgspec.field(default_factory=Latch)
    cause: str = "change"
    onset_us: int = 0  # when the deviation last left the calm
    calm: bool = True
    rose: bool = False  # the level has been past its upper margin during this alert
    relapses: float = 0.0  # recent alerts that cleared: each makes the next slower to clear

    @property
    def level_db(self) -> float:
        return sorted(self.levels_db)[MEDIAN_BLOCKS // 2]

    def typical(self) -> Array:
        return np.sort(self.recent[-MEDIAN_BLOCKS:].astype(float), axis=0)[MEDIAN_BLOCKS // 2]

    def add(self, deviations: Array, level_db: float, start_us: int) -> None:
        self.recent[:-1] = self.recent[1:]
        self.recent[-1] = np.clip(deviations, -100, 100)
        self.levels_db = [*self.levels_db[1:], level_db]
        if self.calm and np.abs(self.recent[-2]).max() < CALM:
            self.onset_us = start_us

    def judge(self, lowest_db: float, may_clear: bool) -> list[tuple[str, int]]:
        """The causes whose level the latest block changed, with their new levels."""
        typical, latch, changes = self.typical(), self.latch, []
        self.calm = bool(np.abs(typical).max() < CALM)
        self.relapses *= 0.999
        level = self._level(typical, lowest_db)
        fell = self.rose and typical[LEVEL] <= -1
        if latch.level and (fell or (self.cause == "fall" and typical[LEVEL] >= 1)):
            # The level went through its baseline and out the other side, which is news of its own.
            changes.append((self.cause, QUIET))
            self.cause, self.rose, latch.level = "fall" if fell else "change", False, QUIET
            level = max(level, WARNING)
        hold = round(CALM_BLOCKS * 4 ** min(self.relapses, 3))
        over = bool(
            latch.level and may_clear and self.calm and (abs(self.recent) >= 1).sum(axis=0).max() <= 2
        )
        if latch.update(level, over, self.onset_us, rise_after=1, clear_after=hold):
            changes.append((self.cause, latch.level))
            if not latch.level:
                self.cause, self.rose, self.relapses = "change", False, self.relapses + 1
        self.rose |= bool(latch.level and typical[LEVEL] >= 1)
        return changes

    def _level(self, typical: Array, lowest_db: float) -> int:
        if self.calm or self.latch.level == CRITICAL:
            return QUIET
        changed = self.latch.level or any(
            _lasting(self.recent[:, measure] * np.sign(typical[measure]))
            for measure in np.flatnonzero(np.abs(typical) >= 1)
        )
        if not changed:
            return QUIET
        # Running in lowers the level, so growth also counts from the lowest that it settled at.
        worse = typical[LEVEL] >= CALM and min(self.levels_db[-WORSE_BLOCKS:]) >= min(
            WORSE_DB, lowest_db + DOUBLED_DB
        )
        return CRITICAL if worse else WARNING
