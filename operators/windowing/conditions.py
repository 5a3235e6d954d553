"""An engine's speed, load and coolant over time, from whichever messages give them."""

import msgspec

from ...schemas.config.engine import EngineType
from ...schemas.limits import MAX_LOAD, STOPPED_BELOW_RPM
from ...schemas.packing import State
from ...schemas.signals import Context, Crank
from ...schemas.tables.crank import CycleRow
from .outliers import is_in_doubt
from .readings import REORDER_US, TIDY_EVERY, Readings

_KEPT_STOPS = 16


class Conditions(State, gc=False):
    crank_rpm: Readings = msgspec.field(default_factory=Readings)
    controller_rpm: Readings = msgspec.field(default_factory=Readings)
    tooth_rpm: Readings = msgspec.field(default_factory=Readings)
    load: Readings = msgspec.field(default_factory=Readings)
    coolant_c: Readings = msgspec.field(default_factory=Readings)
    stops_us: list[int] = []  # the last reading of each recent standstill
    is_stopped: bool = False  # by the speed that arrived last

    @property
    def speeds(self) -> tuple[Readings, ...]:
        """The better source comes first."""
        return self.crank_rpm, self.controller_rpm, self.tooth_rpm

    @property
    def readings(self) -> tuple[Readings, ...]:
        return self.crank_rpm, self.controller_rpm, self.tooth_rpm, self.load, self.coolant_c

    def add(self, message: Crank | Context, engine_type: EngineType) -> int:
        """Store a message's readings, and return how many speeds it shows to be outliers."""
        t_us, load, speeds = message.t_us, message.load, self.crank_rpm
        if isinstance(message, Context):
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

    def add_cycle(self, cycle: CycleRow) -> None:
        self._add_speed(self.tooth_rpm, (cycle.start + cycle.end) // 2, cycle.rpm)

    def rpm_at(self, t_us: float, since_us: int) -> float | None:
        """From the best source that has a reading nearby, or else the best whose last reading holds."""
        held = None
        for speeds in self.speeds:
            if speeds.times_us:
                rpm = speeds.interpolated_at(t_us, since_us)
                if rpm is not None and speeds.is_near(t_us):
                    return rpm
                held = rpm if held is None else held
        return held

    def awaited_speed(self, t_us: float, since_us: int, late: bool) -> Readings | None:
        """The source whose next reading could still change the speed at this time."""
        is_heard = False
        for speeds in self.speeds:
            if speeds.times_us:
                if not speeds.is_settled(t_us, since_us, late, interpolated=True):
                    return speeds
                if speeds.is_near(t_us):
                    return None
                is_heard = True
        return None if is_heard or self.crank_rpm.overdue else self.crank_rpm

    def awaited_context(self, t_us: float, since_us: int, late: bool) -> Readings | None:
        if not self.load.is_settled(t_us, since_us, late):
            return self.load
        return None if self.coolant_c.is_settled(t_us, since_us, late) else self.coolant_c

    def doubts_stop(self) -> bool:
        """Whether the latest stop may yet prove to be an outlier, or to have signal that is on its way."""
        heard = [each for each in self.speeds if each.times_us]
        return all(each.received_us < REORDER_US for each in heard) or any(
            is_in_doubt(each.times_us, each.values, len(each.values)) for each in heard
        )

    def untidy(self) -> list[Readings]:
        return [readings for readings in self.readings if readings.added >= TIDY_EVERY]

    def _add_speed(self, speeds: Readings, t_us: int, rpm: float) -> int:
        dropped_us = speeds.add_speed(t_us, rpm)
        was_stopped, self.is_stopped = self.is_stopped, rpm < STOPPED_BELOW_RPM
        if self.is_stopped:
            self.stops_us = [*self.stops_us[-_KEPT_STOPS : -1 if was_stopped else None], t_us]
        return len(dropped_us)
