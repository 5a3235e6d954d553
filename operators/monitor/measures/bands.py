"""The filters for a window's level in 16 wide bands.

They run on from one window to the next. Unlike a transform, they cost the same at any window length and don't
care where in the cycle a window is cut.
"""

import numpy as np

from ....schemas.signals import Array

BANDS_HZ = np.array([16, 32, 63, 125, 250, 350, 500, 700, 1000, 1400, 2000, 2800, 4000, 5600, 8000, 11200.0])
SHARPNESS = 1.4  # Q of each of a band's two sections


def band_filters(rate_hz: int) -> Array:
    """The gain, pull and drag of a band-pass section for each band. A band beyond the rate has no gain.

    A section is a mass on a spring, whose state is its position and its step. The usual two past outputs
    would not be precise enough in float32.
    """
    heard = BANDS_HZ / rate_hz < 0.45
    angle = 2 * np.pi * np.where(heard, BANDS_HZ / rate_hz, 0.25)
    width, pull = np.sin(angle) / (2 * SHARPNESS), 2 - 2 * np.cos(angle)
    return np.array([width * heard, pull, pull + width - 1]) / (1 + width)


def new_memory() -> Array:
    """Each section's position times its pull, and its step. The last row has the two last samples."""
    return np.zeros((5, len(BANDS_HZ)))
