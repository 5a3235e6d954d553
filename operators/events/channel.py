"""Measures one channel's events, and looks for the causes of their changes."""

import msgspec
import numpy as np

from ...schemas.config.engine import EngineType
from ...schemas.packing import State
from ..alerts.updates import AlertUpdate
from ..conditions import Conditions
from ..monitor.baseline import WARM_BEND, Baseline
from .alignment import align, from_strongest, lags, shift
from .changes import UNTIMED_DEG, Changes
from .expected import FAMILIAR, READY_AFTER, can_clear, compare, learn
from .findings import Finding, Persistence
from .gates import angles_of, find_gates
from .lines import line_finding, strongest_line
from .look import Look
from .measuring import MOST_ERROR_DEG, VALVES, Events, Gate, measure
from .silent_valves import silent_valves
from .timing_causes import cylinder_timing, engine_timing, follows_warmth, without_moved_valves
from .uneven_valves import uneven_valves
from .unsent_load import Orders, is_same_load, without_wanderers
from .valve_causes import impact_finding, valve_findings
from .valve_wear import taken_for_load

VALVE_BY_LOAD_DEG, OTHER_BY_LOAD_DEG = 0.4, 1.0  # how far the range of load may move an event
DB_PER_DEG = 2
BY_WARMING = 3  # a warm-up moves combustion so many times further than the baseline expects of a measure
MOST_ODD_LOOKS = 4
MOST_UNTIMED = 0.25
USUAL_LOOKS = 50  # over which the untimed share and the orders are averaged
FIRST_LOOKS, COMPARE_EVERY = 20, 10  # valves are compared with each other at first, and then now and then
SAME_RATE = 0.02


