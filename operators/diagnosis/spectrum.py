"""Power spectra of windows, and their energy in bands."""

from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray
from scipy import fft

from ...schemas.model import Matrix
from ...schemas.signals import Samples
from .kernel import kernel

# Samples faded at each end. Without it a loud low tone leaks over every quiet band, and with a longer fade
# an impact at the edge of the cycle would go unseen.
_FADE = np.sin(np.pi / 2 * (np.arange(16) + 0.5) / 16).astype(np.float32) ** 2


def padded_length(samples: int) -> int:
    """A quick transform length, long enough that band levels hardly depend on which was taken."""
    least = max(samples * 3 // 2, 64)
    power = 1 << (least - 1).bit_length()
    return power * 3 // 4 if power * 3 // 4 >= least else power


def spectra(signals: Sequence[Samples], lengths: NDArray[np.int64], padded: int) -> NDArray[np.complex64]:
    """One-sided spectra, scaled so that a row's squared magnitudes sum to its signal's variance."""
    rows = np.zeros((len(signals), padded), np.float32)
    for row, signal in zip(rows, signals, strict=True):
        row[: len(signal)] = signal
    _centre_and_fade(rows, lengths, _FADE)
    return np.asarray(fft.rfft(rows))


@kernel
def _centre_and_fade(rows: Matrix, lengths: NDArray[np.int64], fade: Matrix) -> None:
    for i in range(len(rows)):
        n, total = lengths[i], 0.0
        for j in range(n):
            total += rows[i, j]
        mean, scale = np.float32(total / n), np.float32((2 / (n * rows.shape[1])) ** 0.5)
        for j in range(n):
            rows[i, j] = (rows[i, j] - mean) * scale
        for j in range(min(len(fade), n // 4)):
            rows[i, j] *= fade[j]
            rows[i, n - 1 - j] *= fade[j]


@kernel
def band_energies(spectra: Matrix, bins_per_unit: NDArray[np.float64], edges: NDArray[np.float64]) -> Matrix:
    """Energy between neighbouring edges, from spectra as pairs of real numbers. A bin may be shared."""
    bins = spectra.shape[1] // 2
    energies = np.empty((len(spectra), len(edges) - 1), np.float32)
    above = np.zeros(bins + 2)
    for i in range(len(spectra)):
        # Summed from the quiet top of the spectrum, where a sum from the loud bottom would lose all digits.
        total = 0.0
        for j in range(bins - 1, -1, -1):
            re, im = spectra[i, np.uint64(2 * j)], spectra[i, np.uint64(2 * j + 1)]
            total += re * re + im * im
            above[np.uint64(j)] = total
        last = 0.0
        for b in range(len(edges)):
            place = min(edges[b] * bins_per_unit[i] + 0.5, bins)
            whole = int(place)
            low, high = above[np.uint64(whole)], above[np.uint64(whole + 1)]
            here = low + (place - whole) * (high - low)
            if b:
                energies[i, b - 1] = abs(last - here)
            last = here
    return energies
