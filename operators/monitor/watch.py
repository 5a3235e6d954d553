"""From a channel's blocks against its baselines to the updates of its `drift` alert."""

import msgspec

from ...schemas.config.monitoring import WatchSettings
from ...schemas.packing import State
from ...schemas.signals import SECOND
from ..alerts.latch import QUIET
from ..alerts.updates import AlertUpdate
from ..conditions import Duty
from . import wording
from .comparison import Comparison, Deviation, RecentBlocks
from .drift import Drift, News
from .margins import blocks_to_confirm
from .measures.catalog import LEVEL
from .outlook import History

SETTLED = "Nothing has risen since, so this is taken as the machine running in"


class Watch(State):
    recent: RecentBlocks = msgspec.field(default_factory=RecentBlocks)
    drift: Drift = msgspec.field(default_factory=Drift)
    history: History = msgspec.field(default_factory=History)

    def add(
        self, block: Deviation, time_us: int, duty: Duty, settings: WatchSettings, *, clipped: bool
    ) -> tuple[Comparison, News | None, list[AlertUpdate]]:
        drift, blocks, cause = self.drift, blocks_to_confirm(duty.interval_s), self.drift.cause
        self.recent.add(block, clipped)
        now = self.recent.compare(block, blocks, settings.alerts)
        if not block.judged[LEVEL]:
            return now, None, []
        hours = duty.running_s / 3600
        self.history.add(hours, now.change, blocks)
        # A median shows a change when half of its blocks do.
        news = drift.add(now, blocks, time_us, lag_us=round(blocks // 2 * min(duty.interval_s, 1e7) * SECOND))
        if drift.level and not news and not clipped:
            now = self.recent.compare(block, blocks, settings.alerts, drift.doubts)
            news = drift.review(now, block, blocks, time_us, hours < settings.alerts.run_in_hours)
        ended = AlertUpdate("drift", cause, QUIET, "", drift.since_us)
        if news == "settled":
            ended.cleared_by = SETTLED
        updates = [ended] if news in ("turned", "cleared", "settled") else []
        if news and drift.level:
            updates.append(self._announce(block, now, settings, worse=news == "worse"))
        return now, news, updates

    def _announce(
        self, block: Deviation, now: Comparison, settings: WatchSettings, *, worse: bool
    ) -> AlertUpdate:
        drift, figures = self.drift, wording.shifts(block, now)
        message = wording.describe(drift, now, figures)
        message += wording.outlook(drift, now, figures, self.history, settings.limits.velocity_mm_s)
        causes = wording.causes(now, figures)
        return AlertUpdate(
            "drift", drift.cause, drift.level, message, drift.since_us, causes=causes, worse=worse
        )
