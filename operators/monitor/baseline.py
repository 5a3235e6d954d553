"""What some measures are normally like at any speed, load and warmth.

    measure = normal(speed, load, warmth) + drift + noise

A Kalman filter estimates both terms. `normal` is a smooth surface that does not change with time, and it is
less certain away from the conditions that were seen. `drift` starts at zero and wanders slowly. So wear and
settling end up in `drift`, even while the load changes too, and are never learned as normal.

All measures share one covariance. Its unit is each measure's scale: how far the full range of load may be
expected to move that measure. A doubt is a standard deviation in that unit.
"""

import math
from typing import Any, NamedTuple, Self

import msgspec
import numba
import numpy as np
from numpy.typing import NDArray

from ...schemas.packing import State
from ...schemas.signals import SECOND, Array
from ..conditions import Conditions

Weights = NDArray[np.float32]

# The terms of the model. One more follows for each anchor, which bends the surface near its speed and load.
DRIFT, RUN_HEAD, RUN_OIL, CONSTANT, SPEED, LOAD, CURVE, TWIST, HEAD, OIL, TERMS = range(11)
BY_SPEED = 6.0  # the doubt for each factor of e in speed
WARM_BEND = 0.6  # for measures of combustion, which load and warmth move together
NEW_SPEED = 0.15  # a speed is new if it adds this much doubt
_PRIOR = np.array([0, 0, 0, 10, BY_SPEED, 1, 3, 1.5, 0.5, 0.5]) ** 2
_RUN = slice(RUN_HEAD, CONSTANT)  # how one warm-up differs from the usual one
_RUN_SEEN, _RUN_UNSEEN = 0.2**2, 0.35**2
_SPEED_REACH, _LOAD_REACH = 0.08, 0.4  # of an anchor
_NEW_ANCHOR, _MAX_ANCHORS = 0.1, 48  # an anchor is added where the others leave this share of the bend open
_NOISE = 0.2**2
_DRIFT_A_BLOCK, _DRIFT_A_DAY, _DRIFT_WARMING = _NOISE / 20**2, 0.3**2, 0.2**2
_DAY_US = 86_400 * SECOND
_SCATTER_BLOCKS = 60


class Expected(NamedTuple):
    normal: Array  # NaN for a measure that was never seen
    normal_doubt: float
    recent_doubt: float  # of normal plus drift


