"""A window's power in the narrow bands of the spectrum's detail."""

from functools import lru_cache

import numba
import numpy as np
from numpy.typing import NDArray

from ....schemas.signals import Array, Samples
from ...diagnosis.fourier import Complexes, real_transform

DETAIL_HZ = 400 * 2 ** (np.arange(29) / 6)


def add_powers(samples: Samples, rate_hz: float, powers: Array) -> None:
    """Add the power of the samples' differences to each band. `powers` has a spare band at each end.

    Differences keep low frequencies from leaking upward. A taper would too, but hides an impact at the cut.
    """
    size = 1 << (len(samples) - 1).bit_length()
    _add_powers(real_transform(_differences(samples, size)), *_band_shares(size, round(rate_hz)), powers)


@lru_cache(maxsize=256)
def _band_shares(size: int, rate_hz: int) -> tuple[NDArray[np.int64], Samples]:
    """The first line of the transform above each band's middle, and each line's share in the band above it.

    Each line is shared between its two nearest bands, so that a tone which moves changes them smoothly.
    """
    positions = 1 + 6 * np.log2(np.fft.rfftfreq(size, 1 / rate_hz).clip(1) / DETAIL_HZ[0])
    return positions.searchsorted(np.arange(len(DETAIL_HZ) + 2)), (positions % 1).astype(np.float32)


@numba.njit(cache=True)
def _differences(samples: Samples, size: int) -> Samples:
    rows = np.zeros((1, size), np.float32)
    for j in range(len(samples) - 1):
        rows[0, j] = samples[j + 1] - samples[j]
    return rows


@numba.njit(cache=True, fastmath=True)
def _add_powers(spectra: Complexes, firsts: NDArray[np.int64], shares: Samples, powers: Array) -> None:
    lines = np.empty(spectra.shape[1], np.float32)
    for line in range(len(lines)):
        lines[line] = spectra[0, line].real ** 2 + spectra[0, line].imag ** 2
    for band in range(len(powers) - 1):
        total = upper = 0.0
        for line in range(np.uint64(firsts[band]), np.uint64(firsts[band + 1])):
            total += lines[line]
            upper += lines[line] * shares[line]
        powers[band] += total - upper
        powers[band + 1] += upper
