"""The orthonormal DCT-II and its inverse."""

from functools import lru_cache
from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy import fft

from .kernel import kernel

Floats = NDArray[np.floating[Any]]


def cosine_spectrum(samples: Floats) -> Floats:
    return np.asarray(fft.dct(samples, norm="ortho"))


def waveforms(spectra: Floats) -> Floats:
    """The inverse for each row, by Makhoul's method with two real rows in each complex transform.

    At a length with a large prime factor, that is twice as fast as scipy's own inverse.
    """
    count, n = spectra.shape
    # scipy transforms four rows at a time, and one left over costs as much as four.
    pairs = np.zeros((-(-count // 8) * 4, n), np.promote_types(spectra.dtype, np.complex64))
    _pack(np.ascontiguousarray(spectra), _twiddles(n, spectra.dtype), pairs.view(spectra.dtype))
    return _unpack(np.asarray(fft.fft(pairs, overwrite_x=True)).view(spectra.dtype), count)


@lru_cache(16)
def _twiddles(n: int, dtype: np.dtype[Any]) -> Floats:
    angles = np.arange(n, dtype=dtype) * dtype.type(np.pi / (2 * n))
    twiddles = np.array([np.cos(angles), np.sin(angles)]) * dtype.type((2 * n) ** -0.5)
    twiddles[0, 0] = n**-0.5
    return twiddles


@kernel
def _pack(spectra: Floats, twiddles: Floats, pairs: Floats) -> None:
    """Add each row's Hermitian spectrum to its pair, times i for the second of a pair."""
    count, n = spectra.shape
    for k in range(count):
        row, second = k // 2, k % 2
        pairs[row, second] += spectra[k, 0] * twiddles[0, 0]
        for j in range(1, n):
            at = np.uint64(j)
            up, down, cos, sin = (
                spectra[k, at],
                spectra[k, np.uint64(n - j)],
                twiddles[0, at],
                twiddles[1, at],
            )
            re, im = up * cos + down * sin, down * cos - up * sin
            pairs[row, np.uint64(2 * j)] += -im if second else re
            pairs[row, np.uint64(2 * j + 1)] += re if second else im


@kernel
def _unpack(pairs: Floats, count: int) -> Floats:
    """Even samples come from the front, and odd ones from the back."""
    n = pairs.shape[1] // 2
    signals = np.empty((count, n), pairs.dtype)
    for k in range(count):
        row, part = k // 2, k % 2
        for j in range((n + 1) // 2):
            signals[k, 2 * j] = pairs[row, np.uint64(2 * j + part)]
        for j in range(n // 2):
            signals[k, 2 * j + 1] = pairs[row, np.uint64(2 * (n - 1 - j) + part)]
    return signals
