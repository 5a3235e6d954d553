"""The orthonormal DCT-II and its inverse, by Makhoul's method: a Fourier transform of the same length."""

from functools import lru_cache
from typing import Any

import numpy as np
from scipy import fft

from .fourier import LENGTHS, Floats, transform
from .kernel import kernel


def cosine_spectrum(samples: Floats) -> Floats:
    n = samples.shape[-1]
    if samples.ndim > 1 or n not in LENGTHS or _is_quick(n):
        return np.asarray(fft.dct(samples, norm="ortho"))
    pair = _reordered(np.ascontiguousarray(samples))
    transform(pair)
    return _real_part(pair, _twiddles(n, samples.dtype))


def waveforms(spectra: Floats) -> Floats:
    """The inverse for each row, with two real rows in each complex transform."""
    if _is_quick(spectra.shape[1]):
        return np.asarray(fft.idct(spectra, norm="ortho"))
    pairs = _pack(np.ascontiguousarray(spectra), _twiddles(spectra.shape[1], spectra.dtype))
    transform(pairs)
    return _in_order(pairs, len(spectra))


def _is_quick(n: int) -> bool:
    return fft.next_fast_len(n) == n


@lru_cache(64)
def _twiddles(n: int, dtype: np.dtype[Any]) -> Floats:
    angles = np.arange(n, dtype=dtype) * dtype.type(np.pi / (2 * n))
    twiddles = np.array([np.cos(angles), np.sin(angles)]) * dtype.type((2 * n) ** -0.5)
    twiddles[0, 0] = n**-0.5
    return twiddles


@kernel
def _reordered(samples: Floats) -> Floats:
    """Even samples from the front, and odd ones from the back, over an imaginary part of 0."""
    n = len(samples)
    pair = np.zeros((2, n), samples.dtype)
    for j in range(n // 2):
        pair[0, j], pair[0, np.uint64(n - 1 - j)] = samples[2 * j], samples[2 * j + 1]
    pair[0, n // 2] = samples[n - 1]
    return pair


@kernel
def _real_part(pair: Floats, twiddles: Floats) -> Floats:
    spectrum = np.empty(pair.shape[1], pair.dtype)
    for j in range(len(spectrum)):
        half = pair[0, j] * twiddles[0, j] + pair[1, j] * twiddles[1, j]
        spectrum[j] = half + half
    spectrum[0] /= 2
    return spectrum


@kernel
def _pack(spectra: Floats, twiddles: Floats) -> Floats:
    """Each row's Hermitian spectrum plus i times the next row's."""
    count, n = spectra.shape
    pairs = np.empty((count + count % 2, n), spectra.dtype)
    for k in range(0, count, 2):
        first, second = spectra[k], spectra[min(k + 1, count - 1)]
        pairs[k, 0], pairs[k + 1, 0] = first[0] * twiddles[0, 0], second[0] * twiddles[0, 0]
        for j in range(n - 1):
            up, down = np.uint64(j + 1), np.uint64(n - 1 - j)
            re, im = first[up] - second[down], first[down] + second[up]
            pairs[k, up] = re * twiddles[0, up] + im * twiddles[1, up]
            pairs[k + 1, up] = im * twiddles[0, up] - re * twiddles[1, up]
    return pairs


@kernel
def _in_order(pairs: Floats, count: int) -> Floats:
    """The inverse of `_reordered`, for each row."""
    n = pairs.shape[1]
    signals = np.empty((count, n), pairs.dtype)
    for k in range(count):
        for j in range(n // 2):
            signals[k, 2 * j], signals[k, 2 * j + 1] = pairs[k, j], pairs[k, np.uint64(n - 1 - j)]
        signals[k, n - 1] = pairs[k, n // 2]
    return signals
