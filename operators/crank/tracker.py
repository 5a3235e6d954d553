"""A row for each working cycle, from one engine's tooth times."""

import msgspec

from ...schemas.engine import EngineType
from ...schemas.signals import SECOND, Crank
from ...schemas.tables.crank import CycleRow
from .counter import Cycle, ToothCounter


class CrankTracker(msgspec.Struct):
    counter: ToothCounter = msgspec.field(default_factory=ToothCounter)

    def push(self, crank: Crank, engine_type: EngineType) -> list[CycleRow]:
        """Take the next message with teeth, and give the cycles that it completes."""
        return [
            self._row(crank.engine, cycle, engine_type) for cycle in self.counter.push(crank, engine_type)
        ]

    def finish(self, engine: str, engine_type: EngineType) -> list[CycleRow]:
        """Give up a whole cycle that still waits for the teeth after it, when none will come."""
        return [self._row(engine, cycle, engine_type) for cycle in self.counter.finish(engine_type)]

    def _row(self, engine: str, cycle: Cycle, engine_type: EngineType) -> CycleRow:
        rpm = 60 * SECOND * engine_type.turns / (cycle.end_us - cycle.start_us)
        phased = cycle.cam and engine_type.tdc_deg is not None
        return CycleRow(engine, cycle.start_us, cycle.end_us, rpm, phased, None, False, None)
