"""The user's limits on RMS vibration from 2 to 1000 Hz. They need no baseline."""

import msgspec

from ...schemas.config.monitoring import Limit, Limits
from ...schemas.packing import State
from ..alerts.latch import CRITICAL, QUIET, WARNING, Latch
from ..alerts.updates import AlertUpdate
from .measures.broadband import QUANTITIES

HYSTERESIS = 0.9  # of a limit, which the vibration must fall below for its alert to clear


def _level(value: float, limit: Limit | None) -> int:
    if limit and limit.critical and value > limit.critical:
        return CRITICAL
    return WARNING if limit and limit.warning and value > limit.warning else QUIET


class LimitCheck(State):
    latches: list[Latch] = msgspec.field(default_factory=lambda: [Latch() for _ in QUANTITIES])

    def update(
        self, values: tuple[float, ...], limits: Limits, blocks: int, time_us: int
    ) -> list[AlertUpdate]:
        updates = []
        for (name, unit), value, limit, latch in zip(
            QUANTITIES, values, msgspec.structs.astuple(limits), self.latches, strict=True
        ):
            if not (limit or latch.level or latch.above):
                continue
            level, calm = _level(value, limit), not _level(value / HYSTERESIS, limit)
            if latch.update(level, calm, time_us, rise_after=min(blocks, 3), clear_after=2 * blocks):
                message = f"RMS {name} is {value:.3g} {unit}"
                if level:
                    bound = limit.critical if level == CRITICAL else limit.warning
                    message += f", above the limit of {bound:g} {unit}"
                updates.append(AlertUpdate("limit", name, level, message, latch.since_us))
        return updates
