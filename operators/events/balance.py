"""Watches how evenly an engine's cylinders work."""

import math
from bisect import bisect_right
from collections.abc import Mapping

import msgspec
import numpy as np

from ...schemas.config.engine import EngineType, Wheel
from ...schemas.packing import State
from ...schemas.signals import SECOND
from ...schemas.tables.crank import CycleRow
from ..alerts.fault_load import FaultLoad
from ..alerts.updates import AlertUpdate
from ..conditions import Conditions
from ..crank.geometry import geometry_of
from ..crank.half_orders import DEAD, hard_rivals, suits
from ..crank.witness import NO_WITNESS, Witness
from ..monitor.baseline import Baseline
from .balance_causes import LEAST_CHANGE, changed_cylinder, marked_cylinder, uneven_cylinder
from .exhaust import OddExhaust
from .expected import can_clear, compare, learn
from .findings import Finding, Persistence
from .gates import angles_of

CYCLES, FEWEST_CYCLES = 40, 10  # in a look
STEADY = 0.03  # of the speed
BY_LOAD = 0.15  # how far the range of load may move a contribution, through the wheel's errors
MOST_SWITCHES = 32
ANY_WHEEL = Wheel(60)


class BalanceWatch(State):
    cycles: list[CycleRow] = []  # since the last look
    newest_us: int = 0
    angles: list[float] = []  # of the engine's type, for which the baseline holds
    baseline: Baseline | None = None
    persistence: Persistence = msgspec.field(default_factory=Persistence)
    switches_us: list[int] = []  # the last times at which firing turned uneven, and even again, in turn
    load: float | None = None  # in the last cycle
    shown: FaultLoad = msgspec.field(default_factory=FaultLoad)
    witness: Witness = msgspec.field(default_factory=Witness)  # of the last cycle that was judged

    def uneven_at(self, time_us: int) -> bool:
        return bisect_right(self.switches_us, time_us) % 2 == 1

    def set_back(self) -> None:
        """The crank's clock was set back."""
        self.cycles, self.newest_us, self.switches_us = [], 0, []

    def add(
        self,
        cycle: CycleRow,
        engine_type: EngineType,
        exhausts: Mapping[str, OddExhaust],
        load: float | None = None,
        witness: Witness = NO_WITNESS,
    ) -> list[AlertUpdate]:
        if cycle.start < self.newest_us - SECOND:  # a backlog
            return []
        updates, self.newest_us = [], cycle.start
        if self.cycles and (cycle.start != self.cycles[-1].end or len(self.cycles) == CYCLES):
            updates = self._look(cycle.start, engine_type, exhausts)
        elif self.cycles and abs(cycle.rpm / self.cycles[0].rpm - 1) > STEADY:
            self.cycles = []
        self.cycles.append(cycle)
        self.load, self.witness = load, self.witness if cycle.contributions is None else witness
        return updates

    def _look(
        self, time_us: int, engine_type: EngineType, exhausts: Mapping[str, OddExhaust]
    ) -> list[AlertUpdate]:
        cycles, self.cycles = [cycle for cycle in self.cycles if cycle.contributions is not None], []
        if len(cycles) < FEWEST_CYCLES:
            return []
        count, found, is_clear = len(engine_type.firing_order), None, False
        # A misfire has an alert of its own, but an exhaust temperature may settle a doubt that it leaves.
        misfires = [cycle for cycle in cycles if cycle.misfire and not (exhausts and hard_rivals(cycle))]
        misfiring = len(misfires) > len(cycles) / 10
        # On a large V engine, only the mean push tells whose misfires come and go.
        is_unplaced = suits(geometry_of(ANY_WHEEL, engine_type)) if misfiring else False
        is_unplaced = is_unplaced and sum(map(_is_placed, misfires)) <= len(cycles) / 10
        if (
            (is_unplaced or not misfiring)
            and count > 2
            and all(
                c.phased and c.contributions is not None and len(c.contributions) == count for c in cycles
            )
        ):
            found, is_clear = self._judge(cycles, engine_type, exhausts)
        if bool(misfiring or found) != len(self.switches_us) % 2:
            self.switches_us = [*self.switches_us[2 * (len(self.switches_us) > MOST_SWITCHES) :], time_us]
        if found:
            self.shown = self.shown if self.persistence.counts else FaultLoad()
            self.shown.add(self.load)
        is_clear = is_clear and self.shown.would_show_at(self.load)
        return self.persistence.update([found] if found else [], time_us, can_clear=is_clear)

    def _judge(
        self, cycles: list[CycleRow], engine_type: EngineType, exhausts: Mapping[str, OddExhaust]
    ) -> tuple[Finding | None, bool]:
        """The finding, and whether the conditions are familiar enough to clear an alert."""
        contributions = np.median(np.array([cycle.contributions for cycle in cycles], float), axis=0)
        if suits(geometry_of(ANY_WHEEL, engine_type)):  # these are already set against the engine's past
            return marked_cylinder(contributions, engine_type, exhausts), True
        if self.baseline is None or self.angles != angles_of(engine_type):
            self.baseline, self.angles = (
                Baseline.new(np.full(len(contributions), 0.01)),
                angles_of(engine_type),
            )
        # The firing ripple stands in for the load, which need not be known.
        ripple = sum(cycle.ripple or 0 for cycle in cycles) / len(cycles)
        at = Conditions(cycles[-1].end, cycles[-1].rpm, math.log(ripple + 2))
        change, doubt = compare(self.baseline, at, contributions, BY_LOAD, alerting=self.persistence.raised)
        ready, error = math.isfinite(doubt), np.hypot(self.baseline.scatter, BY_LOAD * doubt)
        found = changed_cylinder(contributions, change, error, engine_type, exhausts) if ready else None
        found = found or uneven_cylinder(contributions, self.witness, engine_type, exhausts)
        if not (found or self.persistence.counts):  # or the repair of a first-day fault would look like one
            learn(self.baseline, at, contributions, doubt)
        return found, not ready or can_clear(doubt, stands_out=bool(np.abs(change).max() > LEAST_CHANGE))


def _is_placed(misfire: CycleRow) -> bool:
    """Whether the `misfire` alert can give cylinders for it."""
    return bool(misfire.cylinder) or (
        misfire.contributions is not None and misfire.contributions.min() < DEAD
    )
