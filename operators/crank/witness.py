"""Tells a weak cylinder from the twist of the crank, which can make the same lasting dip.

Twist comes from the higher orders. Only a push that is missing shows at order 0.5 too. The driveline may pass
on that order at a tenth of its size, or threefold, but it does the same to its scatter.
"""

import cmath
import math
from typing import Self

import numpy as np

from ...schemas.packing import State
from .counter import Cycle
from .half_orders import DEAD, HalfOrders, phasors_of
from .misfire import MisfireJudge, Verdict
from .uneven_firing import LEAD_DEG

# So much of order 0.5 is asked for each unit of a dip, both in their own standard deviations. It is less at a
# lower speed, where more of the scatter is the load's.
ASKED, ASKED_FROM_RPM = 0.4, 2000
MOST_SCATTERS = 2.2  # so that no more is asked than a stiff driveline passes on
MISSING = 80  # over half a push, in standard deviations of one: order 0.5 scatters as all of them together
IN_A_PAIR = 20  # standard deviations of a fitted push, by which it must then be below its companion's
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
    is_missing = abs(mean) * math.sqrt(cycle.geometry.segments) > MISSING * scatter
    if verdict.misfired is not None:
        witness = Witness.of(phasors.item(0) if verdict.sudden else mean, scatters, cycle.rpm)
        firing_deg = cycle.geometry.firing_deg.item(verdict.misfired) if cycle.phased else None
        is_doubted = not witness.confirms(OF_A_MISFIRE * verdict.depth, firing_deg)
    judge.doubted = judge.doubted + 1 if is_doubted and verdict.sudden else 0
    if is_doubted and not verdict.sudden:
        verdict.misfired, verdict.unplaced = None, is_missing
    witness = Witness.of(mean / verdict.whole, scatters, cycle.rpm)
    if is_missing and verdict.misfired is None and cycle.geometry.segments % 2 == 0:
        _find_in_pairs(verdict, cycle, witness)
    return witness


def _find_in_pairs(verdict: Verdict, cycle: Cycle, witness: Witness) -> None:
    """A missing push may be smaller than the wheel's errors, which cancel between cylinders a turn apart.

    That can't tell it from a cylinder that fires hard, so both are given.
    """
    shares = verdict.contributions
    assert shares is not None
    lacks = np.roll(shares, turn := len(shares) // 2) - shares
    if cycle.phased:
        lacks *= [witness.confirms(0, firing_deg) for firing_deg in cycle.geometry.firing_deg.tolist()]
    if not verdict.unplaced and lacks.max() * verdict.whole > IN_A_PAIR * verdict.scatter:
        verdict.unplaced, weak = True, int(lacks.argmax())
        shares[:] = 1
        shares[weak], shares[weak - turn] = DEAD / 2, 2 - DEAD / 2
