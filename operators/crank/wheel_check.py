"""Notices teeth that give no sound cycles, since misfires can't be found in them."""

import numpy as np

from ...schemas.config.engine import EngineType, Wheel
from ...schemas.packing import State
from ...schemas.signals import SECOND, Crank
from .counter import Cycle

UNFIT_S, UNFIT_EDGES = 3.0, 200  # both must pass, so that a slow start or stray edges at rest are no problem
# What a cycle makes up for, in its own length: sound cycles for half of the time are enough.
SOUND, DAMAGED = 2.0, 0.8
SLIP_S = 1.0  # is lost when the cam mark slips against the count, as the judge must learn again
CRANKING_RPM, CRANKING_S = 350, 60  # on the starter, speed may swing too far for the teeth to be counted
RING_GEAR_TEETH, MOST_MISCOUNTED, COUNT_EVERY = 90, 3, 50  # the fewest teeth, teeth, and cycles
CLEARLY = 4  # times better than any other must a count fit
_UNKNOWN = (
    "The crank wheel was not recognised from its teeth, so misfires are not looked for. "
    "Describe it with `wheel` in the engine's type"
)
_MISCOUNTED = (
    "The crank wheel seems to have {0} teeth, and with another count misfires may be missed. "
    "Set `wheel = {{ teeth = {0} }}` in the engine's type"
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
    uncounted: int = 0  # sound cycles since the teeth of a ring gear were counted
    true_teeth: int | None = None  # if that is not their number in `wheel`

    def add(self, crank: Crank, cycles: list[Cycle], engine_type: EngineType) -> None:
        if (teeth_s := crank.teeth_s) is None or not (edges := len(teeth_s)):
            return
        span_s = (teeth_s.item(-1) - teeth_s.item(0)) * (edges / (edges - 1 or 1))
        if self.unfit_s and _is_cranking(crank.rpm, edges, span_s, engine_type.wheel):
            span_s *= UNFIT_S / CRANKING_S
        unfit_s, unfit_edges = self.unfit_s + span_s, self.unfit_edges + edges
        for cycle in cycles:
            cycle_s = (cycle.end_us - cycle.start_us) / SECOND
            worth = DAMAGED if cycle.times_s is None else SOUND
            if self.phased and not cycle.phased and cycle.continues:
                worth = -SLIP_S / cycle_s
            self.phased = cycle.phased
            if cycle.times_s is not None:
                if not self.uncounted:
                    self.true_teeth = _other_count(cycle.times_s, cycle.geometry.wheel)
                self.uncounted = (self.uncounted + 1) % COUNT_EVERY
            unfit_s -= worth * cycle_s
            unfit_edges -= round(worth * cycle.geometry.teeth)
        self.unfit_s = min(unfit_s, UNFIT_S) if unfit_s > 0 else 0
        self.unfit_edges = min(unfit_edges, UNFIT_EDGES) if unfit_edges > 0 else 0
        if self.true_teeth:
            self.problem = _MISCOUNTED.format(self.true_teeth)
        elif cycles and not self.unfit_s:
            self.problem = None
        elif self.unfit_s == UNFIT_S and self.unfit_edges == UNFIT_EDGES:
            self.problem = _UNFIT if engine_type.wheel else _UNKNOWN


def _is_cranking(rpm: float | None, edges: int, span_s: float, wheel: Wheel | None) -> bool:
    if rpm is None:
        return wheel is not None and 60 * edges < CRANKING_RPM * wheel.teeth * span_s
    return rpm < CRANKING_RPM


def _other_count(times_s: np.ndarray, wheel: Wheel) -> int | None:
    """No two teeth of a ring gear are cut alike, so their errors repeat after their true number."""
    if (teeth := wheel.teeth) < RING_GEAR_TEETH or wheel.missing:
        return None
    errors, counts = np.diff(times_s, 4), range(teeth - MOST_MISCOUNTED, teeth + MOST_MISCOUNTED + 1)
    (least, count), (second, _), *_ = sorted((np.std(errors[n:] - errors[:-n]) ** 2, n) for n in counts)
    return count if count != teeth and CLEARLY * least < second else None
