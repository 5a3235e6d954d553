"""Adaptive recursive VMD: peel off the strongest spectral peak, up to three modes at a time."""

import numpy as np
from numpy.typing import NDArray

from ...operators.diagnosis.cosine import Floats
from ...operators.diagnosis.paper_features import unit_energies
from ...operators.diagnosis.vmd import decompose

NEIGHBOURHOOD = 0.027  # cycles a sample around the strongest peak, in which further peaks count
THRESHOLD = 1e-3  # of the strongest mode's unit-bandwidth energy
MAX_ROUNDS = 12
_SMOOTHING = np.hanning(9)


def arvmd(spectrum: Floats, rate_hz: float, alpha: float) -> NDArray[np.float64]:
    """Rows of the centres in Hz, unit-bandwidth energies and energies of the modes of a cosine spectrum."""
    rest, modes = spectrum, np.empty((3, 0))
    for _ in range(MAX_ROUNDS):
        spectra, found, _ = decompose(rest, _strongest_peaks(rest), alpha)
        strengths = unit_energies(spectra, rate_hz)
        modes = np.hstack([modes, [found * rate_hz, strengths, np.square(spectra, dtype=float).sum(axis=1)]])
        if strengths.max() <= THRESHOLD * modes[1].max():
            break
        rest = rest - spectra.sum(axis=0)
    return modes[:, modes[1] > THRESHOLD * modes[1].max()]


def _strongest_peaks(spectrum: Floats) -> NDArray[np.float64]:
    """The highest peak of the power density, and up to two more that are near it and a tenth as high."""
    density = np.convolve(np.square(spectrum, dtype=np.float64), _SMOOTHING, mode="same")
    edged = np.concatenate([[-1], density, [-1]])
    peaks = np.flatnonzero((density > edged[:-2]) & (density >= edged[2:]))
    top = density.argmax()
    near = peaks[
        (abs(peaks - top) <= NEIGHBOURHOOD * 2 * len(density)) & (density[peaks] >= density[top] / 10)
    ]
    return np.sort(near[np.argsort(-density[near])[:3]]) / (2 * len(density))