class Baseline(State):
    weights: Weights  # by term and measure
    covariance: Array
    scatter: Weights  # the standard deviation of a block about normal plus drift
    anchors: Array  # speed and load
    whitening: Array  # the inverse of the Cholesky factor of the anchors' correlations
    bend: float  # the doubt about how far the surface bends away from its slopes
    count: int = 0  # blocks learned
    last: Conditions | None = None
    rpm: float | None = None  # the first that was known, from which speed is counted
    load: float | None = None
    # Warming may bend the surface differently at each speed and load, by this much from cold to warm.
    warm_bend: float = 0.0
    anchors_cold: dict[int, float] = {}  # how cold the engine was when it was last near each anchor

    @classmethod
    def new(
        cls,
        scatter: Array,
        by_load: Array | float = 0.0,
        by_speed: Array | float = 0.0,
        bend: float = 0.6,
        warm_bend: float = 0.0,
    ) -> Self:
        """Give first guesses: of the scatter, and of the change with load and with a factor of e in speed."""
        weights = np.zeros((TERMS, len(scatter)), np.float32)
        weights[CONSTANT], weights[LOAD], weights[SPEED] = np.nan, by_load, by_speed
        return cls(
            weights,
            np.diag(_PRIOR),
            scatter.astype(np.float32),
            np.empty((0, 2)),
            np.empty((0, 0)),
            bend,
            warm_bend=warm_bend,
        )

    @property
    def drift(self) -> Weights:
        return self.weights[DRIFT]

    def expect(self, at: Conditions) -> Expected:
        is_new_run, normal = bool(self.last and at.run != self.last.run), np.zeros(len(self.scatter))
        normal_variance, recent_variance, unexplained = _predict(
            self.weights, self.covariance, is_new_run, normal, *self._place(at)
        )
        unexplained += self._warm_bend_variance(at)
        if is_new_run:
            unexplained += _run_variance(at) * (at.cold_head**2 + at.cold_oil**2)
        recent_variance += unexplained + self._drift_variance(at)
        return Expected(normal, math.sqrt(normal_variance + unexplained), math.sqrt(recent_variance))

    def doubt_from_speed(self, at: Conditions, doubt: float) -> float:
        """The part of the recent `doubt` that comes from a speed which is new since the last lesson."""
        if doubt < NEW_SPEED or not self.last:
            return 0.0
        rest = self.expect(msgspec.structs.replace(at, rpm=self.last.rpm)).recent_doubt
        return math.sqrt(doubt**2 - rest**2) if doubt > math.hypot(rest, NEW_SPEED) else 0.0

    def learn(self, at: Conditions, values: Array, *, jump: bool = False) -> None:
        """Take a block that was judged normal. With `jump`, the drift moves to it at once."""
        if not self.count or self._has_news(at, values):
            self._take_news(at, values)
        if self.last is None or at.run != self.last.run:
            self.weights[_RUN] = self.covariance[_RUN] = self.covariance[:, _RUN] = 0
            self.covariance[_RUN, _RUN] = np.eye(2) * _run_variance(at)
        self.covariance[DRIFT, DRIFT] += self._drift_variance(at) + 100 * jump
        terms, unexplained = _terms(*self._place(at))
        if variance := self._warm_bend_variance(at):
            near = terms[TERMS:] / self.bend**2
            self.covariance[TERMS:, TERMS:] += variance * np.outer(near, near)
        if unexplained > _NEW_ANCHOR * self.bend**2 and len(self.anchors) < _MAX_ANCHORS:
            self._add_anchor(at, terms[TERMS:] / self.bend, math.sqrt(unexplained) / self.bend)
            terms, unexplained = _terms(*self._place(at))
        _update(self.weights, self.covariance, terms, _NOISE + unexplained, values)
        self.count, self.last = self.count + 1, at
        if self.warm_bend:
            self.anchors_cold[self.nearest_anchor(at)] = at.cold_head

    def bound_warm_up(self, most: Array) -> None:
        """Warming may raise each measure by at most this much. Any more is a fault that grew meanwhile."""
        for usual, this_run in (HEAD, RUN_HEAD), (OIL, RUN_OIL):
            _keep_above(self.weights, self.covariance, usual, this_run, -most / 2)

    def learn_scatter(self, errors: Array, doubt: float) -> None:
        """Take a block's distances from normal plus drift, of which `doubt` explains a part."""
        step = 1 / min(self.count + 2, _SCATTER_BLOCKS)
        _follow_scatter(self.scatter, errors, math.sqrt(_NOISE / (_NOISE + doubt**2)), step)

    def nearest_anchor(self, at: Conditions) -> int:
        return _nearest(*self._point(at), self.anchors)

    def _point(self, at: Conditions) -> tuple[float, float]:
        speed = math.log(at.rpm / self.rpm) if at.rpm and self.rpm else 0.0
        return speed, 0.0 if at.load is None or self.load is None else at.load - self.load

    def _place(self, at: Conditions) -> tuple[float, float, float, float, float, Array, Array]:
        """The arguments of `_terms`."""
        return *self._point(at), at.cold_head, at.cold_oil, self.bend, self.anchors, self.whitening

    def _drift_variance(self, at: Conditions) -> float:
        if self.last is None:
            return 0.0
        days = min(abs(at.time_us - self.last.time_us) / _DAY_US, 1)
        warmed = max(self.last.cold_head - at.cold_head, 0)
        return _DRIFT_A_BLOCK + _DRIFT_A_DAY * days + _DRIFT_WARMING * warmed

    def _warm_bend_variance(self, at: Conditions) -> float:
        if not self.anchors_cold:
            return 0.0
        return (
            self.warm_bend * (at.cold_head - self.anchors_cold.get(self.nearest_anchor(at), at.cold_head))
        ) ** 2

    def _has_news(self, at: Conditions, values: Array) -> bool:
        """Whether speed, load or a measure is known for the first time."""
        if (at.rpm and not self.rpm) or (at.load is not None and self.load is None):
            return True
        return bool((np.isnan(self.weights[CONSTANT]) > np.isnan(values)).any())

    def _take_news(self, at: Conditions, values: Array) -> None:
        """The engine is taken to run as it just did. What is known of other conditions is doubted again."""
        self.rpm, self.load = self.rpm or at.rpm, at.load if self.load is None else self.load
        unseen = np.isnan(self.weights[CONSTANT])
        self.weights[CONSTANT, unseen] = values[unseen]
        if self.count:
            self.covariance += np.diag(
                np.concatenate([np.zeros(SPEED), _PRIOR[SPEED:], np.ones(len(self.anchors))])
            )

    def _add_anchor(self, at: Conditions, explained: Array, rest: float) -> None:
        row = np.append(-explained @ self.whitening, 1) / rest
        self.whitening = np.vstack([np.pad(self.whitening, ((0, 0), (0, 1))), row])
        self.anchors = np.vstack([self.anchors, self._point(at)])
        self.weights = np.pad(self.weights, ((0, 1), (0, 0)))
        self.covariance = np.pad(self.covariance, (0, 1))
        self.covariance[-1, -1] = 1


