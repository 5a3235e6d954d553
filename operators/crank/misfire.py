"""Misfire and each cylinder's contribution, judged against the engine's own last cycles."""

import math

import msgspec
import numpy as np

from ...schemas.packing import State
from ...schemas.signals import SECOND, Samples
from .counter import Cycle
from .dead_neighbours import DeadNeighbours
from .dips import SUDDEN, deepest_dip
from .push_baseline import LEARNING, first_baseline, learn, match_depth, match_turn
from .pushes import GRIDS, degree_for, fit_for, weigh

WHEEL_DEG = 0.33  # a lasting dip must be deeper than tooth errors of this size can cause
RINGING_S = 0.2  # after a misfire, lesser dips are its echo: for a cycle, and then fading over this time
FORGETTING = 1.1  # at each burst
SAME = 0.7  # of a firing interval: dips that lie closer than this belong to one cylinder


class Verdict(msgspec.Struct, gc=False):
    ripple: float  # of speed at the firing order, peak to peak, over the mean
    contributions: Samples | None = None  # in firing order
    misfired: int | None = None  # index in the firing order
    unplaced: bool = False  # a misfire whose cylinder is not certain
    whole: float = 0.0  # the push that is a contribution of 1
    scatter: float = 0.0  # of a push
    depth: float = 0.0  # of the misfire's dip
    sudden: bool = False


