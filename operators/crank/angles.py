"""Each mode's energy by crank angle."""

from collections.abc import Sequence

import numba
import numpy as np

from ...common.errors import InputError
from ...schemas.model import Decomposition
from ...schemas.signals import Array, Window
from ..diagnosis.fourier import transform
from .geometry import START_DEG

BINS = 360
# Narrow modes smear an impact over 20 degrees and more. These keep it sharp.
WIDE_MODES = Decomposition(25_600, (1500, 3500, 6000, 9000), 300)
# Half a point of delay puts each pair of an envelope's points in the middle of its bin.
_DELAY = np.exp(0.5j * np.pi * np.arange(2 * BINS) / BINS).astype(np.complex64)


def bin_angles(bins: int, cycle_deg: int) -> np.ndarray:
    """The middle of each bin, after cylinder 1's firing top dead centre."""
    return START_DEG + (np.arange(bins) + 0.5) * cycle_deg / bins


def cycle_energy(samples: np.ndarray, rate_hz: float, modes: Decomposition) -> np.ndarray:
    """The mean square of each mode in BINS even steps of one window.

    These are VMD's converged modes with the centres held still, so that all windows pass the same filters.
    Time stands in for angle within a window, which is out by a degree, or by five if a cylinder is dead.
    """
    step = round(rate_hz, -1) / len(samples) / modes.rate_hz
    centers = np.array([hz / modes.rate_hz for hz in modes.centers_hz])
    bands, energy = (
        np.zeros((len(centers), 2 * BINS), np.complex64),
        np.empty((len(centers), BINS), np.float32),
    )
    transform(lines := samples.astype(np.complex64)[None])
    _filter(lines[0, : len(samples) // 2 + 1], 1 / len(samples), step, centers, float(modes.alpha), bands)
    transform(bands, inverse=True)
    _add_pairs(bands.view(np.float32).ravel(), energy.ravel())
    return energy


def energy_by_angle(windows: Sequence[Window], modes: Decomposition = WIDE_MODES) -> np.ndarray:
    """`cycle_energy` over angle-cut windows. The mean is geometric, so that one knock doesn't rule it."""
    if not windows or any(window.cut != "angle" for window in windows):
        raise InputError("crank angle needs tooth times, a cam mark, and `tdc_deg` in the engine's type")
    return np.exp(
        np.mean([np.log(cycle_energy(w.samples, w.rate_hz, modes) + 1e-30) for w in windows], 0, float)
    )


@numba.njit(cache=True, fastmath=True, error_model="numpy")
def _filter(
    lines: np.ndarray, scale: float, step: float, centers: Array, alpha: float, bands: np.ndarray
) -> None:
    """Give each mode the 2·BINS lines around its centre. Frequencies are shares of the modes' own rate."""
    own, total = np.empty(2 * BINS, np.float32), np.empty(2 * BINS, np.float32)
    for mode, center in enumerate(centers):
        first = round(center / step) - BINS
        total[:] = 1
        for turn in range(1, len(centers) + 1):  # the mode's own weights come last
            start = np.float32(first - centers[(mode + turn) % len(centers)] / step)
            for at in range(2 * BINS):
                apart = start + np.float32(np.int32(at))
                own[at] = np.float32(1) / (np.float32(alpha * step**2) * apart * apart + np.float32(1e-9))
                total[at] += own[at]
        low, high = max(1 - first, 0), max(min(len(lines) - first, 2 * BINS), 0)
        for at in range(np.uint64(low), np.uint64(high)):
            gain = np.float32(scale) * own[at] / total[at]
            line = np.uint64(first + np.int64(at))
            bands[mode, at] = complex(gain * lines[line].real, gain * lines[line].imag) * _DELAY[at]


@numba.njit(cache=True, fastmath=True)
def _add_pairs(parts: np.ndarray, energy: np.ndarray) -> None:
    """The energy of each pair of complex points, from their real and imaginary parts."""
    for at in range(len(energy)):
        a, b, c, d = parts[4 * at], parts[4 * at + 1], parts[4 * at + 2], parts[4 * at + 3]
        energy[at] = a * a + b * b + c * c + d * d
