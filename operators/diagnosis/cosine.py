"""The orthonormal DCT-II and its inverse, by Makhoul's method: a Fourier transform of the same length."""

from functools import lru_cache
from typing import Any

import numpy as np
from scipy import fft

from .fourier import LENGTHS, Complexes, Floats, transform
from .kernel import kernel


def cosine_spectrum(samples: Floats) -> Floats:
    n = samples.shape[-1]
    if samples.ndim > 1 or n not in LENGTHS:
        return np.asarray(fft.dct(samples, norm="ortho"))
    twiddles = _twiddles(n, samples.dtype)
    transform(rows := _reordered(np.ascontiguousarray(samples), twiddles))
    return _real_part(rows[0], twiddles)


def waveforms(spectra: Floats) -> Floats:
    """The inverse for each row, with two real rows in each complex transform."""
    if (n := spectra.shape[1]) not in LENGTHS and fft.next_fast_len(n) == n:
        return np.asarray(fft.idct(spectra, norm="ortho"))
    transform(pairs := _pack(np.ascontiguousarray(spectra), _twiddles(n, spectra.dtype)))
    return _in_order(pairs.view(spectra.dtype), len(spectra))


@lru_cache(64)
def _twiddles(n: int, dtype: np.dtype[Any]) -> Complexes:
    angles = np.arange(n, dtype=dtype) * dtype.type(np.pi / (2 * n))
    twiddles = (np.cos(angles) - 1j * np.sin(angles)) * dtype.type((2 * n) ** -0.5)
    twiddles[0] = n**-0.5
    return twiddles


@kernel
def _reordered(samples: Floats, like: Complexes) -> Complexes:
    """Even samples from the front, and odd ones from the back."""
    n = len(samples)
    rows = np.empty((1, n), like.dtype)
    for j in range(n // 2):
        rows[0, j], rows[0, np.uint64(n - 1 - j)] = samples[2 * j], samples[2 * j + 1]
    rows[0, n // 2] = samples[n - 1]
    return rows


@kernel
def _real_part(row: Complexes, twiddles: Complexes) -> Floats:
    spectrum = np.empty(len(row), row.real.dtype)
    for j in range(len(row)):
        half = (row[j] * twiddles[j]).real
        spectrum[j] = half + half
    spectrum[0] /= 2
    return spectrum


@kernel
def _pack(spectra: Floats, twiddles: Complexes) -> Complexes:
    """Each row's Hermitian spectrum plus i times the next row's."""
    count, n = spectra.shape
    pairs = np.empty(((count + 1) // 2, n), twiddles.dtype)
    for k in range(len(pairs)):
        first, second = spectra[2 * k], spectra[min(2 * k + 1, count - 1)]
        pairs[k, 0] = complex(first[0], second[0]) * twiddles[0]
        for j in range(n - 1):
            up, down = np.uint64(j + 1), np.uint64(n - 1 - j)
            pairs[k, up] = complex(first[up] - second[down], first[down] + second[up]) * twiddles[up]
    return pairs


@kernel
def _in_order(pairs: Floats, count: int) -> Floats:
    """The inverse of `_reordered`, for the real and the imaginary parts of each row."""
    n = pairs.shape[1] // 2
    signals = np.empty((count + count % 2, n), pairs.dtype)
    for k in range(len(pairs)):
        row, first, second = pairs[k], signals[2 * k], signals[2 * k + 1]
        for j in range(n // 2):
            back = np.uint64(2 * (n - 1 - j))
            first[2 * j], first[2 * j + 1] = row[2 * j], row[back]
            second[2 * j], second[2 * j + 1] = row[2 * j + 1], row[back + np.uint64(1)]
        first[n - 1], second[n - 1] = row[n // 2 * 2], row[n // 2 * 2 + 1]
    return signals[:count]
