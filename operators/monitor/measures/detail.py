"""A window's power in the narrow bands of the spectrum's detail.

The transform is Pease's, whose stages all read and write alike, and so suit vector instructions. For one
window at a time, it takes a third of the time of scipy's.
"""

from functools import lru_cache

import numba
import numpy as np
from numpy.typing import NDArray

from ....schemas.signals import Array, Samples
from ...diagnosis.kernel import aligned

DETAIL_HZ = 400 * 2 ** (np.arange(29) / 6)


def add_powers(samples: Samples, rate_hz: float, powers: Array) -> None:
    """Add the power of the samples' differences to each band. `powers` has a spare band at each end.

    Differences keep low frequencies from leaking upward. A taper would too, but hides an impact at the cut.
    """
    size = 1 << (len(samples) - 1).bit_length()
    _add_powers(samples, *_plan(size), *_band_shares(size, round(rate_hz)), powers)


@lru_cache
def _plan(size: int) -> tuple[Samples, NDArray[np.uint32]]:
    """Cosines and sines for each stage and last for each line, and where the stages leave each line."""
    stages, steps = size.bit_length() - 2, np.arange(size // 2)
    turns = [2 * (steps[: size // 4] >> stage << stage) for stage in range(stages)]
    angles = -2 * np.pi / size * np.concatenate([*turns, steps])
    places = steps.astype(np.uint32).reshape([2] * stages).T.ravel()
    return aligned(np.array([np.cos(angles), np.sin(angles)], np.float32)), places


@lru_cache(maxsize=256)
def _band_shares(size: int, rate_hz: int) -> tuple[NDArray[np.int64], Samples]:
    """The first line of the transform above each band's middle, and each line's share in the band above it.

    Each line is shared between its two nearest bands, so that a tone which moves changes them smoothly.
    """
    positions = 1 + 6 * np.log2(np.fft.rfftfreq(size, 1 / rate_hz).clip(1) / DETAIL_HZ[0])
    return positions.searchsorted(np.arange(len(DETAIL_HZ) + 2)), (positions % 1).astype(np.float32)


@numba.njit(cache=True, fastmath=True)
def _add_powers(
    samples: Samples,
    waves: Samples,
    places: NDArray[np.uint32],
    firsts: NDArray[np.int64],
    shares: Samples,
    powers: Array,
) -> None:
    lines = _line_powers(samples, waves, places)
    for band in range(len(powers) - 1):
        total = upper = 0.0
        for line in range(np.uint64(firsts[band]), np.uint64(firsts[band + 1])):
            total += lines[line]
            upper += lines[line] * shares[line]
        powers[band] += total - upper
        powers[band + 1] += upper


@numba.njit(cache=True, fastmath=True)
def _line_powers(samples: Samples, waves: Samples, places: NDArray[np.uint32]) -> Samples:
    """Even differences are the real parts of one transform of half the size, and odd ones the imaginary."""
    n = len(places)
    steps, x, y = np.zeros(2 * n, np.float32), np.empty(2 * n, np.float32), np.empty(2 * n, np.float32)
    for j in range(len(samples) - 1):
        steps[j] = samples[j + 1] - samples[j]
    for j in range(n):
        x[j], x[np.uint64(n + j)] = steps[2 * j], steps[2 * j + 1]
    cos, sin = waves[0], waves[1]
    while len(cos) > n:
        _stage(x[:n], x[n:], cos, sin, np.float32(-1), y[:n])
        _stage(x[n:], x[:n], cos, sin, np.float32(1), y[n:])
        x, y, cos, sin = y, x, cos[n // 2 :], sin[n // 2 :]
    for j in range(n):
        y[j], y[np.uint64(n + j)] = x[places[j]], x[np.uint64(n + places[j])]
    re, im, lines = y[:n], y[n:], steps[: n + 1]
    lines[0], lines[n] = (re[0] + im[0]) ** 2, (re[0] - im[0]) ** 2
    for j in range(n - 1):
        line, mirror = j + 1, np.uint64(n - 1 - j)
        a, b, c, d = re[line], im[line], re[mirror], im[mirror]
        odd = (b + d) * cos[line] - (c - a) * sin[line], (b + d) * sin[line] + (c - a) * cos[line]
        lines[line] = np.float32(0.25) * ((a + c + odd[0]) ** 2 + (b - d + odd[1]) ** 2)
    return lines


@numba.njit(forceinline=True, fastmath=True)
def _stage(own: Samples, other: Samples, cos: Samples, sin: Samples, sign: np.float32, out: Samples) -> None:
    """The real parts of a stage's results, or the imaginary ones. One loop for both would not vectorise."""
    for j in range(len(own) // 2):
        far = np.uint64(j + len(own) // 2)
        turned = (own[j] - own[far]) * cos[j] + sign * (other[j] - other[far]) * sin[j]
        out[2 * j], out[2 * j + 1] = own[j] + own[far], turned
