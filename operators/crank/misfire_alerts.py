"""Misfires that the crank shows. They need no model and no baseline."""

from collections import Counter

import msgspec
import numpy as np

from ...schemas.config.engine import EngineType
from ...schemas.packing import State
from ...schemas.tables.crank import CycleRow
from ..alerts.advice import ADVICE
from ..alerts.fault_load import FaultLoad
from ..alerts.latch import CRITICAL, QUIET, WARNING, Latch
from ..alerts.updates import AlertUpdate, Cause, Status
from .half_orders import DEAD, hard_rivals
from .witness import NO_WITNESS, OF_A_MISFIRE, Witness

RECENT_CYCLES = 200
WARNING_COUNT, SETTLED_COUNT, CRITICAL_COUNT = 8, 24, 100
STEADY = 0.1  # of the speed over the last cycles
COASTING = 0.98  # of that speed: below it, a run of misfires may be a stop
CALM_COUNT, CALM_CYCLES = 1, 400
# Of an even share. At light load a dead cylinder reads only as weak, but a load that is sent rules that out.
FIRING, FIRING_UNDER_LOAD = 0.85, 0.7


class Misfires(State):
    cycles: int = 0
    mean_rpm: float | None = None
    recent: list[tuple[int, int, int | None]] = []  # a misfire's cycle number, time and cylinder
    latch: Latch = msgspec.field(default_factory=Latch)
    told: list[int] = []  # the cylinders that the open alert has named
    weakest: float = 1.0  # the least push of those that may be dead, over the last cycles
    shown: FaultLoad = msgspec.field(default_factory=FaultLoad)

    def add(
        self,
        cycle: CycleRow,
        engine_type: EngineType,
        load: float | None = None,
        witness: Witness = NO_WITNESS,
    ) -> list[AlertUpdate | Status]:
        mean_rpm = self.mean_rpm or cycle.rpm
        self.mean_rpm = mean_rpm + (cycle.rpm - mean_rpm) / 16
        running_down = (
            cycle.rpm < COASTING * mean_rpm and len(self.recent) > 2 and self.recent[-3][0] == self.cycles - 2
        )
        if running_down or abs(cycle.rpm - mean_rpm) > STEADY * mean_rpm:
            return []  # a healthy engine also misses while it starts, and has no fuel while it stops
        self.cycles += 1
        if cycle.misfire:
            self.shown = self.shown if self.recent or self.latch.level else FaultLoad()
            self.shown.add(load)
            self.recent.append((self.cycles, cycle.start, cycle.cylinder if cycle.phased else None))
        if self.recent and self.recent[0][0] <= self.cycles - RECENT_CYCLES:
            del self.recent[0]
        count = len(self.recent)
        if not (count or self.latch.level):
            return []
        level = CRITICAL if count >= CRITICAL_COUNT else WARNING if count >= WARNING_COUNT else QUIET
        since_us = self.recent[0][1] if count else cycle.start
        weakest = self._weakest_in(cycle, engine_type)
        self.weakest += (
            (weakest if witness.confirms(min(1 - weakest, OF_A_MISFIRE)) else 1) - self.weakest
        ) / 16
        is_calm = count <= CALM_COUNT and self.weakest > (FIRING if load is None else FIRING_UNDER_LOAD)
        if is_calm and not self.shown.would_show_at(load):
            return []
        changed = self.latch.update(level, is_calm, since_us, rise_after=1, clear_after=CALM_CYCLES)
        if changed and not level:
            self.told = []
            return [AlertUpdate("fault", "misfire", QUIET, "", since_us), Status()]
        # Another cylinder may start to misfire, and a rival may be ruled out, or turn up, only later.
        is_due = level and count % WARNING_COUNT == 0 and cycle.misfire
        if changed or (is_due and set(hard_rivals(cycle) or self._named()) - set(self.told)):
            return self._report(cycle, engine_type)
        return []

    def _weakest_in(self, cycle: CycleRow, engine_type: EngineType) -> float:
        """With no cylinder named, any of them may be the one that missed in most cycles."""
        is_named = cycle.phased and bool(self.told)
        if not (is_named or self.latch.level == CRITICAL):
            return 1.0
        if cycle.contributions is None or len(cycle.contributions) != engine_type.cylinder_count:
            return 1.0
        count = len(cycle.contributions)
        order = np.argsort(engine_type.firing_deg) if cycle.phased else np.arange(count)
        shares = cycle.contributions[order]
        if engine_type.strokes == 4 and count % 2 == 0:
            shares = shares + 1 - np.roll(shares, count // 2)  # the wheel's errors come back a turn later
        elif not self.told:  # those errors then make some healthy cylinder look as weak
            return 1.0
        return float(shares[np.isin(order + 1, self.told)].min(initial=1) if is_named else shares.min())

    def _named(self) -> list[int]:
        counts = Counter(cylinder for *_, cylinder in self.recent)
        if counts.pop(None, 0) > len(self.recent) / 4:
            return []
        return sorted(
            cylinder
            for cylinder, count in counts.items()
            if cylinder and count > max(len(self.recent) / 4, 2)
        )

    def _report(self, cycle: CycleRow, engine_type: EngineType) -> list[AlertUpdate | Status]:
        hard, names = hard_rivals(cycle), dict(enumerate(engine_type.cylinder_names, 1))
        named = [] if hard else self._named()
        self.told, numbers = [*self.told, *named, *hard], named
        if not named and cycle.phased and cycle.contributions is not None:
            numbers = (np.flatnonzero(cycle.contributions < DEAD) + 1).tolist()
        cylinders = [names.get(number, str(number)) for number in numbers]
        where = f" of cylinder {(' and ' if named else ' or ').join(cylinders)}" if cylinders else ""
        span = self.cycles - self.recent[0][0] + 1
        evidence = f"The crank shows a misfire{where} in {len(self.recent)} of the last {span} cycles"
        rivals = [names.get(number, str(number)) for number in hard]
        evidence += f", unless cylinder {' or '.join(rivals)} fires hard" if rivals else ""
        # The driveline rings after the first misfires, which can make dips in another cylinder.
        is_certain = len(named) == 1 or (bool(named) and len(self.recent) >= SETTLED_COUNT)
        causes = [Cause(name, "combustion", is_certain, evidence, ADVICE["weak"]) for name in cylinders]
        causes += [Cause(name, "combustion", False, evidence, ADVICE["hard"]) for name in rivals]
        causes = causes or [Cause(None, "combustion", not cycle.phased, evidence, ADVICE["some_cylinder"])]
        update = AlertUpdate(
            "fault", "misfire", self.latch.level, evidence, self.latch.since_us, causes=causes
        )
        return [Status(None, "misfire", evidence), update]
