"""A window's overall level, its level in 16 wide bands, and its impulsiveness.

The bands come from filters that run on from one window to the next. Unlike a transform, they cost the same
at any window length and don't care where in the cycle a window is cut.
"""

from functools import lru_cache

import numba
import numpy as np

from ....schemas.signals import Array, Samples

BANDS_HZ = np.array([16, 32, 63, 125, 250, 350, 500, 700, 1000, 1400, 2000, 2800, 4000, 5600, 8000, 11200.0])
BAND_COUNT = len(BANDS_HZ)
SHARPNESS = 1.4  # Q of each of a band's two sections
SETTLING_S = 0.2  # of the lowest band
STRIDE = 8  # samples filtered at a time, so that the filters of all bands stay in vector registers
_DB = 10 / np.log(10)  # the natural logarithm is the quicker one


@lru_cache(maxsize=1024)
def band_filters(rate_hz: int) -> Array:
    """Gain and feedback of a band-pass section for each band. A band beyond the rate has no gain."""
    heard = BANDS_HZ / rate_hz < 0.45
    angle = 2 * np.pi * np.where(heard, BANDS_HZ / rate_hz, 0.25)
    width = np.sin(angle) / (2 * SHARPNESS)
    return np.array([width * heard, -2 * np.cos(angle), 1 - width]) / (1 + width)


def new_memory() -> Array:
    """Two past outputs of each section, before its gain, and in the last row the two last samples."""
    return np.zeros((5, BAND_COUNT))


@numba.njit(inline="always")
def _advance(slopes: Array, start: int, count: int, work: Array) -> None:
    """The rows of `work` are the past outputs, the feedback and the energy."""
    for band in range(BAND_COUNT):
        u1, u2, v1, v2 = work[0, band], work[1, band], work[2, band], work[3, band]
        a1, a2, total = work[4, band], work[5, band], work[6, band]
        for step in range(count):
            u = slopes[np.uint64(start + step)] - a2 * u2 - a1 * u1
            v = u - u2 - a2 * v2 - a1 * v1
            u1, u2, v1, v2 = u, u1, v, v1
            total += v * v
        work[0, band], work[1, band], work[2, band], work[3, band], work[6, band] = u1, u2, v1, v2, total


@numba.njit(cache=True, fastmath={"contract"})  # reordered sums would make each step wait longer
def _energies(samples: Samples, rehearsals: int, filters: Array, memory: Array) -> Array:
    size = len(samples)
    slopes, work = np.empty(size), np.zeros((7, BAND_COUNT))
    for index in range(size - 2):
        slopes[index + 2] = np.float64(samples[index + 2]) - samples[index]
    if rehearsals:
        memory[:4] = 0
        memory[4, 0], memory[4, 1] = samples[-2], samples[-1]
    slopes[0], slopes[1] = samples[0] - memory[4, 0], samples[1] - memory[4, 1]
    memory[4, 0], memory[4, 1] = samples[-2], samples[-1]
    for row in range(6):
        for band in range(BAND_COUNT):
            work[row, band] = memory[row, band] if row < 4 else filters[row - 3, band]
    whole = size - size % STRIDE
    for _ in range(rehearsals + 1):
        work[6] = 0
        for start in range(0, whole, STRIDE):
            _advance(slopes, start, STRIDE, work)
        _advance(slopes, whole, size - whole, work)
    for row in range(4):
        for band in range(BAND_COUNT):
            memory[row, band] = work[row, band]
    return work[6]


@numba.njit(cache=True, fastmath={"contract", "reassoc"})
def _moments(samples: Samples) -> tuple[float, float]:
    """The sums of the second and fourth powers about the mean."""
    mean = second = fourth = 0.0
    for index in range(len(samples)):
        mean += samples[index]
    mean /= len(samples)
    for index in range(len(samples)):
        square = (samples[index] - mean) ** 2
        second += square
        fourth += square * square
    return second, fourth


@numba.njit(cache=True, error_model="numpy")
def add_bands(samples: Samples, rehearsals: int, filters: Array, memory: Array, sums: Array) -> None:
    """Add the level, the bands and the impulsiveness to `sums`, in dB.

    After a gap the filters know nothing, and first settle on `rehearsals` repeats of the window.
    """
    size, energies = len(samples), _energies(samples, rehearsals, filters, memory)
    second, fourth = _moments(samples)
    sums[0] += _DB * np.log(second / size) if second else np.nan
    sums[1 + BAND_COUNT] += _DB * np.log(size * fourth / second**2)
    for band in range(BAND_COUNT):
        # A band 40 dB under the level holds only leakage and noise.
        total = energies[band] * filters[0, band] ** 4 + second * 1e-4
        sums[1 + band] += _DB * np.log(total / size) if filters[0, band] and second else np.nan
