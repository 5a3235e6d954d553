"""How a band's amplitude rises and falls through a window."""

import math
from functools import lru_cache

import numpy as np

from ...schemas.model import Matrix
from .kernel import kernel

ORDERS = 24
STATISTICS = ("energy", "kurtosis", "crest", "steadiness", *(f"order{o + 1}" for o in range(ORDERS)))
NOISE = 0.2  # added to each order, so that the logarithm of a weak one stays steady


def statistics(analytic: Matrix, samples: int) -> Matrix:
    """STATISTICS of complex envelopes, which are pairs of reals, centred on time 0, and `samples` long.

    Orders count events a window. Their phase is left out, so a cycle may start at any crank angle.
    """
    return _statistics(analytic, _waves(samples))


@lru_cache
def _waves(samples: int) -> Matrix:
    """Cosines and sines of each order, over zeros up to a full vector. Row 0 marks the samples."""
    angles = 2 * np.pi / samples * np.outer(np.arange(ORDERS + 1), np.arange(samples))
    return np.pad([np.cos(angles), np.sin(angles)], ((0, 0), (0, 0), (0, -samples % 64))).astype(np.float32)


@kernel
def _statistics(analytic: Matrix, waves: Matrix) -> Matrix:
    windows, count, size = analytic.shape
    found = np.zeros((windows, count, 4 + ORDERS), np.float32)
    whole, n = waves.shape[2], 0
    for j in range(whole):
        n += int(waves[0, 0, j])
    envelope, half = np.zeros(whole, np.float32), n // 2
    for i in range(windows):
        for k in range(count):
            for j in range(half):
                at = np.uint64(size - 2 * half + 2 * j)
                envelope[j] = analytic[i, k, at] ** 2 + analytic[i, k, at + np.uint64(1)] ** 2
            for j in range(n - half):
                envelope[np.uint64(half + j)] = analytic[i, k, 2 * j] ** 2 + analytic[i, k, 2 * j + 1] ** 2
            energy = np.float32(0)
            for j in range(whole):
                energy += envelope[j]
            if not 0 < energy < np.inf:
                found[i, k, 0] = energy
                for j in range(whole):
                    envelope[j] = 0
                continue
            mean = square = fourth = np.float32(0)
            for j in range(whole):
                power = envelope[j] / energy * np.float32(n)
                envelope[j] = math.sqrt(power)
                mean += envelope[j]
                square += power * power
                fourth += power * power * power * power
            found[i, k, 0], found[i, k, 1] = energy / (size // 2), 1.5 * square / n
            found[i, k, 2], found[i, k, 3] = math.sqrt(math.sqrt(math.sqrt(fourth / n))), mean / n
            for o in range(0, ORDERS, 2):  # two at a time share the envelope's loads
                re = im = next_re = next_im = np.float32(0)
                for j in range(whole):
                    re += envelope[j] * waves[0, o + 1, j]
                    im += envelope[j] * waves[1, o + 1, j]
                    next_re += envelope[j] * waves[0, o + 2, j]
                    next_im += envelope[j] * waves[1, o + 2, j]
                found[i, k, 4 + o] = math.sqrt(re * re + im * im) / n + NOISE
                found[i, k, 5 + o] = math.sqrt(next_re * next_re + next_im * next_im) / n + NOISE
    return found
