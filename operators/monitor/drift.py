"""Has this channel left its baseline?

A change must be both large (the median of recent blocks is past its margin) and lasting (river's
Page-Hinkley test finds it). A detector left to itself follows its input, and so learns slow wear away. This
one is shown the frozen baseline and then the recent blocks, which are plain numbers in the checkpoint.
"""

from typing import TYPE_CHECKING

import msgspec
import numpy as np
from numpy.typing import NDArray

from ..alerts.latch import QUIET, WARNING, Latch
from .growth import Growth
from .measures import BANDS, COUNT, LEVEL, OF_MODEL, OF_PATTERN, Array

if TYPE_CHECKING:
    from river.drift import PageHinkley

RECENT_BLOCKS = 20
MEDIAN_BLOCKS = 9
WANDER_DB = 2.6  # between the extremes of a level that wanders by 15%
CALM = 0.7  # of a margin
CALM_BLOCKS = 30

# The direction in which a measure may move freely: a closer pattern, or a model that is happier, is no news.
HARMLESS = np.zeros(COUNT)
HARMLESS[OF_PATTERN], HARMLESS[OF_MODEL] = -1, (1, -1, -1)


def in_margins(shifts: Array, margins: Array) -> Array:
    """Shifts from the baseline in margins, less the wander that all bands share."""
    deviations = np.where(np.isnan(shifts), 0, shifts)
    bands, common = deviations[BANDS], min(max(deviations[LEVEL], -WANDER_DB), WANDER_DB)
    bands -= np.clip(bands, min(common, 0), max(common, 0))
    deviations[deviations * HARMLESS > 0] = 0
    return deviations / margins


def page_hinkley() -> "type[PageHinkley]":
    """river takes a second to import, and only a suspect engine needs it. A live worker calls this ahead."""
    from river.drift import PageHinkley

    return PageHinkley


def _lasting(deviations: Array) -> bool:
    """Whether these deviations, in margins, add up to a rise. No block counts for more than two margins."""
    detector = page_hinkley()(min_instances=0, delta=0.4, threshold=6.0, mode="up")
    for deviation in [0.0] * 5 * RECENT_BLOCKS + np.clip(deviations, -2, 2).tolist():
        detector.update(deviation)
        if detector.drift_detected:
            return True
    return False


def _no_deviations() -> NDArray[np.float16]:
    return np.zeros((RECENT_BLOCKS, COUNT), np.float16)


class Drift(msgspec.Struct):
    recent: NDArray[np.float16] = msgspec.field(default_factory=_no_deviations)  # in margins, by block
    growth: Growth = msgspec.field(default_factory=Growth)
    latch: Latch = msgspec.field(default_factory=Latch)
    cause: str = "change"
    onset_us: int = 0  # when the deviation last left the calm
    calm: bool = True
    rose: bool = False  # the level has been past its upper margin during this alert
    relapses: float = 0.0  # recent alerts that cleared: each makes the next slower to clear

    @property
    def suspicious(self) -> bool:
        return bool(self.latch.level) or not self.calm

    def typical(self, blocks: int = MEDIAN_BLOCKS) -> Array:
        return np.sort(self.recent[-blocks:].astype(float), axis=0)[blocks // 2]

    def add(self, deviations: Array, start_us: int) -> Array:
        """Take a block's deviations, and give those typical of the last few."""
        if self.calm and np.abs(self.recent[-1]).max() < CALM:
            self.onset_us = start_us
        self.recent[:-1] = self.recent[1:]
        self.recent[-1] = deviations.clip(-100, 100)
        typical = self.typical()
        self.calm = bool(np.abs(typical).max() < CALM)
        self.relapses *= 0.999
        return typical

    def judge(self, typical: Array, may_clear: bool) -> list[tuple[str, int]]:
        """The causes whose level the latest block changed, with their new levels."""
        latch, changes = self.latch, []
        level = self.growth.level() or (WARNING if not latch.level and self._changed(typical) else QUIET)
        fell = self.rose and typical[LEVEL] <= -1
        if latch.level and (fell or (self.cause == "fall" and (level or typical[LEVEL] >= 1))):
            # The level went through its baseline and out the other side, which is news of its own.
            changes.append((self.cause, QUIET))
            self.cause, self.rose, latch.level = "fall" if fell else "change", False, QUIET
            level = max(level, WARNING)
        over = bool(latch.level and may_clear and self.calm) and self._seldom_out()
        hold = round(CALM_BLOCKS * 4 ** min(self.relapses, 3))
        if latch.update(level, over, self.onset_us, rise_after=1, clear_after=hold):
            changes.append((self.cause, latch.level))
            if not latch.level:
                self.cause, self.rose, self.relapses = "change", False, self.relapses + 1
                self.growth.since_critical = 0
        self.rose |= bool(latch.level and typical[LEVEL] >= 1)
        return changes

    def _changed(self, typical: Array) -> bool:
        beyond = () if self.calm else np.flatnonzero(np.abs(typical) >= 1)
        return any(_lasting(self.recent[:, measure] * np.sign(typical[measure])) for measure in beyond)

    def _seldom_out(self) -> bool:
        return bool((np.abs(self.recent) >= 1).sum(axis=0).max() <= RECENT_BLOCKS / 10)
