"""A row for each working cycle, from one engine's tooth times."""

import msgspec
import numpy as np

from ...schemas.config.engine import EngineType, Wheel
from ...schemas.packing import State
from ...schemas.signals import Crank, SensorProblem
from ...schemas.tables.crank import CycleRow
from .counter import Cycle, ToothCounter
from .half_order_jumps import HalfOrderJumps
from .half_order_split import HalfOrderSplit
from .half_orders import DEAD, MANY_CYLINDERS, WEAK, HalfOrders, phasors_of, suits
from .misfire import MisfireJudge, Verdict
from .single_cylinder import judge_single
from .uneven_firing import UnevenFiring, is_irregular
from .uneven_misfire import UnevenMisfires
from .wheel_check import WheelCheck
from .witness import NO_WITNESS, Witness, call_witness

DOUBTED = 4  # sudden misfires in a row, after which a new speed or load must have changed the twist
Loaded = tuple[CycleRow, float | None, Witness]  # a cycle with its load, and what order 0.5 bears out


class CrankTracker(State):
    counter: ToothCounter = msgspec.field(default_factory=ToothCounter)
    judge: MisfireJudge = msgspec.field(default_factory=MisfireJudge)
    half_orders: HalfOrders = msgspec.field(default_factory=HalfOrders)
    wheel_check: WheelCheck = msgspec.field(default_factory=WheelCheck)
    judged_wheel: Wheel | None = None
    uneven: UnevenFiring | None = None
    jumps: HalfOrderJumps | None = None
    split: HalfOrderSplit | None = None
    uneven_misfires: UnevenMisfires | None = None

    def push(self, crank: Crank, engine_type: EngineType) -> list["Counted"]:
        """Take the next message with teeth, and give the cycles that it completes."""
        cycles = self.counter.push(crank, engine_type)
        self.wheel_check.add(crank, cycles, engine_type)
        return [Counted(self, crank.engine, engine_type, cycle, crank.load) for cycle in cycles]

    def finish(self, engine: str, engine_type: EngineType) -> list["Counted"]:
        """Emit a whole cycle that still waits for the teeth after it, when none will come."""
        return [Counted(self, engine, engine_type, cycle) for cycle in self.counter.finish(engine_type)]

    def reset(self) -> None:
        """After work on the engine, its past no longer holds."""
        self.half_orders.reset()
        self.uneven = None

    def problem_change(self, engine: str, t_us: int) -> SensorProblem | None:
        """Says once that the teeth no longer fit the wheel, and once that they fit again."""
        check = self.wheel_check
        if check.problem == check.reported:
            return None
        check.reported = check.problem
        return SensorProblem(engine, None, t_us, "wheel", check.problem)

    def row(self, engine: str, engine_type: EngineType, cycle: Cycle, load: float | None) -> Loaded:
        """Judge the next cycle."""
        geometry, rpm, phased = cycle.geometry, cycle.rpm, cycle.phased
        is_counted, has_half_orders = bool(engine_type.cylinder_count), suits(geometry)
        if geometry.wheel is not self.judged_wheel:
            if self.judged_wheel not in (None, geometry.wheel):
                self.judge = MisfireJudge()
            self.judged_wheel = geometry.wheel
        row = CycleRow(engine, cycle.start_us, cycle.end_us, rpm, phased, None, False, None)
        again, witness = self.judge.upset, NO_WITNESS
        if verdict := self._verdict(cycle, is_counted and not has_half_orders):
            if verdict.contributions is not None and geometry.cycle_deg == 720 > geometry.pattern_deg:
                witness = call_witness(verdict, cycle, self.judge, self.half_orders)
            row.ripple = round(4 * verdict.ripple * rpm) / 4 if is_counted else None
            row.contributions = verdict.contributions
            row.misfire = verdict.misfired is not None or verdict.unplaced
            if phased and verdict.contributions is not None:
                row.contributions = verdict.contributions[geometry.places]
            if phased and verdict.misfired is not None:
                row.cylinder = geometry.places.tolist().index(verdict.misfired) + 1
        if has_half_orders:
            self._add_half_orders(row, cycle, load, engine_type.firing_deg if phased else None, again=again)
        elif is_irregular(geometry):
            self._add_uneven_firing(row, cycle)
        return row, load, witness

    def _verdict(self, cycle: Cycle, lasting: bool) -> Verdict | None:
        geometry, phased = cycle.geometry, cycle.phased
        if geometry.segments == 1 and geometry.cycle_deg == 720:
            return judge_single(cycle)
        if is_irregular(geometry):
            self.uneven_misfires = self.uneven_misfires or UnevenMisfires()
            return self.uneven_misfires.judge(cycle)
        if phased != self.judge.phased or geometry.segments != self.judge.segments:
            self.judge, self.half_orders = MisfireJudge(phased, geometry.segments), HalfOrders()
        elif self.judge.doubted >= DOUBTED:
            self.judge = MisfireJudge(phased, geometry.segments)
        if not cycle.continues:
            self.half_orders.resume(phased=phased)
            # The baseline holds the wheel's errors, so it needs the same teeth under the same pushes.
            turns = geometry.cycle_deg // 360
            if geometry.repeat * turns == geometry.teeth and (phased or geometry.segments % turns == 0):
                self.judge.resume()
            else:
                self.judge = MisfireJudge(phased, geometry.segments)
        return self.judge.judge(cycle, lasting)

    def _add_half_orders(
        self,
        row: CycleRow,
        cycle: Cycle,
        load: float | None,
        firing_deg: tuple[float, ...] | None,
        *,
        again: bool,
    ) -> None:
        """`again` says that the cycle before it had a misfire."""
        if cycle.geometry.segments >= MANY_CYLINDERS:
            row.cylinder = None  # a long crank twists, which moves a sudden dip to another cylinder
        phasors = phasors_of(cycle)
        shares = None if phasors is None else self.half_orders.contributions(cycle, phasors, load, firing_deg)
        row.contributions = shares
        # Without a cam mark there is no alert for a weak cylinder, so one counts as a misfire.
        is_dead = shares is not None and min(shares.data) < (DEAD if row.phased else WEAK)
        if row.misfire and again and not is_dead and self.half_orders.is_calm:
            # A dip that stays while no push is missing is the crank's resonance, at a new speed.
            row.misfire, self.judge = False, MisfireJudge(row.phased, cycle.geometry.segments)
        self.jumps, self.split = self.jumps or HalfOrderJumps(), self.split or HalfOrderSplit()
        is_single = self.jumps.add(cycle, phasors, has_dip=row.misfire)
        row.misfire = self.split.add(cycle, phasors) or is_single or is_dead
        if shares is not None and is_dead:
            alone = row.phased and np.count_nonzero(shares != 1) == 1
            row.cylinder = int(shares.argmin()) + 1 if alone else None
        elif not is_single:
            row.cylinder = None

    def _add_uneven_firing(self, row: CycleRow, cycle: Cycle) -> None:
        uneven = self.uneven = self.uneven or UnevenFiring()
        uneven.add(cycle)
        if uneven.is_dead and cycle.times_s is not None:
            is_dead = np.isin(cycle.geometry.places, uneven.dead if row.phased else [])
            row.misfire, row.cylinder = True, int(is_dead.argmax()) + 1 if is_dead.sum() == 1 else None
            row.contributions = (~is_dead).astype(np.float32) if is_dead.any() else None


class Counted(msgspec.Struct, gc=False):
    """A cycle as its teeth were counted. That is enough to cut a window, so it is judged in a later step."""

    tracker: CrankTracker
    engine: str
    engine_type: EngineType
    cycle: Cycle
    load: float | None = None
    result: Loaded | None = None

    def judged(self) -> Loaded:
        """The cycles of one tracker must be asked in their order."""
        if self.result is None:
            self.result = self.tracker.row(self.engine, self.engine_type, self.cycle, self.load)
        return self.result
