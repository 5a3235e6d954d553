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
MAX_ITERATIONS = 32
SETTLED = 2e-5  # centres that move less than this have converged

# The lower edges of plain bands, each as wide as a mode's baseband. Modes gather where the signal is loud,
# and these catch the quiet, sharp impacts above them.
PLAIN_BANDS = (0.075, 0.2, 0.325)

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
    """Each mode's spectrum around its centre, then the plain bands. Complex numbers are pairs of reals."""
    windows, count = centers.shape
    size = spectra.shape[1]
    width = size // DECIMATION * 2
    bands = np.zeros((windows, count + len(PLAIN_BANDS), width), np.float32)
    shared, index = np.empty(size, np.float32), np.empty(size, np.float32)
    for j in range(size):
        index[j] = j // 2
    for i in range(windows):
        unit = bins_per_unit[i]
        span, top = min(width // 2, int(unit / DECIMATION)), min(size, int(unit / 2) * 2)
        stiffness = np.float32(alpha / (unit * unit))
        for j in range(size):
            shared[j] = 1
        for k in range(count):
            center = np.float32(centers[i, k] * unit)
            for j in range(size):
                shared[j] += np.float32(1) / (stiffness * (index[j] - center) * (index[j] - center) + _TINY)
        for k in range(count):
            center = np.float32(centers[i, k] * unit)
            low = 2 * max(int(center) - span // 2, 0)
            for j in range(min(2 * span, top - low)):
                at = np.uint64(low + j)
                inverse = stiffness * (index[at] - center) * (index[at] - center) + _TINY
                bands[i, k, j] = spectra[i, at] / (inverse * shared[at])
        for b, edge in enumerate(PLAIN_BANDS):
            low = 2 * int(edge * unit)
            for j in range(min(2 * span, top - low)):
                bands[i, count + b, j] = spectra[i, np.uint64(low + j)]
    return bands