class MisfireJudge(State):
    """Learns each push's baseline and finds dips below it. Places are in pushes after this cycle's first."""

    phased: bool = False
    segments: int = 0
    degree: int = 0
    fitted_s: float = 0.0  # length of the last cycle that was learned, at a degree that suited it
    first: list[np.ndarray] = []  # the fitted cycles, until there are enough for `baseline`
    baseline: np.ndarray | None = None
    ripple: float = 0.0
    cycle_s: float = 0.0
    unrest: float = 0.0  # how much a change of speed or load may be upsetting the pushes
    upset: bool = False  # a misfire kept the last cycle from being learned
    low: float = -99.0  # place of the last deep dip
    misfired: float = -99.0  # place of the last misfire
    echo: float = 0.0  # and its depth, fading
    resumed: bool = False  # no cycle has been judged since a break in the signal
    neighbours: DeadNeighbours = msgspec.field(default_factory=DeadNeighbours)
    by_ripple: float = math.inf  # the least scatter for each unit of ripple, at the end of recent bursts
    doubted: int = 0  # sudden misfires in a row that order 0.5 did not bear out

    def resume(self) -> None:
        """Keep the baseline over a break, so that a short burst is judged from its first cycle."""
        self.first, self.resumed = self.first if self.phased else [], True
        self.low, self.misfired, self.echo, self.upset = -99.0, -99.0, 0.0, False

    def judge(self, cycle: Cycle, lasting: bool) -> Verdict | None:
        """`lasting` asks for contributions and lasting dips too, and not only for sudden ones."""
        geometry, cycle_s = cycle.geometry, (cycle.end_us - cycle.start_us) / SECOND
        count, degree = geometry.segments, degree_for(geometry, cycle_s)
        self.low, self.misfired = self.low - count, self.misfired - count
        if self.misfired < -count:
            self.echo *= math.exp(-cycle_s / RINGING_S)
        self._follow_speed(cycle_s, degree)
        fit = fit_for(geometry, self.degree or round(degree))
        if fit is None or cycle.times_s is None:
            return None
        fitted = weigh(fit.weights, cycle.times_s, geometry.cycle_deg / cycle_s)
        ripple, slowing = math.hypot(fitted.item(0), fitted.item(1)), cycle_s / (self.cycle_s or cycle_s)
        if self.resumed:
            self._adapt(fitted, ripple, slowing, geometry.cycle_deg)
            slowing = 1.0
        self.ripple += (ripple - self.ripple) / (4 if self.degree else 1)
        self.cycle_s, self.degree, verdict = cycle_s, self.degree or round(degree), Verdict(ripple / 2)
        unrest = 2 * abs(ripple - self.ripple) + 6 * ripple * abs(slowing - 1)
        if self.baseline is None:
            self.first.append(fitted)
            if len(self.first) == LEARNING:
                grids = 1 if self.phased else GRIDS
                self.baseline = first_baseline(np.array(self.first), grids, count + 2, self.ripple)
                self.first, self.unrest = [], unrest
            return verdict
        shares, paired = np.empty(count, np.float32), geometry.cycle_deg == 720 and count % 2 == 0
        wheel = WHEEL_DEG * fit.gain if lasting else math.inf
        place, sudden, steady, depth, wide, verdict.whole, verdict.scatter = deepest_dip(
            fitted, self.baseline, self.ripple, self.unrest, wheel, paired, shares
        )
        verdict.contributions = shares if lasting else None
        if depth and self._is_misfire(place, depth, steady > 1, count):
            verdict.misfired, verdict.depth, verdict.sudden = math.ceil(place), depth, sudden > 1
        if lasting and (wide or self.neighbours.cycles):
            self._add_neighbours(verdict, shares, wide, self.neighbours.add(cycle, wide, slowing))
        # A dip that was always there may be learned: it is found without the level's help.
        self.upset = sudden > 1 if steady > 1 else self.misfired > -count - 1
        learn(fitted, self.baseline, slowing, self.upset)
        self.unrest /= 2
        if sudden <= 1 and (self.misfired < -count or steady > 1):
            self.unrest = unrest
            if abs(degree - self.degree) > 1 and (better := fit_for(geometry, round(degree))):
                refitted = weigh(better.weights, cycle.times_s, geometry.cycle_deg / cycle_s)
                self._refit(round(degree), fitted, refitted)
        return verdict

    @staticmethod
    def _add_neighbours(verdict: Verdict, shares: np.ndarray, wide: float, are_dead: bool) -> None:
        """The driveline rings after a wide dip, which can make a narrow one in a healthy cylinder."""
        is_echo = wide and verdict.misfired is not None and (shares <= shares[verdict.misfired]).sum() > 2
        if is_echo or (are_dead and verdict.misfired is None):
            verdict.misfired, verdict.unplaced = None, True
            np.minimum(shares, 1, out=shares)  # the others only make up for it, and don't fire hard

    def _adapt(self, fitted: np.ndarray, ripple: float, slowing: float, cycle_deg: int) -> None:
        """Fit the baseline to the first cycle after a break, which may be at another load."""
        if self.baseline is not None:
            pushes, blind = _both_fits(fitted, self.baseline.shape[1])
            if not self.phased and cycle_deg == 720:
                match_turn(self.baseline, pushes)
            match_depth(self.baseline, pushes, blind, paired=cycle_deg == 720 and self.segments % 2 == 0)
            # Little is learned amid misfires, so a rise in load that was allowed for must not count again.
            scatter = self.baseline[2]
            pooled = float(scatter[:, 1:-1].mean()) + 1e-9
            self.by_ripple = min(FORGETTING * self.by_ripple, pooled / (self.ripple + 1e-9))
            scatter *= max(self.by_ripple * ripple / pooled, slowing**2, 1)
        self.ripple, self.resumed = ripple, False

    def _follow_speed(self, cycle_s: float, degree: float) -> None:
        """Start afresh in a start or a stall, or far from the speed at which the level was last good."""
        step = abs(math.log(cycle_s / (self.cycle_s or cycle_s)))
        drift = abs(math.log(cycle_s / (self.fitted_s or cycle_s)))
        if step > 0.25 or drift > (0.15 if self.baseline is None else 0.3 if self.upset else 0.7):
            self.baseline, self.first, self.degree = None, [], 0
        if not self.degree or (
            self.baseline is not None and not self.upset and abs(degree - self.degree) <= 1
        ):
            self.fitted_s = cycle_s

    def _is_misfire(self, place: float, depth: float, steady: bool, count: int) -> bool:
        """A cylinder that stays low goes on misfiring only if it is low by a misfire's worth."""
        new, self.low = abs(place - self.low - count) > SAME, place
        laps = round((place - self.misfired) / count)
        again = laps > 0 and abs(place - self.misfired - laps * count) < SAME
        apart = place - self.misfired > min(1.5, count - 0.3)  # one dip can show at the seam of two cycles
        if (new or steady) and apart and depth > self.echo * (0.5 if again else 1.3):
            self.misfired, self.echo = place, depth
            return True
        return False

    def _refit(self, degree: int, *fitted: np.ndarray) -> None:
        """Another degree sees the same wheel and engine a little differently. An ordinary cycle shows how."""
        assert self.baseline is not None
        level, runout, scatter = self.baseline
        old, new = (_both_fits(rows, len(level)) for rows in fitted)
        if np.abs(old[0] - level).max() < SUDDEN * scatter.max() + self.unrest:
            pushes, blind = new - old
            level += pushes
            runout += pushes - blind
            self.degree = degree


def _both_fits(fitted: np.ndarray, grids: int) -> np.ndarray:
    """The pushes as they are, and blind to the wheel's runout, each by grid."""
    return fitted[2:].reshape(GRIDS, 2, -1)[:grids].swapaxes(0, 1)
