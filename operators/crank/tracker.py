"""A row for each working cycle, from one engine's tooth times."""

from functools import lru_cache

import msgspec
import numpy as np

from ...schemas.config.engine import EngineType
from ...schemas.signals import SECOND, Crank
from ...schemas.tables.crank import CycleRow
from .counter import Cycle, ToothCounter
from .misfire import MisfireJudge


class CrankTracker(msgspec.Struct):
    counter: ToothCounter = msgspec.field(default_factory=ToothCounter)
    judge: MisfireJudge = msgspec.field(default_factory=MisfireJudge)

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
        row = CycleRow(engine, cycle.start_us, cycle.end_us, rpm, phased, None, False, None)
        if not cycle.continues or (phased, cycle.layout.segments) != (self.judge.phased, self.judge.segments):
            self.judge = MisfireJudge(phased, cycle.layout.segments)
        counted = bool(engine_type.cylinders or engine_type.firing_order)
        if verdict := self.judge.judge(cycle, counted=counted):
            row.ripple = round(4 * verdict.ripple * rpm) / 4 if counted else None
            row.contributions, row.misfire = verdict.contributions, verdict.misfired is not None
            if phased and verdict.contributions is not None:
                places = _places(engine_type.firing_order)
                row.contributions = verdict.contributions[places]
                if verdict.misfired is not None:
                    row.cylinder = places.tolist().index(verdict.misfired) + 1
        return row


@lru_cache(maxsize=256)
def _places(firing_order: tuple[int, ...]) -> np.ndarray:
    """How many firings after cylinder 1 each cylinder comes."""
    return (np.argsort(firing_order) - firing_order.index(1)) % len(firing_order)
