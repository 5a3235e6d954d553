"""An engine's speed, load and coolant over time, from whichever messages give them."""

import msgspec

from ...schemas.config.engine import EngineType
from ...schemas.limits import MAX_LOAD, STOPPED_BELOW_RPM
from ...schemas.packing import State
from ...schemas.signals import Context, Crank
from ..crank.tracker import Counted
from .outliers import is_in_doubt
from .readings import REORDER_US, Readings

_KEPT_STOPS = 16


class EngineReadings(State):
    crank_rpm: Readings = msgspec.field(default_factory=Readings)
    controller_rpm: Readings = msgspec.field(default_factory=Readings)
    tooth_rpm: Readings = msgspec.field(default_factory=Readings)
    load: Readings = msgspec.field(default_factory=Readings)
    coolant_c: Readings = msgspec.field(default_factory=Readings)
    stops_us: list[int] = []  # the last reading of each recent standstill
    is_stopped: bool = False  # by the speed that arrived last
    added: int = 0  # messages since the last `forget`

    @property
    def readings(self) -> tuple[Readings, ...]:
        return self.crank_rpm, self.controller_rpm, self.tooth_rpm, self.load, self.coolant_c

    def add(self, message: Crank | Context, engine_type: EngineType) -> int:
        """Store a message's readings, and return how many speeds it shows to be outliers."""
        self.added += 1
        t_us, load, speeds = message.t_us, message.load, self.crank_rpm
        if type(message) is Context:
            kw, rated_kw, speeds = message.kw, engine_type.rated_kw, self.controller_rpm
            if load is None and kw is not None and rated_kw and kw <= MAX_LOAD * rated_kw:
                load = max(kw / rated_kw, 0.0)
            if message.coolant_c is not None:
                self.coolant_c.add(t_us, message.coolant_c)
        elif message.rpm is None and message.teeth_s is not None and not len(message.teeth_s):
            self._add_speed(self.tooth_rpm, t_us, 0.0)
        if load is not None:
            self.load.add(t_us, load)
        return 0 if message.rpm is None else self._add_speed(speeds, t_us, message.rpm)

    def with_load(self, crank: Crank) -> Crank:
        """The message with the load that was last read."""
        if not self.load.values:
            return crank
        return msgspec.structs.replace(crank, load=self.load.held_at(crank.t_us, crank.t_us))

    def add_cycles(self, found: list[Counted]) -> None:
        for counted in found:
            cycle = counted.cycle
            self._add_speed(self.tooth_rpm, (cycle.start_us + cycle.end_us) // 2, cycle.rpm)

    def rpm_at(self, t_us: float, since_us: int, late: bool, patient: bool) -> float | Readings | None:
        """The speed by the best source with a reading nearby, or else the best whose last reading holds.

        If `patient`, a source whose next reading could still change the speed is returned in its place.
        """
        held, is_heard = None, False
        for speeds in (self.crank_rpm, self.controller_rpm, self.tooth_rpm):
            if speeds.times_us:
                if (rpm := speeds.value_at(t_us, since_us, late, patient, True)) is not None:
                    return rpm
                rpm, is_heard = speeds.held_at(t_us, since_us), True
                if rpm is not None and speeds.is_near(t_us):
                    return rpm
                held = rpm if held is None else held
        return self.crank_rpm if patient and not (is_heard or self.crank_rpm.overdue) else held

    def doubts_stop(self) -> bool:
        """Whether the latest stop may yet prove to be an outlier, or to have signal that is on its way."""
        heard = [each for each in (self.crank_rpm, self.controller_rpm, self.tooth_rpm) if each.times_us]
        return all(each.received_us < REORDER_US for each in heard) or any(
            is_in_doubt(each.times_us, each.values, len(each.values)) for each in heard
        )

    def forget(self, cursors_us: list[int]) -> None:
        """Drop the readings that no window can need. Uncut signal starts at `cursors_us`."""
        self.added = 0
        for readings in self.readings:
            readings.forget(cursors_us)

    def _add_speed(self, speeds: Readings, t_us: int, rpm: float) -> int:
        dropped_us = speeds.add_speed(t_us, rpm)
        if is_stopped := rpm < STOPPED_BELOW_RPM:
            self.stops_us = [*self.stops_us[-_KEPT_STOPS : -1 if self.is_stopped else None], t_us]
        self.is_stopped = is_stopped
        return len(dropped_us)
