"""Each mode's energy by crank angle."""

from collections.abc import Sequence
from functools import lru_cache

import numpy as np
from scipy.fft import ifft, rfft

from ...common.errors import InputError
from ...schemas.model import Decomposition
from ...schemas.signals import Window
from .geometry import START_DEG

BINS = 360
# Narrow modes smear an impact over 20 degrees and more. These keep it sharp.
WIDE_MODES = Decomposition(25_600, (1500, 3500, 6000, 9000), 300)


def bin_angles(bins: int, cycle_deg: int) -> np.ndarray:
    """The middle of each bin, after cylinder 1's firing top dead centre."""
    return START_DEG + (np.arange(bins) + 0.5) * cycle_deg / bins


def cycle_energy(samples: np.ndarray, rate_hz: float, modes: Decomposition) -> np.ndarray:
    """The mean square of each mode in BINS even steps of one window.

    These are VMD's converged modes with the centres held still, so that all windows pass the same filters.
    Time stands in for angle within a window, which is out by a degree, or by five if a cylinder is dead.
    """
    places, gains = _filters(len(samples), round(rate_hz, -1), modes)
    spectrum = rfft(samples.astype(np.float32, copy=False), norm="forward")
    envelopes = ifft(spectrum[places] * gains, norm="forward", overwrite_x=True)
    squares = np.square(np.asarray(envelopes).view(np.float32))
    return squares.reshape(len(places), BINS, 4) @ np.ones(4, np.float32)


def energy_by_angle(windows: Sequence[Window], modes: Decomposition = WIDE_MODES) -> np.ndarray:
    """`cycle_energy` over angle-cut windows. The mean is geometric, so that one knock doesn't rule it."""
    if not windows or any(window.cut != "angle" for window in windows):
        raise InputError("crank angle needs tooth times, a cam mark, and `tdc_deg` in the engine's type")
    return np.exp(
        np.mean([np.log(cycle_energy(w.samples, w.rate_hz, modes) + 1e-30) for w in windows], 0, float)
    )


@lru_cache(maxsize=256)
def _filters(size: int, rate_hz: float, modes: Decomposition) -> tuple[np.ndarray, np.ndarray]:
    """For each mode, the 2·BINS places of the spectrum around its centre, and its gains there."""
    centers_hz, step_hz = np.array(modes.centers_hz), rate_hz / size
    places = np.rint(centers_hz / step_hz).astype(int)[:, None] + np.arange(-BINS, BINS)
    offsets = (places * step_hz - centers_hz[:, None, None]) / modes.rate_hz
    weights = 1 / (modes.alpha * offsets**2 + 1e-9)
    gains = np.einsum("kkn->kn", weights) / (1 + weights.sum(axis=0)) * (places > 0) * (places <= size // 2)
    # Half a point of delay puts each pair of points in the middle of its bin.
    gains = gains * np.exp(0.5j * np.pi * np.arange(2 * BINS) / BINS)
    return np.clip(places, 0, size // 2), gains.astype(np.complex64)
