"""A window's overall level, its level in 16 wide bands, and its impulsiveness.

The bands come from filters that run on from one window to the next. Unlike a transform, they cost the same
at any window length and don't care where in the cycle a window is cut.
"""

from functools import lru_cache

import numba
import numpy as np
from numpy.typing import NDArray

from ....schemas.signals import Samples

Array = NDArray[np.float64]

BANDS_HZ = np.array([16, 32, 63, 125, 250, 350, 500, 700, 1000, 1400, 2000, 2800, 4000, 5600, 8000, 11200.0])
BAND_COUNT = len(BANDS_HZ)
SHARPNESS = 1.4  # Q of each of a band's two sections
SETTLING_S = 0.2  # of the lowest band
STRIDE = 8  # samples filtered at a time, so that the filters of all bands stay in vector registers

_FAST = {"contract", "reassoc", "nsz", "arcp"}  # all of fast math that leaves NaN its meaning


@lru_cache(maxsize=1024)
def band_filters(rate_hz: int) -> Array:
    """Gain and feedback of a band-pass section for each band. A band beyond the rate has no gain."""
    heard = BANDS_HZ / rate_hz < 0.45
    angle = 2 * np.pi * np.where(heard, BANDS_HZ / rate_hz, 0.25)
    width = np.sin(angle) / (2 * SHARPNESS)
    return np.array([width * heard, -2 * np.cos(angle), 1 - width]) / (1 + width)


def new_memory() -> Array:
    """Two past outputs of each section, and in the last row the two last samples."""
    return np.zeros((5, BAND_COUNT))


@numba.njit(inline="always", fastmath=_FAST)
def _advance(slopes: Array, start: int, count: int, filters: Array, memory: Array, energy: Array) -> None:
    for band in range(filters.shape[1]):
        gain, a1, a2 = filters[0, band], filters[1, band], filters[2, band]
        u1, u2, v1, v2 = memory[0, band], memory[1, band], memory[2, band], memory[3, band]
        total = energy[band]
        for step in range(count):
            u = gain * slopes[np.uint64(start + step)] - a2 * u2 - a1 * u1
            v = gain * (u - u2) - a2 * v2 - a1 * v1
            u1, u2, v1, v2 = u, u1, v, v1
            total += v * v
        memory[0, band], memory[1, band], memory[2, band], memory[3, band] = u1, u2, v1, v2
        energy[band] = total


@numba.njit(cache=True, fastmath=_FAST, error_model="numpy")
def add_bands(samples: Samples, rehearsals: int, filters: Array, memory: Array, sums: Array) -> None:
    """Add the level, the bands and the impulsiveness to `sums`, in dB.

    After a gap the filters know nothing, and first settle on `rehearsals` repeats of the window.
    """
    size = len(samples)
    slopes, energy = np.empty(size), np.empty(BAND_COUNT)
    for index in range(size - 2):
        slopes[index + 2] = np.float64(samples[index + 2]) - samples[index]
    if rehearsals:
        for band in range(BAND_COUNT):
            memory[0, band] = memory[1, band] = memory[2, band] = memory[3, band] = 0
        memory[4, 0], memory[4, 1] = samples[-2], samples[-1]
    slopes[0], slopes[1] = samples[0] - memory[4, 0], samples[1] - memory[4, 1]
    memory[4, 0], memory[4, 1] = samples[-2], samples[-1]
    whole = size - size % STRIDE
    for _ in range(rehearsals + 1):
        for band in range(BAND_COUNT):
            energy[band] = 0
        for start in range(0, whole, STRIDE):
            _advance(slopes, start, STRIDE, filters, memory, energy)
        _advance(slopes, whole, size - whole, filters, memory, energy)

    mean = second = fourth = 0.0
    for index in range(size):
        mean += samples[index]
    mean /= size
    for index in range(size):
        square = (samples[index] - mean) ** 2
        second += square
        fourth += square * square
    sums[0] += 10 * np.log10(second / size) if second else np.nan
    sums[1 + BAND_COUNT] += 10 * np.log10(size * fourth / second**2)
    for band in range(BAND_COUNT):
        total = energy[band] + second * 1e-4  # a band 40 dB under the level holds only leakage and noise
        sums[1 + band] += 10 * np.log10(total / size) if filters[0, band] and second else np.nan
