"""A row for each working cycle, from one engine's tooth times."""

from functools import lru_cache

import msgspec
import numpy as np

from ...schemas.config.engine import EngineType
from ...schemas.packing import State
from ...schemas.signals import SECOND, Crank, SensorProblem
from ...schemas.tables.crank import CycleRow
from .counter import Cycle, ToothCounter
from .half_orders import DEAD, MANY_CYLINDERS, HalfOrders, suits
from .misfire import MisfireJudge, Verdict
from .single_cylinder import judge_single
from .wheel_check import WheelCheck


class CrankTracker(State):
    counter: ToothCounter = msgspec.field(default_factory=ToothCounter)
    judge: MisfireJudge = msgspec.field(default_factory=MisfireJudge)
    half_orders: HalfOrders = msgspec.field(default_factory=HalfOrders)
    wheel_check: WheelCheck = msgspec.field(default_factory=WheelCheck)

    def push(self, crank: Crank, engine_type: EngineType) -> list[CycleRow]:
        """Take the next message with teeth, and give the cycles that it completes."""
        wheel = self.counter.wheel
        cycles = self.counter.push(crank, engine_type)
        if wheel and self.counter.wheel not in (None, wheel):
            self.judge = MisfireJudge()
        self.wheel_check.add(crank, cycles, engine_type)
        return [self._row(crank.engine, cycle, engine_type, crank.load) for cycle in cycles]

    def finish(self, engine: str, engine_type: EngineType) -> list[CycleRow]:
        """Emit a whole cycle that still waits for the teeth after it, when none will come."""
        return [self._row(engine, cycle, engine_type) for cycle in self.counter.finish(engine_type)]

    def problem_change(self, engine: str, t_us: int) -> SensorProblem | None:
        """Says once that the teeth no longer fit the wheel, and once that they fit again."""
        check = self.wheel_check
        if check.problem == check.reported:
            return None
        check.reported = check.problem
        return SensorProblem(engine, None, t_us, "wheel", check.problem)

    def _row(self, engine: str, cycle: Cycle, engine_type: EngineType, load: float | None = None) -> CycleRow:
        rpm = 60 * SECOND * engine_type.turns / (cycle.end_us - cycle.start_us)
        phased = cycle.cam and engine_type.tdc_deg is not None
        row = CycleRow(engine, cycle.start_us, cycle.end_us, rpm, phased, None, False, None)
        again = self.judge.upset
        if verdict := self._verdict(cycle, engine_type, phased=phased):
            row.ripple = round(4 * verdict.ripple * rpm) / 4 if engine_type.cylinder_count else None
            row.contributions, row.misfire = verdict.contributions, verdict.misfired is not None
            if phased:
                places = _places(engine_type.firing_deg)
                if verdict.contributions is not None:
                    row.contributions = verdict.contributions[places]
                if verdict.misfired is not None:
                    row.cylinder = places.tolist().index(verdict.misfired) + 1
        if suits(cycle.geometry):
            if cycle.geometry.segments >= MANY_CYLINDERS:
                row.cylinder = None  # a long crank twists, which moves a sudden dip to another cylinder
            row.contributions = self.half_orders.contributions(
                cycle, load, engine_type.firing_deg if phased else None
            )
            if row.contributions is not None and len(dead := np.flatnonzero(row.contributions < DEAD)):
                alone = phased and np.count_nonzero(row.contributions != 1) == 1
                row.misfire, row.cylinder = True, int(dead[0]) + 1 if alone else None
            elif row.misfire and again and self.half_orders.is_calm:
                # A dip that stays while no push is missing is the crank's resonance, at a new speed.
                row.misfire, row.cylinder = False, None
                self.judge = MisfireJudge(phased, cycle.geometry.segments)
        return row

    def _verdict(self, cycle: Cycle, engine_type: EngineType, *, phased: bool) -> Verdict | None:
        geometry = cycle.geometry
        if engine_type.strokes == 4 and geometry.segments == 1:
            return judge_single(cycle)
        if (phased, geometry.segments) != (self.judge.phased, self.judge.segments):
            self.judge, self.half_orders = MisfireJudge(phased, geometry.segments), HalfOrders()
        elif not cycle.continues:
            self.half_orders.resume(phased=phased)
            # The baseline holds the wheel's errors, so it needs the same teeth under the same pushes.
            same_teeth = geometry.repeat * engine_type.turns == geometry.teeth
            if same_teeth and (phased or geometry.segments % engine_type.turns == 0):
                self.judge.resume()
            else:
                self.judge = MisfireJudge(phased, geometry.segments)
        lasting = bool(engine_type.cylinder_count) and not suits(geometry)
        return self.judge.judge(cycle, lasting=lasting)


@lru_cache(maxsize=256)
def _places(firing_deg: tuple[float, ...]) -> np.ndarray:
    """How many firings after cylinder 1 each cylinder comes."""
    return np.argsort(np.argsort(firing_deg, kind="stable"))
