"""Whether a four-stroke single fired. It has no other cylinder to be compared with.

Its load slows it during the turn of gas exchange, and a firing makes up for that in the other turn.
Speeds are compared at the same teeth, so the wheel's errors cancel and nothing has to be learned.
"""

import numpy as np

from .counter import Cycle
from .geometry import START_DEG
from .misfire import Verdict

STEP_DEG = 10
MOST_PITCH_DEG = 30
LEAST_LOSS = 0.015  # of the speed in a turn: with less, as at no load, a firing is too weak to be placed
DEAD = 0.3  # of a whole push
_CYCLE, _SPAN, _RISE = (deg // STEP_DEG for deg in (720, 60, 90))  # in steps. Speeds are taken over `_SPAN`.
_GRID_DEG = np.arange(START_DEG - 750.0, START_DEG + 930, STEP_DEG)  # speeds start one cycle before this one


def judge_single(cycle: Cycle) -> Verdict | None:
    """None where teeth are missing, or too far apart."""
    geometry = cycle.geometry
    angles_deg = geometry.angles_deg[geometry.reliable]
    if cycle.times_s is None or len(angles_deg) * MOST_PITCH_DEG < 0.8 * (
        geometry.angles_deg[-1] - geometry.angles_deg[0]
    ):
        return None
    times_s = np.interp(_GRID_DEG, angles_deg, cycle.times_s[geometry.reliable])
    speeds = 1 / np.maximum(times_s[_SPAN:] - times_s[:-_SPAN], 1e-12)  # the grid starts before the teeth
    # Speed rises most after the firing top dead centre. If this cycle is dead, the one before may show it.
    gains, own = speeds[_RISE:] / speeds[:-_RISE], slice(_CYCLE, 2 * _CYCLE)
    is_seen = _GRID_DEG[:_CYCLE] > angles_deg[0]
    tdc = _CYCLE + int(np.maximum(gains[own], gains[:_CYCLE] * is_seen).argmax())
    earlier, before, after = (speeds.item(tdc + deg // STEP_DEG) for deg in (-540, -180, 180))
    loss, gain = 1 - before / earlier, after / before - 1
    share = max(1 + (gain - loss) / (2 * max(loss, LEAST_LOSS)), 0)
    contributions = np.array([np.rint(share * 128) / 128], np.float32)
    return Verdict(
        float(np.ptp(speeds[own]) / speeds[own].mean()), contributions, 0 if share < DEAD else None
    )
