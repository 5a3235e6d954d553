"""Features of the default method: the centre, level and envelope of each mode, and band levels."""

from collections import defaultdict
from collections.abc import Sequence
from functools import lru_cache
from itertools import pairwise

import numpy as np

from ...schemas.model import HybridFeatures, HybridOrderFeatures, Matrix
from ...schemas.signals import Window
from . import envelopes, quick_modes
from .fourier import transform
from .spectrum import PADDING, Doubles, band_energies, energy_above, padded_length, spectra

WIDE_BANDS = 32
FINE_BANDS = 256
ORDER_BANDS = 22
FADE_SAMPLES = 16
TOP = 0.45  # of the sample rate. Above it a recorder's anti-alias filter shows more than the engine does.

# Bands are narrow at the bottom, where single engine orders stand, and wide among the resonances.
_WIDE_EDGES = TOP * np.linspace(0, 1, WIDE_BANDS + 1) ** 2
# In events a window: each of the first twelve alone, and then a third of an octave at a time.
_ORDER_EDGES = np.r_[1:13, np.geomspace(13, 128, ORDER_BANDS - 11).round()] - 0.5
_EVEN_EDGES = (np.arange(quick_modes.BINS + 1) - 0.5).clip(0) / (2 * quick_modes.BINS)
_CHUNK_SAMPLES = 300_000  # transformed at a time: enough to share the calls' cost, and still in the cache


@lru_cache
def _fine_edges(settings: HybridFeatures) -> Doubles:
    """For cycles they are in orders, so that a change of speed moves no line to another band."""
    low, high = (0.5, TOP * settings.cycle_s * settings.rate_hz) if settings.cycle_s else (0, TOP)
    return np.linspace(low**0.5, high**0.5, FINE_BANDS + 1) ** 2


@lru_cache
def names(settings: HybridFeatures) -> list[str]:
    def bands(pattern: str, edges: Doubles) -> list[str]:
        return [pattern.format(*pair) for pair in pairwise(f"{float(f'{edge:.4g}'):g}" for edge in edges)]

    modes = [f"mode{k + 1}" for k in range(len(settings.centers_hz))]
    plain = [f"above_{edge * settings.rate_hz:.0f}hz" for edge in quick_modes.PLAIN_BANDS]
    fine, unit = ("orders_{}_{}", 1) if settings.cycle_s else ("fine_{}_{}hz", settings.rate_hz)
    return [
        *(f"{mode}_center_hz" for mode in modes),
        *(f"{envelope}_{name}" for envelope in modes + plain for name in envelopes.STATISTICS),
        *bands("band_{}_{}hz", _WIDE_EDGES * settings.rate_hz),
        *bands(fine, _fine_edges(settings) * unit),
        *(bands("low_orders_{}_{}", _ORDER_EDGES) if isinstance(settings, HybridOrderFeatures) else ()),
    ]


def compute(settings: HybridFeatures, windows: Sequence[Window]) -> Matrix:
    features = np.empty((len(windows), len(names(settings))), np.float32)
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
    # A window that is no cycle has as much to tell between its harmonics as at them. Its ends don't meet
    # either, and unless they are faded, loud tones leak over every quiet band.
    density, fade = (1, 0) if settings.cycle_s else (PADDING, FADE_SAMPLES)
    periods = np.array([len(window.samples) * density for window in windows], float)
    # Frequencies are in cycles a sample at the model's rate, so a window of another rate needs no resampling.
    oversampling = np.array([window.rate_hz for window in windows]) / settings.rate_hz
    bins, bins_per_unit = round(padded * density / PADDING / 2), periods / oversampling
    spectrum = spectra([window.samples for window in windows], periods, fade * oversampling, padded, bins)
    above = energy_above(spectrum)

    coarse = np.sqrt(band_energies(above, bins_per_unit, _EVEN_EDGES))
    centers = quick_modes.settle_centers(
        coarse, np.array(settings.centers_hz) / settings.rate_hz, settings.alpha
    )
    bands = quick_modes.basebands(spectrum, bins_per_unit, centers, settings.alpha).view(np.complex64)
    transform(bands.reshape(-1, bands.shape[2]), inverse=True)
    statistics = envelopes.statistics(bands.view(np.float32), round(bands.shape[2] / density))

    wide = band_energies(above, bins_per_unit, _WIDE_EDGES)
    fine = band_energies(
        above, np.ones(len(windows)) if settings.cycle_s else bins_per_unit, _fine_edges(settings)
    )
    parts = [
        (centers * settings.rate_hz).astype(np.float32),
        statistics.reshape(len(windows), -1),
        wide,
        fine,
    ]
    if isinstance(settings, HybridOrderFeatures):
        floor = (1e-7 * above[:, :1]).astype(np.float32)  # a short window has no high orders
        parts.append(band_energies(above, np.full(len(windows), float(density)), _ORDER_EDGES) + floor)
    return np.hstack(parts)
