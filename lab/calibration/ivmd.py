"""The IVMD paper's calibration: modes and centres from an energy spectrum, the penalty from a sweep."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray
from scipy.signal import find_peaks

from ...common.errors import InputError
from ...common.progress import OnProgress, silent
from ...operators.diagnosis.cosine import Floats, cosine_spectrum
from ...operators.diagnosis.paper_features import occupied, spectrum_at
from ...operators.diagnosis.vmd import decompose
from ...schemas.model import Decomposition
from ...schemas.signals import Window
from .arvmd import arvmd

BANDS = 128
MAX_MODES = 8
MAX_WINDOWS = 200
ALPHAS = np.arange(1000, 20_001, 100)
_FIRST_ALPHA = 6800  # for ARVMD, which runs before the sweep
_TONE_SAMPLES = 1357  # the paper's 0.053 s at 25.6 kHz
_NOISE_DBW = -25  # beside a largest tone of amplitude 100


class Calibration(NamedTuple):
    decomposition: Decomposition
    energies: NDArray[np.float64]  # mean unit-bandwidth energy in each of BANDS bands
    snr_db: NDArray[np.float64]  # (ALPHAS, modes)


class Effect(NamedTuple):
    """Means over windows."""

    iterations: float
    aliasing_ratio: float


def spread_sample(windows: Sequence[Window]) -> list[Window]:
    """At most MAX_WINDOWS windows. They are drawn at random, as a fixed step could skip a whole class."""
    return [windows[i] for i in np.sort(np.random.default_rng(0).permutation(len(windows))[:MAX_WINDOWS])]


def common_rate_hz(windows: Sequence[Window]) -> float:
    """The lowest sample rate: the others can be converted to it."""
    return float(min(window.rate_hz for window in windows))


def plain(settings: Decomposition) -> Decomposition:
    """The VMD that the paper compares with: as many modes, all starting at 0 Hz."""
    return Decomposition(settings.rate_hz, (0.0,) * len(settings.centers_hz), settings.alpha)


def calibrate(windows: Sequence[Window], progress: OnProgress = silent) -> Calibration:
    """Calibrate on usable windows of all the conditions that the engine meets."""
    sample, rate_hz, modes = spread_sample(windows), common_rate_hz(windows), []
    for i, window in enumerate(sample):
        progress("Calibrating", i / len(sample))
        modes.append(arvmd(spectrum_at(window, rate_hz), rate_hz, _FIRST_ALPHA))
    centers_hz, *weights = np.hstack(modes)
    unit, whole = (
        np.histogram(centers_hz, BANDS, (0, rate_hz / 2), weights=w)[0] / len(sample) for w in weights
    )
    peaks = _prominent_bands(np.sqrt(unit))
    if not len(peaks):
        raise InputError("the signal is flat, or too large to analyse: check its channel, unit and scale")
    centers = (peaks + 0.5) / (2 * BANDS)
    snr_db = _sweep(centers, np.sqrt(whole[peaks] / whole[peaks].max()))
    alpha = float(ALPHAS[snr_db.sum(axis=1).argmax()])
    return Calibration(Decomposition(rate_hz, tuple((centers * rate_hz).tolist()), alpha), unit, snr_db)


def _prominent_bands(amplitudes: NDArray[np.float64]) -> NDArray[np.intp]:
    """Peaks that rise a fifth of their own height, and 2% of the highest, above their surroundings."""
    edged = np.pad(amplitudes, 1)
    peaks, found = find_peaks(edged, distance=3, prominence=np.maximum(edged / 5, edged.max() / 50))
    return np.sort(peaks[np.argsort(-found["prominences"])[:MAX_MODES]]) - 1


def _sweep(centers: NDArray[np.float64], amplitudes: NDArray[np.float64]) -> NDArray[np.float64]:
    """How well each penalty recovers tones at these centres from noise. The DCT keeps energy ratios."""
    tones = 100 * amplitudes[:, None] * np.sin(2 * np.pi * centers[:, None] * np.arange(_TONE_SAMPLES))
    noise = np.random.default_rng(0).normal(0, 10 ** (_NOISE_DBW / 20), _TONE_SAMPLES)
    wanted = cosine_spectrum(tones)
    mixture = (wanted.sum(axis=0) + cosine_spectrum(noise)).astype(np.float32)
    errors = [
        np.square(decompose(mixture, centers, float(alpha))[0] - wanted).sum(axis=1) for alpha in ALPHAS
    ]
    return 10 * np.log10(np.square(wanted).sum(axis=1) / np.array(errors))


def aliasing_ratio(spectra: Floats) -> float:
    """The mean share of a mode's bandwidth that other modes occupy too."""
    low, high = occupied(spectra)
    bins = np.arange(spectra.shape[1])
    inside = (low[:, None] <= bins) & (bins < high[:, None])
    return float(np.mean((inside & (inside.sum(axis=0) > 1)).sum(axis=1) / (high - low)))


def effect(windows: Sequence[Window], settings: Decomposition) -> Effect:
    start = np.array(settings.centers_hz) / settings.rate_hz
    runs = [
        decompose(spectrum_at(w, settings.rate_hz), start, settings.alpha) for w in spread_sample(windows)
    ]
    return Effect(*np.mean([(count, aliasing_ratio(spectra)) for spectra, _, count in runs], axis=0).tolist())
