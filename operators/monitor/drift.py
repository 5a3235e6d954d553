"""Decides when a channel's `drift` alert is raised, escalated, updated and cleared."""

from typing import Literal

import msgspec
import numpy as np

from ...schemas.packing import State
from ...schemas.signals import SECOND, Array
from ..alerts.latch import CRITICAL, QUIET, WARNING
from .comparison import Comparison
from .detector import ChangeDetector
from .deviation import Deviation
from .measures.catalog import LEVEL, SHAPE

CALM = 0.75  # of a margin
CALM_MEDIANS = 3  # an alert clears after so many medians' worth of calm blocks
WORSE_DB = 6.0  # a critical alert is announced again after so much more
NEWS_DB, NEWS_US = 2.0, 86_400 * SECOND  # an alert's figures are renewed when they differ, or are old
SETTLED_BLOCKS, SETTLED_US = 40, 400 * SECOND

News = Literal["raised", "worse", "updated", "turned", "cleared", "settled"]


class Drift(State):
    detector: ChangeDetector = msgspec.field(default_factory=ChangeDetector)
    level: int = QUIET
    cause: str = "change"
    since_us: int = 0
    sudden: bool = False
    measure: int = LEVEL  # the one that stood out most when the alert was last announced
    doubts: Array | None = None  # when it was raised. Wider margins must not clear it.
    told_us: int = 0
    told_db: float = 0.0
    lowest_db: float = 0.0  # of that measure since it turned critical
    untold: int = 0  # blocks since then. The next three count blocks in a row.
    calm: int = 0
    eased: int = 0  # well below critical
    harmless: int = 0
    relapses: float = 0.0  # recent alerts that cleared: each makes the next slower to clear
    told_level_db: float = 0.0  # the message names the overall level too
    announced_db: Array | None = None  # each measure's highest change when people were told of it
    unannounced: int = 0  # blocks since then

    def add(self, now: Comparison, blocks: int, time_us: int, lag_us: int) -> News | None:
        """Say whether a comparison makes the alert begin or get worse. It shows a change `lag_us` late."""
        self.relapses *= 0.999
        self.untold, self.unannounced = self.untold + 1, self.unannounced + 1
        if self.announced_db is not None and self.unannounced <= blocks * 2:  # some medians follow late
            self.announced_db = np.maximum(self.announced_db, now.change)
        rose = now.score >= 1 and now.scores[:SHAPE].max() >= 1
        cause = "fall" if now.fall >= 1 and not rose else "change"
        critical, doubled = now.score >= 1 and now.critical.max() >= 1, None
        if not self.level:
            lasting = self.detector.add(now.score, blocks, time_us)
            if not (critical or (lasting and now.score >= 1)):
                return None
            self.since_us, news = self.detector.onset_us - lag_us, "raised"
            self.sudden, self.doubts = bool(max(now.sudden.max(), now.fall) >= 1), now.doubts
            if self.sudden and blocks > 1:
                self.since_us = max(self.since_us, time_us - 3 * lag_us)
        elif (cause == "fall" and self.cause != cause and self.measure < SHAPE) or (
            self.cause == "fall" and rose
        ):
            self.since_us, self.sudden, self.level, news = time_us - lag_us, True, QUIET, "turned"
        elif critical and (self.level < CRITICAL or (doubled := self._doubled(now)) is not None):
            cause, news = self.cause, "worse"
        else:
            return None
        self.cause, self.level = cause, CRITICAL if critical else WARNING
        self.calm = self.eased = self.harmless = 0
        self._tell(now, time_us, doubled)
        self.lowest_db = self.told_db
        earlier_db = self.announced_db if news == "worse" and self.announced_db is not None else 0
        self.announced_db, self.unannounced = np.maximum(earlier_db, now.change), 0
        return news

    def review(
        self, now: Comparison, block: Deviation, blocks: int, time_us: int, running_in: bool
    ) -> News | None:
        """Say whether an open alert has eased. `now` must be within `doubts`."""
        if not block.judged[self.measure]:
            return None
        change_db, needed = (
            float(now.change[self.measure]),
            CALM_MEDIANS * blocks * 4 ** min(self.relapses, 3),
        )
        self.lowest_db = min(self.lowest_db, change_db)
        self.calm = self.calm + (now.score < CALM) if now.score < 1 else 0
        self.eased = self.eased + 1 if now.critical.max() < CALM else 0
        # A machine that runs in changes in steps too, but none of its measures rises.
        stepped = max(now.scores[SHAPE], now.fall) >= CALM
        harmless = running_in and stepped and np.delete(now.scores, SHAPE).max() < 1
        self.harmless = max(self.harmless + (1 if harmless else -1), 0)
        settled = self.harmless >= SETTLED_BLOCKS and time_us - self.since_us >= SETTLED_US
        if settled or self.calm >= needed:
            self.level, self.relapses, self.doubts, self.announced_db = QUIET, self.relapses + 1, None, None
            self.detector.restart()
            return "settled" if settled else "cleared"
        eased = self.level == CRITICAL and self.eased >= needed and now.score >= CALM
        moved_db = max(abs(change_db - self.told_db), abs(now.change[LEVEL] - self.told_level_db))
        stale = moved_db >= NEWS_DB or abs(time_us - self.told_us) >= NEWS_US
        if not (eased or (stale and now.score >= 1 and self.untold >= CALM_MEDIANS * blocks)):
            return None
        self.level = WARNING if eased else self.level
        return self._update(now, time_us)

    def follow_rise(self, now: Comparison, blocks: int, time_us: int) -> News | None:
        """In place of `review` while surges keep the alert from easing."""
        has_risen = now.score >= 1 and now.change[self.measure] >= self.told_db + NEWS_DB
        return self._update(now, time_us) if has_risen and self.untold >= CALM_MEDIANS * blocks else None

    def _update(self, now: Comparison, time_us: int) -> News:
        measure = self.measure
        self._tell(now, time_us)
        if measure != self.measure:
            self.lowest_db = self.told_db
        return "updated"

    def _doubled(self, now: Comparison) -> int | None:
        """The measure that leads, or another that is critical too, as from a second fault."""
        if now.change[self.measure] >= self.lowest_db + WORSE_DB:
            return self.measure
        known_db = now.change if self.announced_db is None else self.announced_db
        more_db = np.where(now.critical >= 1, now.change - known_db, 0)
        return int(more_db.argmax()) if more_db.max() >= WORSE_DB else None

    def _tell(self, now: Comparison, time_us: int, measure: int | None = None) -> None:
        scores = now.critical if self.level == CRITICAL else now.scores
        self.measure = LEVEL if self.cause == "fall" else int(scores.argmax()) if measure is None else measure
        self.told_us, self.told_db, self.untold = time_us, float(now.change[self.measure]), 0
        self.told_level_db = float(now.change[LEVEL])
