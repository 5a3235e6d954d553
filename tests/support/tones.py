"""A signal of known modes."""

import numpy as np

from crankwatch.schemas.signals import Window


def tones():
    """The first paper's equation 10."""
    t = np.arange(1357) / 25_600
    parts = zip((27, 64, 100, 57, 13, 8), (150, 1450, 1950, 2450, 4950, 7050), strict=True)
    signal = sum(size * np.sin(2 * np.pi * hz * t) for size, hz in parts)
    noise = np.random.default_rng(1).normal(0, 10 ** (-25 / 20), len(t))
    return [Window("tones", "", 0, 25_600, (signal + noise).astype(np.float32), cut="fixed")]
