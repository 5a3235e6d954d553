"""Runs the filters of bands.py and broadband.py, and gives a window's levels.

Each step of a filter waits for the one before. In one loop, each kind of filter works while the other waits.
"""

import numba
import numpy as np

from ....schemas.signals import Array, Samples
from ...aligned import aligned_empty  # checksum 745f5df7

BAND_COUNT = 16
STRIDE = 8  # samples filtered at a time, so that the filters of all bands stay in vector registers
STATES, OUTPUTS = 7, 32  # of the broadband filter. Its outputs are the states, and three for each sample.
_DB = 10 / np.log(10)  # the natural logarithm is the quicker one


@numba.njit(cache=True, error_model="numpy")
def add_levels(
    samples: Samples,
    rehearsals: int,
    bands: Array,
    matrices: Samples,
    band_memory: Array,
    memory: Array,
    sums: Array,
) -> tuple[float, float, float]:
    """Add the level, the bands and the impulsiveness to `sums`, in dB. Give the broadband sums of squares.

    After a gap the filters know nothing, and first settle on `rehearsals` repeats of the window.
    """
    if rehearsals:
        band_memory[:] = memory[:] = 0
        band_memory[4, 0], band_memory[4, 1], memory[-1] = samples[-2], samples[-1], samples.mean()
    for _ in range(rehearsals):
        _filter(samples, bands, matrices, band_memory, memory)
    energies, squares = _filter(samples, bands, matrices, band_memory, memory)
    size, (second, fourth) = len(samples), _moments(samples)
    sums[0] += _DB * np.log(second / size) if second else np.nan
    sums[1 + BAND_COUNT] += _DB * np.log(size * fourth / second**2)
    for band in range(BAND_COUNT):
        # A band 40 dB under the level holds only leakage and noise.
        total = energies[band] * (bands[0, band] ** 2 / bands[1, band]) ** 2 + second * 1e-4
        sums[1 + band] += _DB * np.log(total / size) if bands[0, band] and second else np.nan
    return squares[STATES::3].sum(), squares[STATES + 1 :: 3].sum(), squares[STATES + 2 :: 3].sum()


@numba.njit(cache=True)
def aligned_zeros(size: int) -> Samples:
    zeros = aligned_empty(size, np.float32)
    zeros[:] = 0
    return zeros


@numba.njit(cache=True, fastmath={"contract"})  # reordered sums would make each step wait longer
def _filter(
    samples: Samples, bands: Array, matrices: Samples, band_memory: Array, memory: Array
) -> tuple[Samples, Samples]:
    """The sums of squares of each band before its gain, and of each of the broadband filter's outputs."""
    size, offset = len(samples), np.float32(memory[-1])
    slopes, inputs = np.empty(size, np.float32), np.empty(size, np.float32)
    for index in range(size):
        inputs[index] = samples[index] - offset
    for index in range(size - 2):
        slopes[index + 2] = samples[index + 2] - samples[index]
    slopes[0], slopes[1] = samples[0] - band_memory[4, 0], samples[1] - band_memory[4, 1]
    band_memory[4, 0], band_memory[4, 1] = samples[-2], samples[-1]
    work = aligned_zeros(7 * BAND_COUNT).reshape(7, BAND_COUNT)
    outputs, squares = aligned_zeros(OUTPUTS), aligned_zeros(OUTPUTS)
    for row in range(6):
        for band in range(BAND_COUNT):
            work[row, band] = band_memory[row, band] if row < 4 else bands[row - 3, band]
    for state in range(STATES):
        outputs[state] = memory[state]
    rest, whole = size % STRIDE, matrices[STRIDE - 1]
    if rest:
        _advance_broadband(matrices[rest - 1], inputs, 0, outputs, squares)
        _advance_bands(slopes, 0, rest, work)
    for start in range(rest, size, STRIDE):
        _advance_broadband(whole, inputs, start, outputs, squares)
        _advance_bands(slopes, start, STRIDE, work)
    for row in range(4):
        for band in range(BAND_COUNT):
            band_memory[row, band] = work[row, band]
    for state in range(STATES):
        memory[state] = outputs[state]
    return work[6], squares


@numba.njit(inline="always")
def _advance_bands(slopes: Samples, start: int, count: int, work: Samples) -> None:
    """The rows of `work` are the states of the two sections, the pull, the drag and the energy."""
    for band in range(BAND_COUNT):
        u, du, v, dv = work[0, band], work[1, band], work[2, band], work[3, band]
        pull, drag, total = work[4, band], work[5, band], work[6, band]
        for step in range(count):
            next_du = slopes[np.uint64(start + step)] - u - drag * du
            next_dv = next_du + du - v - drag * dv
            u, du, v, dv = u + pull * du, next_du, v + pull * dv, next_dv
            total += (v + pull * dv) ** 2
        work[0, band], work[1, band], work[2, band], work[3, band], work[6, band] = u, du, v, dv, total


@numba.njit(inline="always")
def _advance_broadband(
    matrix: Samples, inputs: Samples, start: int, outputs: Samples, squares: Samples
) -> None:
    s = outputs[0], outputs[1], outputs[2], outputs[3], outputs[4], outputs[5], outputs[6]  # the states
    for column in range(OUTPUTS):
        total = np.float32(0)
        for step in range(STRIDE):
            total += matrix[STATES + step, column] * inputs[np.uint64(start + step)]
        # The states wait for the step before, so they come last, in two sums that don't wait for each other.
        total = total + matrix[0, column] * s[0] + matrix[1, column] * s[1] + matrix[2, column] * s[2]
        other = matrix[3, column] * s[3] + matrix[4, column] * s[4] + matrix[5, column] * s[5]
        total += other + matrix[6, column] * s[6]
        outputs[column] = total
        squares[column] += total * total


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
