"""Spectra of windows of any length at the cost of a quick one, and their energy in bands.

A cycle's spectrum is wanted at its own harmonics, where it doesn't depend on the crank angle at which the
cycle was cut. A Fourier transform of prime length is slow, so a padded transform is interpolated to them
with cubic B-splines. That multiplies the signal by sinc⁴, so it is first divided by the same.
"""

import math
from collections.abc import Sequence
from functools import lru_cache

import numpy as np
from numpy.typing import NDArray

from ...schemas.model import Matrix
from ...schemas.signals import Samples
from .fourier import real_transform
from .kernel import kernel

Doubles = NDArray[np.float64]

PADDING = 1.6


@lru_cache(10_000)
def padded_length(samples: int) -> int:
    least = max(math.ceil(samples * PADDING), 128)
    power = 1 << (least - 1).bit_length()
    return power * 3 // 4 if power * 3 // 4 >= least else power


def spectra(signals: Sequence[Samples], periods: Doubles, fades: Doubles, padded: int, bins: int) -> Matrix:
    """One-sided spectra at multiples of 1 / period, as pairs of reals whose squares sum to the variance.

    `fades` are the numbers of samples over which each signal rises at its start and falls at its end.
    """
    lengths = np.array([len(signal) for signal in signals])
    rows = _lay_out(np.concatenate(signals, dtype=np.float32), lengths, periods, fades, padded)
    return _interpolate(real_transform(rows).view(np.float32), periods, bins)


@kernel
def _lay_out(
    samples: Samples, lengths: NDArray[np.int64], periods: Doubles, fades: Doubles, padded: int
) -> Matrix:
    """A row for each signal, less its mean, wrapped around so that its middle is at time 0."""
    rows, end = np.zeros((len(lengths), padded), np.float32), 0
    for i in range(len(lengths)):
        n, total = lengths[i], 0.0
        x = samples[end : end + n]
        end += n
        for j in range(n):
            total += x[j]
        mean, scale = np.float32(total / n), np.float32(math.sqrt(2 / (n * periods[i])))
        half, step, one = n // 2, np.float32(math.pi / padded), np.float32(1)
        for j in range(n):
            t = np.float32(np.int32(j - half)) * step
            t *= t
            inverse_sinc = one + t * (
                np.float32(1 / 6) + t * (np.float32(7 / 360) + t * np.float32(31 / 15120))
            )
            x[j] = (x[j] - mean) * scale * (inverse_sinc * inverse_sinc) * (inverse_sinc * inverse_sinc)
        for j in range(min(int(fades[i] + 0.5), n // 4)):
            u = (j + 0.5) / fades[i]
            x[j] *= u * u * (3 - 2 * u)
            x[n - 1 - j] *= u * u * (3 - 2 * u)
        for j in range(n - half):
            rows[i, j] = x[np.uint64(half + j)]
        for j in range(half):
            rows[i, np.uint64(padded - half + j)] = x[j]
    return rows


@kernel
def _interpolate(fine: Matrix, periods: Doubles, bins: int) -> Matrix:
    """Bin 0 stays empty, as the mean is gone, and so do the last ones, which lack neighbours."""
    coarse = np.zeros((len(fine), 2 * bins), np.float32)
    padded = fine.shape[1] - 2
    neighbours = np.empty((4, bins), np.int64)  # each holds a pair of reals, so that one move copies both
    near = neighbours.view(np.float32)
    for i in range(len(fine)):
        step, pairs = padded / periods[i], fine[i].view(np.int64)
        count = min(bins, int((padded // 2 - 2) / step)) - 1
        for k in range(count):
            for tap in range(4):
                neighbours[tap, k] = pairs[np.uint64(np.int32((k + 1) * step) - 1) + np.uint64(tap)]
        for k in range(count):
            u = np.float32((k + 1) * step - np.int32((k + 1) * step))
            v = np.float32(1) - u
            a, d = v * v * v * np.float32(1 / 6), u * u * u * np.float32(1 / 6)
            b = np.float32(2 / 3) - u * u + np.float32(3) * d
            c = np.float32(2 / 3) - v * v + np.float32(3) * a
            for part in range(2):
                j = 2 * k + part
                coarse[i, j + 2] = a * near[0, j] + b * near[1, j] + c * near[2, j] + d * near[3, j]
    return coarse


@kernel
def energy_above(spectra: Matrix) -> Doubles:
    """The energy from each bin up. A sum from the loud bottom would leave no digits for the quiet top."""
    bins = spectra.shape[1] // 2
    above = np.zeros((len(spectra), bins + 2))
    for i in range(len(spectra)):
        total = 0.0
        for j in range(bins - 1, -1, -1):
            re, im = spectra[i, np.uint64(2 * j)], spectra[i, np.uint64(2 * j + 1)]
            total += re * re + im * im
            above[i, np.uint64(j)] = total
    return above


@kernel
def band_energies(above: Doubles, bins_per_unit: Doubles, edges: Doubles) -> Matrix:
    """The energy between neighbouring edges. A bin that holds an edge is shared."""
    energies, at_edge = np.empty((len(above), len(edges) - 1), np.float32), np.empty(len(edges))
    for i in range(len(above)):
        for b in range(len(edges)):
            place = min(edges[b] * bins_per_unit[i] + 0.5, above.shape[1] - 2)
            whole = int(place)
            low, high = above[i, np.uint64(whole)], above[i, np.uint64(whole + 1)]
            at_edge[b] = low + (place - whole) * (high - low)
        for b in range(len(edges) - 1):
            energies[i, b] = abs(at_edge[b] - at_edge[b + 1])
    return energies
