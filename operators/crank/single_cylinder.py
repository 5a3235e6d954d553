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


def judge_single(cycle: Cycle) -> Verdict | None:
    """None where teeth are missing, or too far apart."""
    geometry = cycle.geometry
    angles_deg = geometry.angles_deg[geometry.reliable]
    if cycle.times_s is None or len(angles_deg) * MOST_PITCH_DEG < 0.8 * np.ptp(geometry.angles_deg):
        return None
    times_s = cycle.times_s[geometry.reliable]

    def speed(at_deg: np.ndarray) -> np.ndarray:
        return 1 / (np.interp(at_deg + 30, angles_deg, times_s) - np.interp(at_deg - 30, angles_deg, times_s))

    # Speed rises most after the firing top dead centre. If this cycle is dead, the one before may show it.
    grid_deg = START_DEG + np.arange(0, 720, STEP_DEG)
    speeds = speed(grid_deg)
    earlier_deg = np.where(grid_deg - 720 > angles_deg[0] + 30, grid_deg - 720, grid_deg)
    gains = np.maximum(speed(grid_deg + 90) / speeds, speed(earlier_deg + 90) / speed(earlier_deg))
    tdc_deg = grid_deg[gains.argmax()]
    earlier, before, after = speed(tdc_deg + np.array([-540, -180, 180]))
    loss, gain = 1 - before / earlier, after / before - 1
    share = max(1 + (gain - loss) / (2 * max(loss, LEAST_LOSS)), 0)
    contributions = np.array([np.rint(share * 128) / 128], np.float32)
    return Verdict(float(np.ptp(speeds) / speeds.mean()), contributions, 0 if share < DEAD else None)
