"""Notices teeth that give no sound cycles, since misfires can't be found in them."""

from ...schemas.config.engine import EngineType
from ...schemas.packing import State
from ...schemas.signals import SECOND, Crank
from .counter import Cycle

UNFIT_S, UNFIT_EDGES = 3.0, 200  # both must pass, so that a slow start or stray edges at rest are no problem
# What a cycle makes up for, in its own length: sound cycles for half of the time are enough.
SOUND, DAMAGED = 2.0, 0.8
SLIP_S = 1.0  # is lost when the cam mark slips against the count, as the judge must learn again
_UNKNOWN = (
    "The crank wheel was not recognised from its teeth, so misfires are not looked for. "
    "Describe it with `wheel` in the engine's type"
)
_UNFIT = (
    "The crank teeth don't fit the `wheel` of the engine's type, so misfires are not looked for. "
    "Check `wheel` and its count of teeth, the sensors' gaps and wiring, "
    "and that `t` comes from the timer that times the teeth"
)


class WheelCheck(State):
    """The counts rise with each message, and fall as cycles are found."""

    unfit_s: float = 0.0
    unfit_edges: int = 0
    problem: str | None = None
    reported: str | None = None
    phased: bool = False  # the last cycle

    def add(self, crank: Crank, cycles: list[Cycle], engine_type: EngineType) -> None:
        if (teeth_s := crank.teeth_s) is None or not (edges := len(teeth_s)):
            return
        unfit_s = self.unfit_s + (teeth_s.item(-1) - teeth_s.item(0)) * (edges / (edges - 1 or 1))
        unfit_edges = self.unfit_edges + edges
        for cycle in cycles:
            cycle_s, worth = (
                (cycle.end_us - cycle.start_us) / SECOND,
                DAMAGED if cycle.times_s is None else SOUND,
            )
            if self.phased and not cycle.phased and cycle.continues:
                worth = -SLIP_S / cycle_s
            self.phased = cycle.phased
            unfit_s -= worth * cycle_s
            unfit_edges -= round(worth * cycle.geometry.teeth)
        self.unfit_s = min(unfit_s, UNFIT_S) if unfit_s > 0 else 0
        self.unfit_edges = min(unfit_edges, UNFIT_EDGES) if unfit_edges > 0 else 0
        if cycles and not self.unfit_s:
            self.problem = None
        elif self.unfit_s == UNFIT_S and self.unfit_edges == UNFIT_EDGES:
            self.problem = _UNFIT if engine_type.wheel else _UNKNOWN
