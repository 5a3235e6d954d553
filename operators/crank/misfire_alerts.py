"""Misfires that the crank shows. They need no model and no baseline."""

from collections import Counter

import msgspec

from ...schemas.packing import State
from ...schemas.tables.crank import CycleRow
from ..alerts.latch import CRITICAL, QUIET, WARNING, Latch
from ..alerts.updates import AlertUpdate, Condition

RECENT_CYCLES = 200
WARNING_COUNT, CRITICAL_COUNT = 8, 100
STEADY = 0.1  # of the speed over the last cycles
CALM_COUNT, CALM_CYCLES = 1, 400


class Misfires(State):
    cycles: int = 0
    usual_rpm: float | None = None
    recent: list[tuple[int, int, int | None]] = []  # a misfire's cycle number, time and cylinder
    latch: Latch = msgspec.field(default_factory=Latch)

    def add(self, cycle: CycleRow) -> list[AlertUpdate | Condition]:
        usual_rpm = self.usual_rpm or cycle.rpm
        self.usual_rpm = usual_rpm + (cycle.rpm - usual_rpm) / 16
        if abs(cycle.rpm - usual_rpm) > STEADY * usual_rpm:
            return []  # a sound engine also misses while it catches, and has no fuel while it runs down
        self.cycles += 1
        if cycle.misfire:
            self.recent.append((self.cycles, cycle.start, cycle.cylinder if cycle.phased else None))
        if self.recent and self.recent[0][0] <= self.cycles - RECENT_CYCLES:
            del self.recent[0]
        count = len(self.recent)
        if not (count or self.latch.level):
            return []
        level = CRITICAL if count >= CRITICAL_COUNT else WARNING if count >= WARNING_COUNT else QUIET
        since_us = self.recent[0][1] if count else cycle.start
        if not self.latch.update(level, count <= CALM_COUNT, since_us, rise_after=1, clear_after=CALM_CYCLES):
            return []
        if not level:
            return [AlertUpdate("fault", "misfire", QUIET, "", since_us), Condition()]
        span = self.cycles - self.recent[0][0] + 1
        evidence = f"The crank shows a misfire{self._where()} in {count} of the last {span} cycles"
        return [
            Condition(None, "misfire", evidence),
            AlertUpdate("fault", "misfire", level, evidence, self.latch.since_us),
        ]

    def _where(self) -> str:
        counts = Counter(cylinder for *_, cylinder in self.recent if cylinder is not None)
        named = sorted(cylinder for cylinder, count in counts.items() if count >= len(self.recent) / 4)
        return f" of cylinder {' and '.join(map(str, named))}" if named else ""
