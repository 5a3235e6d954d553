"""Misfire and each cylinder's contribution, judged against the engine's own last cycles."""

import math

import msgspec
import numpy as np

from ...schemas.signals import SECOND, Samples
from .counter import Cycle
from .dips import LEARNING, deepest_dip, learn
from .pushes import GRIDS, degree_for, fit_for

RIPPLE_FLOOR = 0.2  # a dip under this share of the ripple is no misfire
WHEEL_DEG = 0.4  # a lasting dip must be deeper than tooth errors of this size would feign
RINGING_S = 0.2  # after a misfire, lesser dips are its echo
SAME = 0.7  # of a firing interval: dips that lie closer than this belong to one cylinder


class Verdict(msgspec.Struct, gc=False):
    ripple: float  # of speed at the firing order, peak to peak, over the mean
    contributions: Samples | None = None  # in firing order
    misfired: int | None = None  # index in the firing order


class MisfireJudge(msgspec.Struct):
    """What is usual for one unbroken run of cycles. Places are in pushes after this cycle's first."""

    cycles: int = 0
    degree: int = 0
    usual: np.ndarray | None = None
    ripple: float = 0.0
    cycle_s: float = 0.0
    unrest: float = 0.0  # how much a change of speed or load may be upsetting the pushes
    low: float = -99.0  # place of the last deep dip
    misfired: float = -99.0  # place of the last misfire
    echo: float = 0.0  # and its depth, fading

    def judge(self, cycle: Cycle, *, phased: bool, counted: bool) -> Verdict | None:
        """`counted` says that the number of cylinders is known."""
        layout, cycle_s = cycle.layout, (cycle.end_us - cycle.start_us) / SECOND
        count, degree = layout.segments, degree_for(layout, cycle_s)
        self.low, self.misfired = self.low - count, self.misfired - count
        self.echo *= math.exp(-cycle_s / RINGING_S)
        shape = (3, 1 if phased else GRIDS, count + 2)
        if self.usual is None or self.usual.shape != shape:
            self.usual, self.cycles, self.degree, self.cycle_s = np.zeros(shape), 0, round(degree), cycle_s
        fit = fit_for(layout, self.degree)
        if fit is None or cycle.times_s is None:
            return None
        times_deg = cycle.times_s * (layout.cycle_deg / cycle_s)
        fitted = fit.weights @ times_deg
        ripple = math.hypot(fitted[0], fitted[1])
        self.cycles += 1
        self.ripple += (ripple - self.ripple) / min(self.cycles, 4)
        verdict, sudden, steady = Verdict(ripple / 2), 0.0, 0.0
        if self.cycles > LEARNING:
            shares, floor = np.empty(count, np.float32), RIPPLE_FLOOR * self.ripple + self.unrest
            paired = layout.cycle_deg == 720 and count % 2 == 0
            wheel = WHEEL_DEG * fit.gain if counted else math.inf
            place, sudden, steady, depth = deepest_dip(
                fitted, self.usual, self.ripple, floor, wheel, paired, shares
            )
            verdict.contributions = shares if counted else None
            if depth and self._is_misfire(place, depth, steady > 1, count):
                verdict.misfired = math.ceil(place)
        learn(fitted, self.usual, self.cycles, steady > 1)
        if max(sudden, steady) <= 1 and self.misfired < -count:
            self.unrest = 2 * abs(ripple - self.ripple) + 6 * ripple * abs(cycle_s / self.cycle_s - 1)
            if abs(degree - self.degree) > 1 and (better := fit_for(layout, round(degree))):
                # Another fit sees the same wheel and engine a little differently.
                pushes, blind = (better.weights @ times_deg - fitted)[2:].reshape(GRIDS, 2, -1).swapaxes(0, 1)
                self.usual[:2] += np.stack([pushes, pushes - blind])[:, : shape[1]]
                self.degree = round(degree)
        self.cycle_s = cycle_s
        return verdict

    def _is_misfire(self, place: float, depth: float, steady: bool, count: int) -> bool:
        """A cylinder that stays low goes on misfiring only if it is low by a misfire's worth."""
        new, self.low = abs(place - self.low - count) > SAME, place
        laps = round((place - self.misfired) / count)
        again = laps > 0 and abs(place - self.misfired - laps * count) < SAME
        if (new or steady) and place - self.misfired > SAME and depth > self.echo * (0.5 if again else 1):
            self.misfired, self.echo = place, depth
            return True
        return False
