"""The filters for a window's level in 16 wide bands.

They run on from one window to the next. Unlike a transform, they cost the same at any window length and don't
care where in the cycle a window is cut.
"""

import numpy as np

from ....schemas.signals import Array

BANDS_HZ = np.array([16, 32, 63, 125, 250, 350, 500, 700, 1000, 1400, 2000, 2800, 4000, 5600, 8000, 11200.0])
SHARPNESS = 1.4  # Q of each of a band's two sections


def band_filters(rate_hz: int) -> Array:
    """Gain and feedback of a band-pass section for each band. A band beyond the rate has no gain."""
    heard = BANDS_HZ / rate_hz < 0.45
    angle = 2 * np.pi * np.where(heard, BANDS_HZ / rate_hz, 0.25)
    width = np.sin(angle) / (2 * SHARPNESS)
    return np.array([width * heard, -2 * np.cos(angle), 1 - width]) / (1 + width)


def new_memory() -> Array:
    """Two past outputs of each section, before its gain, and in the last row the two last samples."""
    return np.zeros((5, len(BANDS_HZ)))
