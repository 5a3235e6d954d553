"""What a fault of one cylinder does to a cycle, and the same done to healthy cycles at another cylinder.

Its own impacts come earlier or later, and louder or quieter. If it changes the torque, the crank also falls
behind and catches up, which moves every cylinder's impacts, and the engine shakes. Widths are shares of the
cycle.
"""

import numpy as np
from numpy.typing import NDArray
from scipy.ndimage import median_filter

from ...schemas.config.engine import MOST_CYLINDERS
from .cycles import Complex, Curve, Cycles, smoothed

MOST_LAG, MOST_SHIFT = 1 / 45, 1 / 120  # of the crank, and of one impact: 16° and 6° of a four-stroke
LEAST_LAG = 1 / 700  # less than this is the error of measuring it
IMPACT = 0.008  # the width within which an impact is timed
DETAIL = 0.003  # the width within which its power is measured
LEAST_SHAKING = 2  # times the power of a healthy cycle's scatter
LEAST_CHANGE = 3  # times the variance that chance leaves between two mean envelopes
REPEATED = 0.1  # a correlation between cylinders that chance doesn't reach
HEARD = 0.15  # the share of a single cycle's impacts that must come again at every cylinder
# What can't be measured is drawn at random: the fault's size, and how much of the shaking reaches the sensor.
SIZES, SHAKING = (0.7, 1.1), (0.2, 0.9)
LOUDER = 6  # the most by which an impact's power may exceed what its cylinder's other impacts suggest


def shakes_unevenly(cycles: Cycles, faulty: Complex, cylinders: int) -> bool:
    """Whether the engine has begun to shake between its firing orders, as when a cylinder is weak."""
    uneven = ~cycles.high & (cycles.harmonics % cylinders > 0)
    shaking = (faulty.mean(axis=0) - cycles.healthy.mean(axis=0))[uneven]
    return bool(np.sum(np.abs(shaking) ** 2) > LEAST_SHAKING * cycles.healthy[:, uneven].var(axis=0).sum())


def is_of_one_cylinder(cycles: Cycles, faulty: Complex, cylinders: int) -> bool:
    """Whether the engine shakes unevenly, or impacts that every cylinder has have changed at only one."""
    if shakes_unevenly(cycles, faulty, cylinders):
        return True
    own, healthy = cycles.envelopes(faulty), cycles.envelopes(cycles.healthy)
    change = own.mean(axis=0) - cycles.envelope
    chance = sum(envelopes.var(axis=0).mean() / len(envelopes) for envelopes in (own, healthy))
    return bool(
        change.var() > LEAST_CHANGE * chance
        and _repeats(cycles.envelope, cylinders).mean() > 2 * REPEATED
        and _repeats(change, cylinders).mean() < REPEATED * (1 - chance / change.var())
    )


def heard_counts(cycles: Cycles) -> list[int]:
    """How many times a cycle's impacts repeat, clearest first. Empty if they repeat only with each turn.

    They divide the number of cylinders, or are multiples of it, as a cylinder has several impacts. The
    largest covers the most cylinders, but may still leave some out.
    """
    # A bearing's impacts repeat too, but they slip against the shaft, so little of them is in the mean.
    steady = _impacts(cycles.envelope).var() / _impacts(cycles.envelopes(cycles.healthy)).var()
    repeats = {count: _repeats(cycles.envelope, count) for count in range(2, MOST_CYLINDERS + 1)}
    counts = [count for count, own in repeats.items() if steady * own.min() > HEARD]
    return [] if counts == [2] else sorted(counts, key=lambda count: -repeats[count].mean())


