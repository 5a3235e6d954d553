"""From a channel's blocks against its baselines to the updates of its `drift` alert."""

import msgspec
import numpy as np

from ...schemas.config.monitoring import WatchSettings
from ...schemas.packing import State
from ...schemas.signals import SECOND
from ..alerts.latch import QUIET
from ..alerts.updates import AlertUpdate
from ..conditions import LONGEST_PAUSE_S, RunHistory
from . import wording
from .comparison import Comparison, RecentBlocks, compare
from .deviation import Deviation
from .drift import Drift, News
from .margins import blocks_to_confirm
from .measures.catalog import LEVEL, TIMING
from .outlook import History
from .surges import Surges, surge_of

SETTLED = "Nothing has risen since, so this is taken as the machine running in"
STEP = 0.5  # of a margin: a sudden change that may yet pass it
DECIDING_MEDIANS = 3  # of blocks, in which it may do so


class Watch(State):
    recent: RecentBlocks = msgspec.field(default_factory=RecentBlocks)
    drift: Drift = msgspec.field(default_factory=Drift)
    history: History = msgspec.field(default_factory=History)
    surges: Surges = msgspec.field(default_factory=Surges)
    stepped: int = 0  # blocks in a row whose median showed a STEP in the impacts or the balance

    def is_undecided(self, blocks: int) -> bool:
        """A median takes time to show a whole step, and lessons meanwhile would take a part for normal.

        A step in the levels or the shape is not waited for: on a healthy machine they swing.
        """
        return 0 < self.stepped <= DECIDING_MEDIANS * blocks

    def add(
        self,
        block: Deviation,
        windows: int,
        time_us: int,
        runs: RunHistory,
        settings: WatchSettings,
        *,
        clipped: bool,
    ) -> tuple[Comparison, News | None, list[AlertUpdate]]:
        drift, blocks, cause = self.drift, blocks_to_confirm(runs.interval_s), self.drift.cause
        self.recent.add(block, clipped)
        typical = self.recent.typical(blocks)
        now = usual = compare(typical, block, settings.alerts)
        if not block.judged[LEVEL]:
            return now, None, []
        self.stepped = self.stepped + 1 if max(now.sudden[TIMING:].tolist()) > STEP else 0
        hours = runs.running_s / 3600
        self.history.add(hours, now.change, blocks)
        surge = surge_of(block, windows, self.recent, settings.alerts)
        self.surges.add(surge is not None)
        now = surge if surge and self.surges.repeat else now
        # A median shows a change when half of its blocks do.
        news = drift.add(now, blocks, time_us, lag_us=round(blocks // 2 * min(runs.interval_s, 1e7) * SECOND))
        if drift.level and not news and not clipped and self.surges.are_over:
            now = usual
            if drift.doubts is not None and (typical.doubts > drift.doubts).any():
                now = compare(
                    typical._replace(doubts=np.minimum(typical.doubts, drift.doubts)), block, settings.alerts
                )
            # A wide margin may hide a rise, so it can't show that there is none.
            has_risen = now.change[LEVEL] > settings.alerts.level_db
            running_in = hours < settings.alerts.run_in_hours and not has_risen
            news = drift.review(now, block, blocks, time_us, running_in)
        elif drift.level and not news and not clipped and (news := drift.follow_rise(usual, blocks, time_us)):
            now = usual
        ended = AlertUpdate("drift", cause, QUIET, "", drift.since_us)
        if news == "settled":
            ended.cleared_by = SETTLED
        updates = [ended] if news in ("turned", "cleared", "settled") else []
        if news and drift.level:
            updates.append(self._announce(block, now, settings, runs.interval_s, worse=news == "worse"))
        return now, news, updates

    def _announce(
        self, block: Deviation, now: Comparison, settings: WatchSettings, interval_s: float, *, worse: bool
    ) -> AlertUpdate:
        drift, figures = self.drift, wording.shifts(block, now)
        message = wording.describe(drift, now, figures, worse=worse)
        if self.surges.repeat:
            message += ". It comes and goes"
        elif interval_s < 2 * LONGEST_PAUSE_S:  # or the running hours are unknown
            message += wording.outlook(drift, now, figures, self.history, settings.limits.velocity_mm_s)
        causes = wording.causes(now, figures)
        return AlertUpdate(
            "drift", drift.cause, drift.level, message, drift.since_us, causes=causes, worse=worse
        )