class ChannelEvents(State):
    """Holds for one sample rate, and either with crank angle or without."""

    rate_hz: float
    angles: list[float]  # of the engine's type
    gates: list[Gate]
    template: np.ndarray | None  # that cycles are aligned to, where there is no crank angle
    baseline: Baseline  # of the gates' angles, and then their strengths
    untimed: np.ndarray  # for each gate, the share of the learned looks in which its event could not be timed
    first_line_db: float = 0.0  # the highest line while the baseline was learned
    recent: list[np.ndarray] = []  # the changes in the last three looks
    odd_looks: int = 0  # in a row, in which something stood out
    orders_db: np.ndarray | None = None  # the usual ones of late, if no load is sent

    @property
    def suspicious(self) -> bool:
        """A fault may have begun, so the next look should come soon, and this one should not be learned."""
        return 0 < self.odd_looks <= MOST_ODD_LOOKS

    @classmethod
    def found_in(cls, look: Look, engine_type: EngineType) -> "ChannelEvents":
        envelopes = look.envelopes()
        if not look.phased:
            envelopes = from_strongest(align(envelopes), engine_type.cycle_deg)
        gates = find_gates(envelopes, engine_type, phased=look.phased)
        template = None if look.phased else envelopes.mean(axis=0)
        baseline = Baseline.new(np.repeat([0.2, 0.6], len(gates)), warm_bend=WARM_BEND / BY_WARMING)
        return cls(look.rate_hz, angles_of(engine_type), gates, template, baseline, np.zeros(len(gates)))

    def suit(self, look: Look, engine_type: EngineType) -> bool:
        same_rate = abs(look.rate_hz / self.rate_hz - 1) < SAME_RATE
        return bool(self.gates) and same_rate and self.angles == angles_of(engine_type)

    def judge(
        self, look: Look, engine_type: EngineType, persistence: Persistence, *, uneven: bool, drifted: bool
    ) -> tuple[Changes, list[AlertUpdate]]:
        """`uneven` says that the crank shows a weak cylinder, which moves all events by a degree or more.

        `drifted` says that the monitor sees a change. Were that learned, the repair would look like a fault.
        """
        envelopes, at, ready = look.envelopes(), look.conditions(), self.baseline.count >= READY_AFTER
        at = msgspec.structs.replace(at, cold_head=BY_WARMING * at.cold_head)
        late = None if self.template is None else lags(envelopes, self.template)
        aligned = envelopes if late is None else shift(envelopes, late)
        events = measure(aligned, self.gates, engine_type.cycle_deg)
        changes, doubt = self._compare(events, at, engine_type, alerting=persistence.raised or drifted)
        if uneven or (at.load is None and self.baseline.load is not None):
            self.recent, self.odd_looks = [], 0
            return changes, persistence.update([], look.end_us, can_clear=False)

        findings, orders = [], look.orders()
        if ready:
            lasting = self._smooth(changes)
            if self.odd_looks or persistence.counts:
                has_loads = self.baseline.load is not None
                findings = _changed(lasting, engine_type, familiar=doubt < FAMILIAR and has_loads)
                if not findings and doubt < FAMILIAR:
                    findings = self._impact_with_no_load(lasting, orders, engine_type)
        learned = self.baseline.count
        if not findings and (learned < FIRST_LOOKS or learned % COMPARE_EVERY == 0 or persistence.counts):
            findings = uneven_valves(aligned, self.gates, engine_type)
        per_cycle, line_db = strongest_line(envelopes, late)
        if not ready:
            self.first_line_db = max(self.first_line_db, line_db)
        elif line := line_finding(per_cycle, line_db, self.first_line_db, look.rpm, engine_type.turns):
            findings.append(line)
        # A fault may be too faint to name at some loads, so what still stands out needs another cause.
        is_clear = can_clear(doubt, stands_out=bool(self.odd_looks)) and bool(findings or not self.odd_looks)
        updates = persistence.update(findings, look.end_us, can_clear=is_clear)
        if not (ready and (self.suspicious or persistence.counts or drifted)):
            self._learn(events, orders, at, doubt)
        return changes, updates

    def _compare(
        self, events: Events, at: Conditions, engine_type: EngineType, *, alerting: bool
    ) -> tuple[Changes, float]:
        """The changes, and the baseline's doubt at these conditions."""
        is_valve = np.array([gate.event in VALVES for gate in self.gates])
        by_load = np.where(is_valve, VALVE_BY_LOAD_DEG, OTHER_BY_LOAD_DEG)
        scales = np.concatenate([by_load, DB_PER_DEG * by_load])
        change, doubt = compare(self.baseline, at, _values(events), scales, alerting=alerting)
        change += taken_for_load(self.baseline, at, self.gates, engine_type)
        scatter_deg = np.maximum(self.baseline.scatter[: len(self.gates)], events.angle_error)
        error_deg = np.minimum(np.hypot(scatter_deg, doubt * by_load), UNTIMED_DEG - 1)
        error_deg[self.untimed > MOST_UNTIMED] = UNTIMED_DEG
        return Changes(self.gates, events, error_deg, *change.reshape(2, -1)), doubt

    def _smooth(self, changes: Changes) -> Changes:
        """The median of the last three looks."""
        latest = np.array([changes.angle_deg, changes.strength_db])
        self.recent = [*(self.recent or [np.zeros_like(latest)] * 2)[-2:], latest]
        self.odd_looks = self.odd_looks + 1 if changes.stand_out() else 0
        angle_deg, strength_db = np.sort(self.recent, axis=0)[1]
        return changes._replace(angle_deg=angle_deg, strength_db=strength_db)

    def _impact_with_no_load(
        self, changes: Changes, orders: Orders | None, engine_type: EngineType
    ) -> list[Finding]:
        if not orders or self.orders_db is None or not is_same_load(orders, self.orders_db, changes):
            return []
        changes = without_wanderers(changes, self.baseline.drift[: len(self.gates)])
        return [found] if (found := impact_finding(changes, engine_type)) else []

    def _learn(self, events: Events, orders: Orders | None, at: Conditions, doubt: float) -> None:
        learn(self.baseline, at, _values(events), doubt)
        step = 1 / min(self.baseline.count, USUAL_LOOKS)
        self.untimed += step * ((events.angle_error > MOST_ERROR_DEG) - self.untimed)
        if orders:
            usual_db = orders.level_db if self.orders_db is None else self.orders_db
            self.orders_db = usual_db + step * (orders.level_db - usual_db)


def _values(events: Events) -> np.ndarray:
    return np.concatenate([events.angle_deg, events.strength_db])


def _changed(changes: Changes, engine_type: EngineType, *, familiar: bool) -> list[Finding]:
    """Load and warmth move all that combustion is heard in, so that is judged only at familiar conditions."""
    if silent := silent_valves(changes, engine_type):
        return silent
    changes = without_moved_valves(changes, engine_type)
    if not familiar or follows_warmth(changes):
        return valve_findings(changes, engine_type, mixed=False)
    timing = engine_timing(changes)
    valves = valve_findings(changes, engine_type, mixed=not timing)
    found = timing or (
        None if valves else cylinder_timing(changes, engine_type) or impact_finding(changes, engine_type)
    )
    return [found, *valves] if found else valves
