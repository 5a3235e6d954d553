"""Each mode's energy by crank angle."""

from collections.abc import Sequence

import numpy as np

from ...common.errors import InputError
from ...schemas.model import Decomposition
from ...schemas.signals import Window
from .geometry import START_DEG

BINS = 360
# Narrow modes smear a blow over 20 degrees and more. These keep it sharp.
WIDE_MODES = Decomposition(25_600, (1500, 3500, 6000, 9000), 300)


def bin_angles(bins: int, cycle_deg: int) -> np.ndarray:
    """The middle of each bin, after cylinder 1's firing top dead centre."""
    return START_DEG + (np.arange(bins) + 0.5) * cycle_deg / bins


def energy_by_angle(windows: Sequence[Window], modes: Decomposition = WIDE_MODES) -> np.ndarray:
    """The mean square of each mode in BINS even steps of the cycle, averaged over angle-cut windows.

    The average is geometric, so that one knocking cycle doesn't rule it.
    These are VMD's converged modes with the centres held still, so that all windows pass the same filters.
    Time stands in for angle within a window, which is out by a degree, or by five if a cylinder is dead.
    """
    if not windows or any(window.cut != "angle" for window in windows):
        raise InputError("crank angle needs tooth times, a cam mark, and `tdc_deg` in the engine's type")
    total = np.zeros((len(modes.centers_hz), BINS))
    for window in windows:
        size = len(window.samples)
        offsets = np.fft.rfftfreq(size, 1 / window.rate_hz) - np.array(modes.centers_hz)[:, None]
        weights = 1 / (modes.alpha * (offsets / modes.rate_hz) ** 2 + 1e-9)
        spectrum = np.fft.rfft(window.samples - window.samples.mean(), norm="forward")
        # The one-sided spectrum gives the envelope, here at a whole number of points to a bin.
        points = BINS * -(-len(spectrum) // BINS)
        envelopes = np.fft.ifft(spectrum * weights / (1 + weights.sum(axis=0)), points, norm="forward")
        total += np.log(2 * (np.abs(envelopes) ** 2).reshape(len(total), BINS, -1).mean(axis=2) + 1e-30)
    return np.exp(total / len(windows))
