"""What an engine's controller has said of its speed, load and coolant."""

import msgspec

from ...schemas.config.engine import EngineType
from ...schemas.limits import MAX_LOAD
from ...schemas.packing import State
from ...schemas.signals import Context
from .readings import Readings


class Conditions(State, gc=False):
    controller_rpm: Readings = msgspec.field(default_factory=Readings)
    load: Readings = msgspec.field(default_factory=Readings)
    coolant_c: Readings = msgspec.field(default_factory=Readings)

    def add(self, context: Context, engine_type: EngineType) -> None:
        load, rated_kw = context.load, engine_type.rated_kw
        if load is None and context.kw is not None and rated_kw and context.kw <= MAX_LOAD * rated_kw:
            load = max(context.kw / rated_kw, 0.0)
        for readings, value in zip(self._all, (context.rpm, load, context.coolant_c), strict=True):
            if value is not None:
                readings.add(context.t_us, value)

    def are_settled(self, t_us: int, run_start_us: int) -> bool:
        return self.load.is_settled(t_us, run_start_us) and self.coolant_c.is_settled(t_us, run_start_us)

    def stop_waiting(self) -> None:
        for readings in self._all:
            readings.overdue = True

    def forget(self, cursors_us: list[int]) -> None:
        for readings in self._all:
            readings.forget(cursors_us)

    @property
    def _all(self) -> tuple[Readings, ...]:
        return self.controller_rpm, self.load, self.coolant_c
