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
from numpy.typing import NDArray

from ....schemas.packing import State
from ....schemas.signals import Array, Samples, Window
from .detail import DETAIL_HZ, add_powers
from .evenness import HARMONICS, JUDGED

ENGINE_ORDERS = (0.5, 1.0, 2.0)  # vibrations in each turn of the crank
MOST_WINDOWS = 8  # of a block, for the detail. More would cost time and add little.
MOST_CYCLES = 32  # for the harmonics, which rough burning moves in each cycle as much as a fault does
_MOST_SLIP = 2 * np.pi * 0.01  # from one cycle to the next
_NEIGHBOURS = 4  # bands on each side
_FEWEST_LINES = 32  # of a window's transform, below a band. A lower band holds single harmonics.
_STEPS = 64  # that a cycle is reduced to, for its orders
_ANGLES = 2 * np.pi / _STEPS * np.outer(np.arange(1, HARMONICS + 1), np.arange(_STEPS))
_WAVES = np.array([np.cos(_ANGLES), -np.sin(_ANGLES)])


@numba.njit(cache=True, fastmath=True)
def _add_orders(
    samples: Samples, turns: int, duration_s: float, powers: Array, harmonics: Array, steps: Array
) -> None:
    """Add the mean square velocity of each order, in (mm/s)². The samples are one cycle of `turns` turns.

    Also add the real part, the imaginary part and the power of each of the cycle's harmonics. `steps` has the
    parts of the last cycle's lowest ones, and the sum of their squared changes.
    """
    means = np.empty(_STEPS)
    for step in range(_STEPS):
        first, end, total = step * len(samples) // _STEPS, (step + 1) * len(samples) // _STEPS, 0.0
        for at in range(np.uint64(first), np.uint64(end)):
            total += samples[at]
        means[step] = total / (end - first)
    own = np.empty(_WAVES.shape[1], np.complex128)
    for index in range(len(own)):
        real = imaginary = 0.0
        for step in range(_STEPS):
            real += means[step] * _WAVES[0, index, step]
            imaginary += means[step] * _WAVES[1, index, step]
        own[index] = complex(real, imaginary)
        if index < steps.shape[1]:
            if harmonics[2, index]:
                steps[2, index] += (real - steps[0, index]) ** 2 + (imaginary - steps[1, index]) ** 2
            steps[0, index], steps[1, index] = real, imaginary
        harmonics[2, index] += real**2 + imaginary**2
    for index, order in enumerate(ENGINE_ORDERS):
        harmonic = int(order * turns)
        if 1 <= harmonic <= len(own):
            scale = 1000 * duration_s / (2 * np.pi * harmonic * _STEPS)
            powers[index] += 2 * scale**2 * (own[harmonic - 1].real ** 2 + own[harmonic - 1].imag ** 2)
    _add_turned(own, harmonics)


@numba.njit(cache=True, fastmath=True)
def _add_turned(own: NDArray[np.complex128], sums: Array) -> None:
    """A speed that is a little off cuts each cycle at another angle. So the sums turn with the cycles."""
    slope = bend = 0.0
    for index in range(len(own)):
        cross = own[index] * complex(sums[0, index], -sums[1, index])
        slope += (index + 1) * cross.imag
        bend += (index + 1) ** 2 * math.sqrt(cross.real**2 + cross.imag**2)
    angle = min(max(slope / (bend + 1e-300), -_MOST_SLIP), _MOST_SLIP)
    rotation = step = complex(math.cos(angle), math.sin(angle))
    for index in range(len(own)):
        total = complex(sums[0, index], sums[1, index]) * rotation + own[index]
        sums[0, index], sums[1, index], rotation = total.real, total.imag, rotation * step


class SpectrumSum(State):
    """The spectrum of one block's first windows."""

    windows: int = 0
    cycles: int = 0
    lowest_hz: float = 0.0
    orders: Array = msgspec.field(default_factory=lambda: np.zeros(len(ENGINE_ORDERS)))
    bands: Array = msgspec.field(default_factory=lambda: np.zeros(len(DETAIL_HZ) + 2))  # a spare at each end
    harmonics: Array = msgspec.field(default_factory=lambda: np.zeros((3, HARMONICS)))
    steps: Array = msgspec.field(default_factory=lambda: np.zeros((3, JUDGED)))

    def add(self, window: Window) -> None:
        samples = window.samples
        if self.cycles == MOST_CYCLES or len(samples) < _STEPS:
            return
        duration_s = window.duration_s
        if self.windows < MOST_WINDOWS:
            self.windows, self.lowest_hz = self.windows + 1, _FEWEST_LINES / duration_s
            add_powers(samples, window.rate_hz, self.bands)
        if window.rpm and (turns := round(duration_s * window.rpm / 60)):
            self.cycles += 1
            _add_orders(samples, turns, duration_s, self.orders, self.harmonics, self.steps)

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
