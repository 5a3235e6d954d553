"""A window's power in the narrow bands of the spectrum's detail."""

from functools import lru_cache

import numba
import numpy as np
from numpy.typing import NDArray

from ....schemas.signals import Array, Samples
from ...diagnosis.fourier import transform

DETAIL_HZ = 400 * 2 ** (np.arange(29) / 6)


def add_powers(samples: Samples, rate_hz: float, powers: Array) -> None:
    """Add the power of the samples' differences to each band. `powers` has a spare band at each end.

    Differences keep low frequencies from leaking upward. A taper would too, but hides an impact at the cut.
    """
    size = 1 << (len(samples) - 1).bit_length()
    transform(halves := _differences(samples, size))
    _add_powers(halves, _waves(size), *_band_shares(size, round(rate_hz)), powers)


@lru_cache
def _waves(size: int) -> Samples:
    angles = -2 * np.pi / size * np.arange(size // 2)
    return np.array([np.cos(angles), np.sin(angles)], np.float32)


@lru_cache(maxsize=256)
def _band_shares(size: int, rate_hz: int) -> tuple[NDArray[np.int64], Samples]:
    """The first line of the transform above each band's middle, and each line's share in the band above it.

    Each line is shared between its two nearest bands, so that a tone which moves changes them smoothly.
    """
    positions = 1 + 6 * np.log2(np.fft.rfftfreq(size, 1 / rate_hz).clip(1) / DETAIL_HZ[0])
    return positions.searchsorted(np.arange(len(DETAIL_HZ) + 2)), (positions % 1).astype(np.float32)


@numba.njit(cache=True)
def _differences(samples: Samples, size: int) -> Samples:
    """Even ones are the real parts of a signal of half the size, and odd ones the imaginary parts."""
    halves = np.zeros((2, size // 2), np.float32)
    for odd in range(2):
        for j in range((len(samples) - odd) // 2):
            at = np.uint64(2 * j + odd)
            halves[odd, j] = samples[at + np.uint64(1)] - samples[at]
    return halves


@numba.njit(cache=True, fastmath=True)
def _add_powers(
    halves: Samples, waves: Samples, firsts: NDArray[np.int64], shares: Samples, powers: Array
) -> None:
    """`halves` is the transform of `_differences`, from which that of the real signal follows."""
    re, im, cos, sin, n = halves[0], halves[1], waves[0], waves[1], halves.shape[1]
    lines = np.empty(n + 1, np.float32)
    lines[0], lines[n] = (re[0] + im[0]) ** 2, (re[0] - im[0]) ** 2
    for j in range(n - 1):
        line, mirror = j + 1, np.uint64(n - 1 - j)
        a, b, c, d = re[line], im[line], re[mirror], im[mirror]
        odd = (b + d) * cos[line] - (c - a) * sin[line], (b + d) * sin[line] + (c - a) * cos[line]
        lines[line] = np.float32(0.25) * ((a + c + odd[0]) ** 2 + (b - d + odd[1]) ** 2)
    for band in range(len(powers) - 1):
        total = upper = 0.0
        for line in range(np.uint64(firsts[band]), np.uint64(firsts[band + 1])):
            total += lines[line]
            upper += lines[line] * shares[line]
        powers[band] += total - upper
        powers[band + 1] += upper
