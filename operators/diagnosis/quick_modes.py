"""VMD for the live path: only the centres are iterated, and only the modes' envelopes are computed.

For given centres the converged modes have a closed form: mode k is the signal filtered by
w_k / (1 + Σ w), where w_k = 1 / (alpha·Δ_k²). Frequencies here are in cycles a sample at the model's rate.
"""

import numpy as np
from numpy.typing import NDArray

from ...schemas.model import Matrix
from .kernel import kernel
from .vmd_iteration import settle_each

BINS = 256  # of the spectrum on which centres are iterated
DECIMATION = 8  # an envelope has this many times fewer samples than its signal
MAX_ITERATIONS = 64
TOL = 1e-4

# The lower edges of plain bands, each as wide as a mode's baseband. Modes gather where the signal is loud,
# and these catch the quiet, sharp impacts above them.
PLAIN_BANDS = (0.075, 0.2, 0.325)

_TINY = np.float32(1e-6)  # keeps w finite at a centre


def settle_centers(amplitudes: Matrix, start: NDArray[np.float64], alpha: float) -> NDArray[np.float64]:
    """VMD's centres for each row, ascending. They follow from power alone, so a coarse spectrum will do."""
    centers = np.tile(start, (len(amplitudes), 1))
    settle_each(amplitudes, centers, float(alpha), TOL, MAX_ITERATIONS)
    return np.sort(centers)


@kernel
def basebands(
    spectra: Matrix, bins_per_unit: NDArray[np.float64], centers: NDArray[np.float64], alpha: float
) -> Matrix:
    """Each mode's spectrum around its centre, then the plain bands. Complex numbers are pairs of reals."""
    windows, count = centers.shape
    size = spectra.shape[1] // 2
    bands = np.zeros((windows, count + len(PLAIN_BANDS), size // (DECIMATION // 2) * 2), np.float32)
    shared, index = np.empty(size, np.float32), np.arange(size).astype(np.float32)
    for i in range(windows):
        unit = bins_per_unit[i]
        span, top = min(bands.shape[2] // 2, int(unit / DECIMATION)), min(size, int(unit / 2))
        stiffness = np.float32(alpha / (unit * unit))
        for j in range(size):
            shared[j] = 1
        for k in range(count):
            center = np.float32(centers[i, k] * unit)
            for j in range(size):
                shared[j] += np.float32(1) / (stiffness * (index[j] - center) * (index[j] - center) + _TINY)
        for k in range(count):
            center = np.float32(centers[i, k] * unit)
            low = max(int(center) - span // 2, 0)
            for j in range(min(span, top - low)):
                at = np.uint64(low + j)
                gain = np.float32(1) / (
                    (stiffness * (index[at] - center) * (index[at] - center) + _TINY) * shared[at]
                )
                for part in range(2):
                    bands[i, k, 2 * j + part] = spectra[i, np.uint64(2 * (low + j) + part)] * gain
        for b, edge in enumerate(PLAIN_BANDS):
            low = int(edge * unit)
            for j in range(2 * min(span, top - low)):
                bands[i, count + b, j] = spectra[i, np.uint64(2 * low + j)]
    return bands
