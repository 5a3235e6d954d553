"""Features of the default method: fine band levels, and the level and envelope of each mode."""

from collections import defaultdict
from collections.abc import Sequence
from itertools import pairwise

import numpy as np
from scipy import fft

from ...schemas.model import HybridFeatures, Matrix
from ...schemas.signals import Window
from . import quick_modes
from .spectrum import band_energies, padded_length, spectra

BANDS = 256
WIDE_BANDS = 32
TOP = 0.45  # of the sample rate. Above it a recorder's anti-alias filter shows more than the engine does.

# Narrow at the bottom, where single engine orders stand, and wide among the resonances.
_EDGES = TOP * np.linspace(0, 1, BANDS + 1) ** 2
_EVEN_EDGES = np.linspace(0, 0.5, quick_modes.BINS + 1)
_CHUNK_SAMPLES = 100_000  # transformed at a time, to stay in the second-level cache
_PER_MODE = ("center_hz", *quick_modes.STATISTICS)


def names(settings: HybridFeatures) -> list[str]:
    modes = [f"mode{k + 1}_{name}" for k in range(len(settings.centers_hz)) for name in _PER_MODE]
    edges = [f"{float(f'{hz:.4g}'):g}" for hz in _EDGES * settings.rate_hz]
    bands = [*pairwise(edges[:: BANDS // WIDE_BANDS]), *pairwise(edges)]
    return modes + [f"band_{low}_{high}hz" for low, high in bands]


def compute(settings: HybridFeatures, windows: Sequence[Window]) -> Matrix:
    width = len(settings.centers_hz) * len(_PER_MODE) + WIDE_BANDS + BANDS
    features = np.empty((len(windows), width), np.float32)
    by_length = defaultdict(list)
    for i, window in enumerate(windows):
        by_length[padded_length(len(window.samples))].append(i)
    for padded, members in by_length.items():
        step = max(_CHUNK_SAMPLES // padded // 4, 1) * 4
        for first in range(0, len(members), step):
            chunk = members[first : first + step]
            features[chunk] = _compute_alike(settings, [windows[i] for i in chunk], padded)
    return features


def _compute_alike(settings: HybridFeatures, windows: list[Window], padded: int) -> Matrix:
    lengths = np.array([len(window.samples) for window in windows])
    # All frequencies are relative to the model's rate, so a window of another rate needs no resampling.
    bins_per_unit = np.array([padded * settings.rate_hz / window.rate_hz for window in windows])
    spectrum = spectra([window.samples for window in windows], lengths, padded).view(np.float32)

    start = np.array(settings.centers_hz, np.float32) / np.float32(settings.rate_hz)
    power = band_energies(spectrum, bins_per_unit, _EVEN_EDGES)
    centers = quick_modes.settle_centers(power, start, settings.alpha)
    centers.sort()
    bands = quick_modes.basebands(spectrum, bins_per_unit, centers, settings.alpha).view(np.complex64)
    analytic = np.asarray(fft.ifft(bands, norm="forward", overwrite_x=True)).view(np.float32)
    statistics = quick_modes.envelope_statistics(analytic, lengths / quick_modes.DECIMATION)

    modes = np.concatenate([centers[:, :, None] * np.float32(settings.rate_hz), statistics], axis=2)
    fine = band_energies(spectrum, bins_per_unit, _EDGES)
    wide = np.add.reduceat(fine, np.arange(0, BANDS, BANDS // WIDE_BANDS), axis=1)
    return np.concatenate([modes.reshape(len(windows), -1), wide, fine], axis=1)
