"""Two dead cylinders that follow each other in the firing order.

Their dip is two pushes wide. So is that of small differences between healthy cylinders, where the driveline
rings at order 0.5. But only missing pushes are large at the higher half orders too.
"""

import msgspec
import numpy as np

from ...schemas.packing import State
from .counter import Cycle
from .half_orders import phasors_of
from .twist import ORDERS

MEMORY = 32  # cycles, as the higher orders are noisy
LEAST_GAIN = 0.3  # at order 0.5, in whole pushes: at low speed the load's inertia takes up much of it
STEADY = 0.015  # of the speed, from cycle to cycle. In a faster change, the wheel's errors no longer cancel.


class DeadNeighbours(State):
    mean: np.ndarray = msgspec.field(default_factory=lambda: np.zeros(len(ORDERS), complex))
    cycles: int = 0  # in `mean`

    def add(self, cycle: Cycle, whole: float, slowing: float) -> bool:
        """Whether this cycle has them. `whole` is the size of a push if it has a wide dip, and otherwise 0.

        `slowing` is its length over that of the cycle before it.
        """
        if not whole or abs(slowing - 1) > STEADY:
            self.cycles = max(self.cycles - 1, 0)
            return False
        if cycle.geometry.cycle_deg != 720 or (phasors := phasors_of(cycle)) is None:
            return False
        self.cycles = min(self.cycles + 1, MEMORY) if cycle.continues or cycle.phased else 1
        self.mean += (phasors - self.mean) / self.cycles
        half, *higher = np.abs(self.mean).tolist()
        # Two higher orders must show it, as the driveline or the crank may ring at one.
        return self.cycles > MEMORY / 2 and sorted(higher)[-2] > whole and half > LEAST_GAIN * whole
