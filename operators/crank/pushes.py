"""How hard each cylinder pushed, as fixed weights on a block of tooth times.

Tooth time against angle is fitted by least squares with three parts: a pulse of torque after each top
dead centre; the ripple that all cylinders share; and a polynomial that takes up changes of speed and load
and the ringing of the driveline. The fit is linear, so it is solved once for a wheel and engine type.
A push comes out as the share by which it raised the crank's kinetic energy, less the cycle's mean.
"""

import math
from functools import lru_cache
from typing import NamedTuple

import numpy as np
from numba import njit

from .geometry import CACHED, CycleGeometry

GRIDS = 3  # placings of the pulses, for where top dead centre is unknown; the first is the true one
TEETH_PER_PUSH = 3  # on a coarser wheel, pushes can't be told apart
PULSE_PEAK_DEG = 22
RIDGE = 3.0  # holds down smooth patterns of pushes, which the polynomial could explain as well
RINGING_HZ = 18  # the polynomial can follow a driveline up to about here


class Fit(NamedTuple):
    """Weights on tooth times, taken in degrees at the cycle's mean speed.

    Two rows give the ripple's cosine and sine. Then each grid has the cycle's pushes with one more on either
    side, twice over: as they are, and from a noisier fit that is blind to a wheel's runout.
    """

    weights: np.ndarray
    gain: float  # how far random tooth errors of one degree move a push of the second kind


def degree_for(geometry: CycleGeometry, cycle_s: float) -> float:
    """A slow block needs a polynomial of high degree. In a quick one that would only let noise in."""
    block_s = cycle_s * (1 + 4.5 / geometry.segments)
    degree = 0.5 + math.pi * RINGING_HZ * block_s
    return 2.0 if degree < 2 else 16.0 if degree > 16 else degree


def weigh(weights: np.ndarray, times_s: np.ndarray, deg_per_s: float) -> np.ndarray:
    """Each row of weights on a block's tooth times, in degrees."""
    _weigh(weights, times_s, deg_per_s, sums := np.empty(len(weights)))
    return sums


@njit(cache=True, fastmath={"reassoc", "contract"})
def _weigh(weights: np.ndarray, times_s: np.ndarray, deg_per_s: float, sums: np.ndarray) -> None:
    # From the block's own start: the weights cancel a common offset only to within rounding.
    for row in range(len(weights)):
        total = 0.0
        for at in range(len(times_s)):
            total += weights[row, at] * (times_s[at] - times_s[0])
        sums[row] = total * deg_per_s


@lru_cache(maxsize=CACHED)
def fit_for(geometry: CycleGeometry, degree: int) -> Fit | None:
    """None where the wheel is too coarse."""
    angles, interval = geometry.angles_deg[geometry.reliable], geometry.cycle_deg / geometry.segments
    pitch = np.ptp(geometry.angles_deg) / len(angles) if len(angles) else np.inf
    if pitch * TEETH_PER_PUSH > interval:
        return None
    along = 2 * (angles - angles[0]) / np.ptp(angles) - 1
    # The order of the mean firing interval comes first, and then the other orders of an uneven pattern.
    firings = round(geometry.pattern_deg / interval)
    orders = sorted(range(1, 8 * firings + 1), key=lambda n: n != firings)
    waves = [
        _wave(angles, geometry.pattern_deg / n) for n in orders if geometry.pattern_deg / n > 2.2 * pitch
    ]
    if geometry.segments > 1:  # the ripple grows and shrinks with speed and load; a single's is its push
        waves += [wave * along[:, None] for wave in waves[: 2 * firings]]
    shared = np.hstack([*waves, np.polynomial.legendre.legvander(along, min(degree, len(angles) // 3))])
    # Peak to peak, and as energy: four times the amplitude of the pace.
    rows = [np.linalg.pinv(shared)[:2] * 4 * 2 * np.pi / interval]
    cycles, places = np.divmod(np.arange(-4, geometry.segments + 4), geometry.segments)
    tdc_deg = cycles * geometry.cycle_deg + geometry.firing_deg[places]
    for grid in range(GRIDS):
        pulses = _pulses(angles[:, None] - tdc_deg + grid / GRIDS * interval)
        rows += [_solve(pulses, shared), _solve(pulses, np.hstack([shared, _wave(angles, 360)]))]
    weights = np.zeros((sum(map(len, rows)), len(geometry.reliable)))
    weights[:, geometry.reliable] = np.vstack(rows)
    return Fit(weights, float(np.linalg.norm(rows[2][1:-1], axis=1).max()))


def _wave(angles_deg: np.ndarray, period_deg: float) -> np.ndarray:
    phase = 2 * np.pi * angles_deg / period_deg
    return np.column_stack([np.cos(phase), np.sin(phase)])


def _pulses(after_tdc_deg: np.ndarray) -> np.ndarray:
    """How much later a tooth comes for a push that doubles the energy, were the effect linear."""
    since = np.arange(after_tdc_deg.max() + 1)
    torque = since * np.exp(-since / PULSE_PEAK_DEG)
    return -np.interp(after_tdc_deg, since, np.cumsum(np.cumsum(torque / torque.sum())) / 2)


def _solve(pulses: np.ndarray, others: np.ndarray) -> np.ndarray:
    pulses = pulses - others @ np.linalg.lstsq(others, pulses)[0]
    pushes = np.linalg.solve(pulses.T @ pulses + RIDGE * np.eye(pulses.shape[1]), pulses.T)[3:-3]
    return pushes - pushes[1:-1].mean(axis=0)
