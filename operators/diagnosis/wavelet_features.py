"""The feature of the wavelet and MLP paper: the energy below 100 Hz, through a db5 decomposition."""

from collections.abc import Sequence

import numpy as np
import pywt

from ...schemas.model import Matrix, WaveletFeatures
from ...schemas.signals import Window
from .cosine import waveforms
from .paper_features import spectrum_at

CUTOFF_HZ = 100
LEVELS = 4


def names(settings: WaveletFeatures) -> list[str]:
    if not settings.by_level:
        return ["energy"]
    return [f"detail{level + 1}_energy" for level in range(LEVELS)] + [f"approximation{LEVELS}_energy"]


def compute(settings: WaveletFeatures, windows: Sequence[Window]) -> Matrix:
    energies = np.array([_level_energies(window) for window in windows], np.float32).reshape(-1, LEVELS + 1)
    return energies if settings.by_level else energies.sum(axis=1, keepdims=True)


def _level_energies(window: Window) -> list[float]:
    """Σx²·Δt in each level, from 50–100 Hz down."""
    spectrum = spectrum_at(window, 2 * CUTOFF_HZ)
    step_s = window.duration_s / len(spectrum)
    spectrum[round(2 * CUTOFF_HZ * window.duration_s) :] = 0  # a very short window's spectrum reaches higher
    rest, energies = waveforms(spectrum[None])[0], []
    for _ in range(LEVELS):
        rest, detail = pywt.dwt(rest, "db5", mode="zero")  # the one border rule that keeps energy
        energies.append(np.square(detail).sum() * step_s)
    return [*energies, np.square(rest).sum() * step_s]
