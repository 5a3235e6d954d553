"""How a band's amplitude rises and falls through a window."""

import math
from functools import lru_cache

import numpy as np

from ...schemas.model import Matrix
from ..aligned import aligned
from .kernel import kernel

ORDERS = 24
STATISTICS = ("energy", "kurtosis", "crest", "steadiness", *(f"order{o + 1}" for o in range(ORDERS)))
NOISE = 0.2  # added to each order, so that the logarithm of a weak one stays steady


def statistics(analytic: Matrix, samples: int) -> Matrix:
    """STATISTICS of complex envelopes, which are pairs of reals, centred on time 0, and `samples` long.

    Orders count events a window. Their phase is left out, so a cycle may start at any crank angle.
    """
    return _statistics(analytic, samples, _waves(samples))


@lru_cache
def _waves(samples: int) -> Matrix:
    """Cosines and sines of each order from time 0 to half way, over zeros up to a full vector."""
    angles = 2 * np.pi / samples * np.outer(np.arange(1, ORDERS + 1), np.arange(samples // 2 + 1))
    waves = np.array([np.cos(angles), np.sin(angles)], np.float32)
    return aligned(np.pad(waves, ((0, 0), (0, 0), (0, -waves.shape[2] % 32))))


@kernel
def _statistics(analytic: Matrix, n: int, waves: Matrix) -> Matrix:
    windows, count, size = analytic.shape
    found = np.zeros((windows, count, 4 + ORDERS), np.float32)
    whole, half = -(-n // 64) * 64, n // 2
    envelope = np.zeros(whole, np.float32)
    even, odd = np.zeros(waves.shape[2], np.float32), np.zeros(waves.shape[2], np.float32)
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
            # Folded about its first sample, the envelope needs half the products.
            even[0], even[half] = envelope[0], envelope[half]
            for j in range(1, n - half):
                early, late = envelope[np.uint64(j)], envelope[np.uint64(n - j)]
                even[np.uint64(j)], odd[np.uint64(j)] = early + late, early - late
            for o in range(0, ORDERS, 2):  # two at a time share the envelope's loads
                re = im = next_re = next_im = np.float32(0)
                for j in range(len(even)):
                    re += even[j] * waves[0, o, j]
                    im += odd[j] * waves[1, o, j]
                    next_re += even[j] * waves[0, o + 1, j]
                    next_im += odd[j] * waves[1, o + 1, j]
                found[i, k, 4 + o] = math.sqrt(re * re + im * im) / n + NOISE
                found[i, k, 5 + o] = math.sqrt(next_re * next_re + next_im * next_im) / n + NOISE
    return found
