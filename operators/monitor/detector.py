"""river's Page-Hinkley test on a channel's scores, as state that a checkpoint can hold."""

from functools import cache
from typing import TYPE_CHECKING

from ...schemas.packing import State

if TYPE_CHECKING:
    from river.drift import PageHinkley

TOLERANCE, EVIDENCE_A_BLOCK, HIGHEST_SCORE = 0.15, 0.2, 2.0  # in margins


@cache
def page_hinkley() -> "type[PageHinkley]":
    """river is slow to import, and a short recording never needs it. A live worker calls this ahead."""
    from river.drift import PageHinkley

    return PageHinkley


class ChangeDetector(State):
    """Finds that the scores have risen above their own mean for good, and since when.

    river's detectors can be saved only by pickling them, so this keeps the three numbers of one and sets them
    before each update. That also keeps it from forgetting its mean when it fires.
    """

    count: float = 0.0
    mean: float = 0.0
    evidence: float = 0.0
    onset_us: int = 0

    def add(self, score: float, blocks: int, time_us: int) -> bool:
        if not self.evidence:
            self.onset_us = time_us
        test = page_hinkley()(0, TOLERANCE, EVIDENCE_A_BLOCK * blocks, alpha=1, mode="up")
        if self.count:
            test._x_mean.update(self.mean, self.count)
        test._sum_increase, test._min_increase = self.evidence, 0.0
        test.update(min(score, HIGHEST_SCORE))
        self.count, self.mean = test._x_mean.n, test._x_mean.get()
        self.evidence = test._sum_increase - test._min_increase
        return test.drift_detected

    def restart(self) -> None:
        self.evidence = 0.0