def _repeats(curve: Curve, cylinders: int) -> Curve:
    """The correlation of its impacts with those at each other cylinder."""
    impacts = _impacts(curve)
    others = [np.roll(impacts, len(curve) * move // cylinders) for move in range(1, cylinders)]
    return np.mean(impacts * others, axis=1) / impacts.var()


def _impacts(curves: Curve) -> Curve:
    return curves - smoothed(curves, 4 * IMPACT)


class FaultEffect:
    def __init__(self, cycles: Cycles, faulty: Complex) -> None:
        self._cycles, angles, healthy = cycles, cycles.angles, cycles.envelope
        own = cycles.envelopes(faulty).mean(axis=0)
        lags = _lags(own, healthy)
        own = np.interp(angles + lags, angles, own, period=len(angles))
        self._lags = lags - lags.mean()
        self._shifts = _delays(own, healthy, MOST_SHIFT)
        self._floor = np.exp(np.quantile(healthy, 0.1))
        before = healthy.take(angles - self._shifts, mode="wrap")
        now, then = (self._over_floor(np.exp(level)) + self._floor / 2 for level in (own, before))
        self._log_gains = smoothed(np.log(now / then) / 2, DETAIL)
        self._shaking = (faulty.mean(axis=0) - cycles.healthy.mean(axis=0)) * ~cycles.high
        self._powers = smoothed(np.exp(healthy), DETAIL)
        audible = np.minimum(self._over_floor(self._powers), self._floor)
        self._weights = smoothed((own - healthy) ** 2, DETAIL) ** 2 * audible / self._floor

    def moved(self, healthy: Complex, turn: float, rng: np.random.Generator) -> Complex:
        """Healthy cycles with the fault on the cylinder that fires later by this share of the cycle."""
        cycles, steps = self._cycles, round(turn * len(self._lags))
        size, shaking = (rng.uniform(*limits, (len(healthy), 1)) for limits in (SIZES, SHAKING))
        lags, shifts, log_gains, share = np.roll(
            [self._lags, self._shifts, self._log_gains, self._share(steps)], steps, axis=1
        )
        pulses = cycles.pulses(healthy)
        pulses += share * (_delayed(pulses, size * shifts) * np.exp(size * log_gains) - pulses)
        low = healthy * ~cycles.high + shaking * cycles.turned(self._shaking, turn)
        return low + cycles.rung(_delayed(pulses, lags[None]))

    def _share(self, steps: int) -> Curve:
        """How much of the power, that many steps later, comes from the cylinder that fires then.

        A far cylinder's faint impacts lie among a near one's loud ones, which must stay as they are. The
        impacts that the fault changed are its cylinder's own, so they show how much fainter the other is.
        """
        there = np.roll(self._powers, -steps)
        ours, theirs = (self._over_floor(powers) + self._floor / 10 for powers in (self._powers, there))
        heard = np.quantile(theirs / ours, 0.4, weights=self._weights + 1e-300, method="inverted_cdf")
        return np.clip(LOUDER * heard * self._over_floor(self._powers) / np.maximum(there, self._floor), 0, 1)

    def _over_floor(self, powers: Curve) -> Curve:
        return np.maximum(powers - self._floor, 0)


def _lags(envelope: Curve, healthy: Curve) -> Curve:
    """The delay that all impacts around each angle share. The crank's lag is spread over the whole cycle."""
    delays = _delays(envelope, healthy, MOST_LAG)
    low, middle, high = np.quantile(delays, [0.2, 0.5, 0.8])
    if high - low < LEAST_LAG * len(delays):
        return np.full(len(delays), middle)
    return smoothed(median_filter(delays.astype(float), len(delays) // 8, mode="wrap"), 2 * IMPACT)


def _delays(envelope: Curve, healthy: Curve, most: float) -> NDArray[np.intp]:
    """At each angle, the delay in steps at which the healthy envelope's shape matches best."""
    delays = np.arange(-(reach := round(most * len(healthy))), reach + 1)
    errors = envelope - np.array([np.roll(healthy, delay) for delay in delays])
    costs = smoothed(errors**2, IMPACT) - smoothed(errors, IMPACT) ** 2
    # Between impacts every delay matches, so the neighbours decide, or else the least delay.
    costs += 0.3 * smoothed(costs, 4 * IMPACT) + 0.04 * np.abs(delays[:, None]) / reach
    return delays[costs.argmin(axis=0)]


def _delayed(pulses: Complex, steps: Curve) -> Complex:
    count = pulses.shape[1]
    return np.take_along_axis(pulses, (np.arange(count) - np.rint(steps).astype(int)) % count, axis=1)
