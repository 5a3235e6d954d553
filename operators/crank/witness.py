"""Tells a weak cylinder from the twist of the crank, which can make the same lasting dip.

Twist comes from the higher orders. Only a push that is missing shows at order 0.5 too. The driveline may pass
on that order at a tenth of its size, or threefold, but it does the same to its scatter.
"""

import cmath
import math
from typing import Self

from ...schemas.packing import State
from .counter import Cycle
from .half_orders import HalfOrders, phasors_of
from .misfire import MisfireJudge, Verdict
from .uneven_firing import LEAD_DEG

# So much of order 0.5 is asked for each unit of a dip, both in their own standard deviations. It is less at a
# lower speed, where more of the scatter is the load's.
ASKED, ASKED_FROM_RPM = 0.4, 2000
MOST_SCATTERS = 2.2  # so that no more is asked than a stiff driveline passes on
MISSING = 80  # over half a push, in standard deviations of one: order 0.5 scatters as all of them together
OF_A_MISFIRE = 0.25  # of its dip must be borne out: a coupling may all but cancel order 0.5 at one speed


class Witness(State):
    """What order 0.5 bears out. By default anything, as where it can't be measured."""

    lack: float = math.inf  # of a push, in the unit that order 0.5 was given in
    phase_deg: float | None = None

    @classmethod
    def of(cls, half: complex, scatters: float, rpm: float) -> Self:
        """`scatters` is the standard deviation of order 0.5 over that of a push."""
        asked = ASKED * min(rpm / ASKED_FROM_RPM, 1) * min(scatters, MOST_SCATTERS)
        return cls(
            abs(half) / asked,
            math.degrees(cmath.phase(-half)),
        )

    def confirms(self, lack: float, firing_deg: float | None = None) -> bool:
        """Whether the cylinder that fires at this angle, or any, may lack so much."""
        if self.phase_deg is None or firing_deg is None:
            return lack < self.lack
        earliest, latest = LEAD_DEG
        return lack < self.lack and (self.phase_deg + firing_deg / 2 - earliest) % 360 < latest - earliest


NO_WITNESS = Witness()


def call_witness(verdict: Verdict, cycle: Cycle, judge: MisfireJudge, half_orders: HalfOrders) -> Witness:
    """Take back a lasting misfire that is only the crank's twist. The witness counts in even shares."""
    if (phasors := phasors_of(cycle)) is None:
        return NO_WITNESS
    half_orders.learn(phasors)
    scatter, mean = half_orders.scatter, half_orders.mean.item(0)
    scatters, is_doubted = scatter / verdict.scatter + 1e-9, False
    judge.is_uneven = abs(mean) * math.sqrt(cycle.geometry.segments) > MISSING * scatter
    if verdict.misfired is not None:
        witness = Witness.of(phasors.item(0) if verdict.sudden else mean, scatters, cycle.rpm)
        firing_deg = cycle.geometry.firing_deg.item(verdict.misfired) if cycle.phased else None
        is_doubted = not witness.confirms(OF_A_MISFIRE * verdict.depth, firing_deg)
    judge.doubted = judge.doubted + 1 if is_doubted and verdict.sudden else 0
    if is_doubted and not verdict.sudden:
        verdict.misfired, verdict.unplaced = None, judge.is_uneven
    return Witness.of(mean / verdict.whole, scatters, cycle.rpm)
