"""VMD for the live path: only the centres are iterated, and only the modes' envelopes are computed.

For given centres the converged modes have a closed form: mode k is the signal filtered by
w_k / (1 + Σ w), where w_k = 1 / (alpha·Δ_k²). Frequencies here are in cycles a sample at the model's rate.
"""

import math

import numpy as np
from numpy.typing import NDArray

from ...schemas.model import Matrix
from .kernel import kernel

BINS = 256  # of the spectrum on which centres are iterated
DECIMATION = 8  # an envelope has this many times fewer samples than its signal
MAX_ITERATIONS = 16
SETTLED = 2e-5  # centres that move less than this have converged

ORDERS = 12
STATISTICS = ("energy", "kurtosis", "crest", "steadiness", *(f"order{o + 1}" for o in range(ORDERS)))

_TINY = np.float32(1e-6)  # keeps w finite at a centre


@kernel
def settle_centers(power: Matrix, start: Matrix, alpha: float) -> Matrix:
    """Move each centre to the centroid of its mode, for each row of `power` in BINS bins up to 0.5."""
    count, bins, root = len(start), power.shape[1], np.float32(math.sqrt(alpha))
    centers = np.empty((len(power), count), np.float32)
    position, shared = np.empty(bins, np.float32), np.empty(bins, np.float32)
    weights = np.empty((count, bins), np.float32)
    for j in range(bins):
        position[j] = (j + 0.5) / (2 * bins) * root
    for i in range(len(power)):
        for k in range(count):
            centers[i, k] = start[k]
        for _ in range(MAX_ITERATIONS):
            for j in range(bins):
                shared[j] = 1
            for k in range(count):
                center = centers[i, k] * root
                for j in range(bins):
                    weights[k, j] = np.float32(1) / ((position[j] - center) * (position[j] - center) + _TINY)
                    shared[j] += weights[k, j]
            for j in range(bins):
                shared[j] = np.float32(1) / shared[j]
            moved = 0.0
            for k in range(count):
                energy = moment = np.float32(0)
                for j in range(bins):
                    gain = weights[k, j] * shared[j]
                    energy += gain * gain * power[i, j]
                    moment += gain * gain * power[i, j] * position[j]
                if energy > 0:
                    moved = max(moved, abs(moment / energy / root - centers[i, k]))
                    centers[i, k] = moment / energy / root
            if moved < SETTLED:
                break
    return centers


@kernel
def basebands(spectra: Matrix, bins_per_unit: NDArray[np.float64], centers: Matrix, alpha: float) -> Matrix:
    """The part of each mode's spectrum that lies around its centre. Complex numbers are pairs of reals."""
    windows, count = centers.shape
    size = spectra.shape[1]
    width = (size - 2) // DECIMATION * 2
    bands = np.zeros((windows, count, width), np.float32)
    shared, index = np.empty(size, np.float32), np.empty(size, np.float32)
    for j in range(size):
        index[j] = j // 2
    for i in range(windows):
        unit = bins_per_unit[i]
        stiffness = np.float32(alpha / (unit * unit))
        for j in range(size):
            shared[j] = 1
        for k in range(count):
            center = np.float32(centers[i, k] * unit)
            for j in range(size):
                shared[j] += np.float32(1) / (stiffness * (index[j] - center) * (index[j] - center) + _TINY)
        for k in range(count):
            center = np.float32(centers[i, k] * unit)
            span = min(width // 2, int(unit / DECIMATION))
            low = 2 * max(int(center) - span // 2, 0)
            for j in range(min(2 * span, min(size, int(unit / 2) * 2) - low)):
                at = np.uint64(low + j)
                inverse = stiffness * (index[at] - center) * (index[at] - center) + _TINY
                bands[i, k, j] = spectra[i, at] / (inverse * shared[at])
    return bands


@kernel
def envelope_statistics(analytic: Matrix, spans: NDArray[np.float64]) -> Matrix:
    """STATISTICS of each mode, from its complex envelope as pairs of reals. A cycle fills `spans` samples.

    Orders count events a cycle. Their phase is left out, so a cycle may start at any crank angle.
    """
    windows, count, size = analytic.shape
    found = np.zeros((windows, count, 4 + ORDERS), np.float32)
    longest = size // 2
    envelope = np.empty(longest, np.float32)
    cos, sin = np.empty((ORDERS, longest), np.float32), np.empty((ORDERS, longest), np.float32)
    for i in range(windows):
        n = max(int(spans[i] + 0.5), 1)
        whole = min((n + 31) // 32 * 32, longest)  # loops run on over zeros, to end on a full vector
        turn, phase = complex(math.cos(2 * math.pi / spans[i]), math.sin(2 * math.pi / spans[i])), 1 + 0j
        for j in range(whole):
            cos[0, j], sin[0, j] = phase.real, phase.imag
            phase *= turn
        for o in range(ORDERS - 1):
            for j in range(whole):
                cos[o + 1, j] = cos[o, j] * cos[0, j] - sin[o, j] * sin[0, j]
                sin[o + 1, j] = sin[o, j] * cos[0, j] + cos[o, j] * sin[0, j]
        for k in range(count):
            energy = np.float32(0)
            for j in range(whole):
                re, im = analytic[i, k, 2 * j], analytic[i, k, 2 * j + 1]
                envelope[j] = (re * re + im * im) * np.float32(j < n)
                energy += envelope[j]
            if not energy > 0:
                continue
            scale = np.float32(n) / energy
            mean = square = eighth = np.float32(0)
            for j in range(whole):
                power = envelope[j] * scale
                envelope[j] = math.sqrt(power)
                mean += envelope[j]
                square += power * power
                eighth += power * power * power * power
            mean /= np.float32(n)
            found[i, k, 0], found[i, k, 1] = energy / longest, 1.5 * square / n
            found[i, k, 2], found[i, k, 3] = math.sqrt(math.sqrt(math.sqrt(eighth / n))), mean
            for j in range(whole):
                envelope[j] -= mean * np.float32(j < n)
            for o in range(ORDERS):
                re = im = np.float32(0)
                for j in range(whole):
                    re += envelope[j] * cos[o, j]
                    im += envelope[j] * sin[o, j]
                found[i, k, 4 + o] = math.sqrt(re * re + im * im) / n
    return found
