"""Velocity at the lowest engine orders, and the fine detail of the spectrum.

The detail is the level of narrow bands less that of their neighbours. It shows the machine's resonances and
tones, and hardly moves with load, which changes neighbouring bands alike.
"""

import math
from bisect import bisect_left
from functools import lru_cache

import msgspec
import numba
import numpy as np

from ....schemas.packing import State
from ....schemas.signals import Array, Samples, Window
from .detail import DETAIL_HZ, add_powers
from .evenness import HARMONICS

ENGINE_ORDERS = (0.5, 1.0, 2.0)  # vibrations in each turn of the crank
MOST_WINDOWS = 8  # of a block. More would cost time and add little.
_NEIGHBOURS = 4  # bands on each side
_FEWEST_LINES = 32  # of a window's transform, below a band. A lower band holds single harmonics.
_STEPS = 64  # that a cycle is reduced to, for its orders
_ANGLES = 2 * np.pi / _STEPS * np.outer(np.arange(1, HARMONICS + 1), np.arange(_STEPS))
_WAVES = np.array([np.cos(_ANGLES), -np.sin(_ANGLES)])


@numba.njit(cache=True, fastmath=True)
def _add_orders(samples: Samples, turns: int, duration_s: float, powers: Array, harmonics: Array) -> None:
    """Add the mean square velocity of each order, in (mm/s)². The samples are one cycle of `turns` turns.

    Also add the real part, the imaginary part and the power of each of the cycle's harmonics.
    """
    means = np.empty(_STEPS)
    for step in range(_STEPS):
        first, end, total = step * len(samples) // _STEPS, (step + 1) * len(samples) // _STEPS, 0.0
        for at in range(np.uint64(first), np.uint64(end)):
            total += samples[at]
        means[step] = total / (end - first)
    for index, order in enumerate(ENGINE_ORDERS):
        rotation, turned = np.exp(2j * np.pi * order * turns / _STEPS), 0j
        for mean in means:
            turned = turned * rotation + mean
        velocity = abs(turned) / _STEPS * 1000 * duration_s / (2 * np.pi * order * turns)
        powers[index] += 2 * velocity**2 if order * turns >= 1 else 0
    for index in range(_WAVES.shape[1]):
        real = imaginary = 0.0
        for step in range(_STEPS):
            real += means[step] * _WAVES[0, index, step]
            imaginary += means[step] * _WAVES[1, index, step]
        harmonics[0, index] += real
        harmonics[1, index] += imaginary
        harmonics[2, index] += real**2 + imaginary**2


class SpectrumSum(State):
    """The spectrum of one block's first windows."""

    windows: int = 0
    cycles: int = 0
    lowest_hz: float = 0.0
    orders: Array = msgspec.field(default_factory=lambda: np.zeros(len(ENGINE_ORDERS)))
    bands: Array = msgspec.field(default_factory=lambda: np.zeros(len(DETAIL_HZ) + 2))  # a spare at each end
    harmonics: Array = msgspec.field(default_factory=lambda: np.zeros((3, HARMONICS)))

    def add(self, window: Window) -> None:
        samples = window.samples
        if self.windows == MOST_WINDOWS or len(samples) < _STEPS:
            return
        self.windows, self.lowest_hz = self.windows + 1, _FEWEST_LINES / window.duration_s
        add_powers(samples, window.rate_hz, self.bands)
        if window.rpm and (turns := round(window.duration_s * window.rpm / 60)):
            self.cycles += 1
            _add_orders(samples, turns, window.duration_s, self.orders, self.harmonics)

    def orders_db(self) -> list[float]:
        return [10 * math.log10(power / self.cycles) if power else math.nan for power in self.orders.tolist()]

    def detail_db(self, rate_hz: float) -> Array:
        count, detail = bisect_left(DETAIL_HZ, 0.4 * rate_hz), DETAIL_HZ * np.nan
        if count > 2 * _NEIGHBOURS:
            _detail(
                self.bands[1 : 1 + count],
                _less_neighbours(count),
                bisect_left(DETAIL_HZ, self.lowest_hz),
                detail,
            )
        return detail


@numba.njit(cache=True)
def _detail(powers: Array, less_neighbours: Array, first: int, detail: Array) -> None:
    floor = 1e-5 * powers.sum()  # a band 50 dB under the others holds only leakage and noise
    if floor:
        detail[first : len(powers)] = 0
        for other in range(len(powers)):
            level = 10 * math.log10(powers[other] + floor)
            for band in range(first, len(powers)):
                detail[band] += less_neighbours[band, other] * level


@lru_cache
def _less_neighbours(count: int) -> Array:
    """The matrix that takes from each band the straight line through its neighbours."""
    matrix = np.eye(count)
    for band in range(count):
        near = np.arange(max(band - _NEIGHBOURS, 0), min(band + _NEIGHBOURS + 1, count))
        matrix[band, near] -= np.linalg.pinv(np.vander(near - band, 2))[1]
    return matrix
