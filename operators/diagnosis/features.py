"""From windows to features, by whichever method a model names. Every feature is a size: none is negative."""

from collections.abc import Sequence

import numpy as np

from ...schemas.model import (
    Features,
    HybridFeatures,
    HybridOrderFeatures,
    Matrix,
    PaperFeatures,
    WaveletFeatures,
)
from ...schemas.signals import Window
from . import hybrid_features, paper_features, wavelet_features

MIN_SAMPLES = 32

_METHODS = {
    HybridFeatures: hybrid_features,
    HybridOrderFeatures: hybrid_features,
    PaperFeatures: paper_features,
    WaveletFeatures: wavelet_features,
}


def feature_names(settings: Features) -> list[str]:
    return list(_METHODS[type(settings)].names(settings))


def compute_features(settings: Features, windows: Sequence[Window]) -> Matrix:
    """A row for each window. It is not finite where the samples are too large for float32 to square."""
    with np.errstate(over="ignore", invalid="ignore"):
        return _METHODS[type(settings)].compute(settings, windows)


def flaw(window: Window) -> str | None:
    """Why a window has no features, if it has none."""
    if window.quality == "flat":
        return "the signal is flat"
    if window.quality == "invalid":
        return "the signal holds NaN or infinity"
    return f"the window has under {MIN_SAMPLES} samples" if len(window.samples) < MIN_SAMPLES else None


def levels(features: Matrix) -> Matrix:
    """Features on the logarithmic scale on which they are compared and classified."""
    floored = features + np.float32(1e-30)
    return np.log(floored, out=floored)