def _run_variance(at: Conditions) -> float:
    return _RUN_SEEN if at.start_seen else _RUN_UNSEEN


@numba.njit(cache=True)
def _distances(speed: float, load: float, anchors: Array) -> Array:
    return np.hypot((speed - anchors[:, 0]) / _SPEED_REACH, (load - anchors[:, 1]) / _LOAD_REACH)


@numba.njit(cache=True)
def _nearest(speed: float, load: float, anchors: Array) -> int:
    return int(_distances(speed, load, anchors).argmin())


@numba.njit(cache=True)
def _terms(
    speed: float,
    load: float,
    head: float,
    oil: float,
    bend: float,
    anchors: Array,
    whitening: Array,
) -> tuple[Array, float]:
    """Each term's factor, and the variance of the bend that no anchor explains."""
    terms, unexplained = np.zeros(TERMS + len(anchors)), bend**2
    for index, factor in enumerate((1.0, head, oil, 1.0, speed, load, speed**2, speed * load, head, oil)):
        terms[index] = factor
    for one, apart in enumerate(_distances(speed, load, anchors)):
        correlation = (1 + math.sqrt(3) * apart) * math.exp(-math.sqrt(3) * apart)  # Matérn 3/2
        for other in range(one, len(anchors)):
            terms[TERMS + other] += bend * whitening[other, one] * correlation
        unexplained -= terms[TERMS + one] ** 2
    return terms, max(unexplained, 0.0)


@numba.njit(cache=True, fastmath={"contract", "reassoc"})
def _predict(
    weights: Weights, covariance: Array, is_new_run: bool, normal: Array, *place: Any
) -> tuple[float, float, float]:
    """Add what is normal to `normal`. Give its variance, that with the drift, and the unexplained one."""
    terms, unexplained = _terms(*place)
    if is_new_run:
        terms[RUN_HEAD:CONSTANT] = 0
    variance = shared = 0.0
    for one in range(DRIFT + 1, len(terms)):
        shared += covariance[DRIFT, one] * terms[one]
        for other in range(DRIFT + 1, len(terms)):
            variance += terms[one] * covariance[one, other] * terms[other]
        for measure in range(len(normal)):
            normal[measure] += terms[one] * weights[one, measure]
    return max(variance, 0.0), max(variance + 2 * shared + covariance[DRIFT, DRIFT], 0.0), unexplained


@numba.njit(cache=True, fastmath={"contract", "reassoc"})
def _update(weights: Weights, covariance: Array, terms: Array, noise: float, values: Array) -> None:
    gains, errors, variance = np.zeros(len(terms)), values.copy(), noise
    for one in range(len(terms)):
        for other in range(len(terms)):
            gains[one] += covariance[one, other] * terms[other]
        variance += gains[one] * terms[one]
        for measure in range(len(errors)):
            errors[measure] -= terms[one] * weights[one, measure]
    for one in range(len(terms)):
        for other in range(len(terms)):
            covariance[one, other] -= gains[one] * gains[other] / variance
        for measure in range(len(errors)):
            if math.isfinite(errors[measure]):
                weights[one, measure] += gains[one] / variance * errors[measure]


@numba.njit(cache=True)
def _follow_scatter(scatter: Weights, errors: Array, share: float, step: float) -> None:
    """A mean absolute deviation, scaled to a standard one. One wild block moves it only a little."""
    for measure in range(len(errors)):
        if math.isfinite(errors[measure]):
            deviation = min(1.25 * share * abs(errors[measure]), 4 * scatter[measure] + 0.2)
            scatter[measure] += step * (deviation - scatter[measure])


@numba.njit(cache=True)
def _keep_above(weights: Weights, covariance: Array, one: int, other: int, least: Array) -> None:
    """Where two weights add up to too little, move to the likeliest weights at which they don't."""
    variance = covariance[one, one] + 2 * covariance[one, other] + covariance[other, other]
    for measure in range(len(least)):
        short = least[measure] - weights[one, measure] - weights[other, measure]
        for term in range(len(weights) if short > 0 else 0):
            weights[term, measure] += (covariance[term, one] + covariance[term, other]) / variance * short
