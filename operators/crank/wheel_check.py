"""Notices teeth that give no cycles, since misfires can't be found in them."""

from ...schemas.config.engine import EngineType
from ...schemas.packing import State
from ...schemas.signals import SECOND, Crank
from .counter import Cycle

UNFIT_S, UNFIT_EDGES = 3.0, 200  # both must pass, so that a slow start or stray edges at rest are no problem
_UNKNOWN = (
    "The crank wheel was not recognised from its teeth, so misfires are not looked for. "
    "Describe it with `wheel` in the engine's type"
)
_UNFIT = (
    "The crank teeth don't fit the `wheel` of the engine's type, so misfires are not looked for. "
    "Check `wheel`, the sensor's gap and its wiring, and that `t` comes from the timer that times the teeth"
)


class WheelCheck(State):
    """The counts rise with each message, and fall as cycles are found."""

    unfit_s: float = 0.0
    unfit_edges: int = 0
    problem: str | None = None
    reported: str | None = None

    def add(self, crank: Crank, cycles: list[Cycle], engine_type: EngineType) -> None:
        if crank.teeth_s is None or not len(crank.teeth_s):
            return
        # Twice, so that teeth which give cycles for over half of the time are good enough.
        fitted_s = 2 * sum(cycle.end_us - cycle.start_us for cycle in cycles) / SECOND
        fitted_edges = 2 * sum(cycle.geometry.teeth for cycle in cycles)
        span_s = float(crank.teeth_s[-1] - crank.teeth_s[0]) * (1 + 1 / max(len(crank.teeth_s) - 1, 1))
        self.unfit_s = min(max(self.unfit_s + span_s - fitted_s, 0), UNFIT_S)
        self.unfit_edges = min(max(self.unfit_edges + len(crank.teeth_s) - fitted_edges, 0), UNFIT_EDGES)
        if cycles and not self.unfit_s:
            self.problem = None
        elif (self.unfit_s, self.unfit_edges) == (UNFIT_S, UNFIT_EDGES):
            self.problem = _UNFIT if engine_type.wheel else _UNKNOWN
