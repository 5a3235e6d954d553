"""A single misfire where the firing intervals don't repeat within the cycle, as on a V-twin.

Such a cycle's pushes can't be set against each other. So the kick that the crank gets at each angle is set
against that at the same teeth a cycle earlier and a cycle later, and the wheel's errors cancel.
"""

import numpy as np

from ...schemas.packing import State
from .counter import Cycle
from .geometry import PUSH_DEG, START_DEG, UNEVEN_BLOCK_DEG
from .misfire import Verdict
from .single_cylinder import MOST_PITCH_DEG

STEP_DEG, SPAN = 15, 5  # speeds are taken over so many steps
LEARNING, MEMORY = 8, 32  # cycles
SUDDEN = 4  # lower quartiles of the largest change from cycle to cycle
LEAST = 0.15  # of the cycle's largest kick
_GRID_DEG = np.arange(*UNEVEN_BLOCK_DEG, STEP_DEG, dtype=float)
_CYCLE = 720 // STEP_DEG


class UnevenMisfires(State):
    changes: list[float] = []  # of the last cycles, as shares of their largest kick

    def judge(self, cycle: Cycle) -> Verdict | None:
        """None where teeth are missing, or too far apart."""
        geometry = cycle.geometry
        angles_deg = geometry.angles_deg[geometry.reliable]
        if cycle.times_s is None or len(angles_deg) * MOST_PITCH_DEG < 0.8 * np.ptp(_GRID_DEG):
            return None
        times_s = np.interp(_GRID_DEG, angles_deg, cycle.times_s[geometry.reliable])
        speeds = 1 / np.maximum(times_s[SPAN:] - times_s[:-SPAN], 1e-12)
        gains = speeds[SPAN:] ** 2 - speeds[:-SPAN] ** 2
        kicks = gains[SPAN:-SPAN] - (gains[: -2 * SPAN] + gains[2 * SPAN :]) / 2  # the load cancels
        before, own, after = kicks[: 3 * _CYCLE].reshape(3, -1) / (np.abs(kicks).max() + 1e-12)
        own_speeds = speeds[_CYCLE + SPAN : 2 * _CYCLE + SPAN]
        verdict = Verdict(float(np.ptp(own_speeds) / own_speeds.mean()))
        self.changes = [*self.changes[1 - MEMORY :], float(np.abs(own - before).max())]
        if len(self.changes) < LEARNING:
            return verdict
        verdict.contributions = np.ones(geometry.segments, np.float32)
        dips = np.minimum(before, after) - own
        at, least = int(dips.argmax()), max(SUDDEN * sorted(self.changes)[len(self.changes) // 4], LEAST)
        # A misfire just outside the cycle shows as a bump, and a change of load lasts.
        if dips[at] > max(least, (own - np.maximum(before, after)).max(), abs(before[at] - after[at])):
            after_deg = (START_DEG + at * STEP_DEG - PUSH_DEG - geometry.firing_deg + 360) % 720 - 360
            verdict.misfired = int(np.abs(after_deg).argmin())
            verdict.contributions[verdict.misfired] = 0
        return verdict
