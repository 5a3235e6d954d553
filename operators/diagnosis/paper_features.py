"""The features of the IVMD-RF paper: seven for each mode and four for the signal, 46 with six modes."""

from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

from ...schemas.model import Matrix, PaperFeatures
from ...schemas.signals import Window
from .cosine import Floats, cosine_spectrum, waveforms
from .kernel import kernel
from .vmd import decompose

HANKEL_ROWS = 16
_PER_MODE = ("singular_value", "energy", "unit_energy", "kurtosis", "variance", "rms", "center_hz")
_OF_SIGNAL = ("singular_value", "energy", "rms", "variance")


def names(settings: PaperFeatures) -> list[str]:
    modes = [f"mode{k + 1}_{name}" for k in range(len(settings.centers_hz)) for name in _PER_MODE]
    return modes + [f"signal_{name}" for name in _OF_SIGNAL]


def compute(settings: PaperFeatures, windows: Sequence[Window]) -> Matrix:
    rows = [_compute_one(settings, window) for window in windows]
    return np.array(rows, np.float32).reshape(len(windows), len(names(settings)))


def spectrum_at(window: Window, rate_hz: float) -> Floats:
    """The cosine spectrum that the window would have at this sample rate, without its mean."""
    own = cosine_spectrum(window.samples - window.samples.mean())
    spectrum = np.zeros(max(round(len(own) * rate_hz / window.rate_hz), HANKEL_ROWS), np.float32)
    shared = min(len(own), len(spectrum))
    spectrum[:shared] = own[:shared] * (len(spectrum) / len(own)) ** 0.5
    return spectrum


def occupied(spectra: Floats) -> tuple[NDArray[np.intp], NDArray[np.intp]]:
    """For each row, the first bin and the one past the last whose power is at least 1% of the peak."""
    size = np.abs(spectra)
    strong = size >= 0.1 * size.max(axis=1, keepdims=True)
    return strong.argmax(axis=1), spectra.shape[1] - strong[:, ::-1].argmax(axis=1)


def unit_energies(spectra: Floats, rate_hz: float) -> NDArray[np.float64]:
    """Each mode's energy over its bandwidth in Hz."""
    low, high = occupied(spectra)
    return np.square(spectra, dtype=np.float64).sum(axis=1) / (
        (high - low) * rate_hz / (2 * spectra.shape[1])
    )


def _compute_one(settings: PaperFeatures, window: Window) -> NDArray[np.float64]:
    spectrum = spectrum_at(window, settings.rate_hz)
    spectra, centers, _ = decompose(
        spectrum, np.array(settings.centers_hz) / settings.rate_hz, settings.alpha
    )
    grams, moments = _moments(waveforms(np.vstack([spectra, spectrum])).astype(np.float64))
    singular = np.sqrt(np.linalg.eigvalsh(grams)[:, -1])
    energy, variance, kurtosis = moments
    rms = np.sqrt(energy / len(spectrum))
    unit = unit_energies(spectra, settings.rate_hz)
    modes = [
        singular[:-1],
        energy[:-1],
        unit,
        kurtosis[:-1],
        variance[:-1],
        rms[:-1],
        centers * settings.rate_hz,
    ]
    return np.append(np.transpose(modes), [singular[-1], energy[-1], rms[-1], variance[-1]])


@kernel
def _moments(signals: NDArray[np.float64]) -> tuple[NDArray[np.float64], NDArray[np.float64]]:
    """The lower half of each row's H·Hᵀ, H its trajectory matrix, and its energy, variance and kurtosis."""
    count, n = signals.shape
    grams, moments = np.zeros((count, HANKEL_ROWS, HANKEL_ROWS)), np.zeros((3, count))
    columns = n - HANKEL_ROWS + 1
    for k in range(count):
        x = signals[k]
        for lag in range(HANKEL_ROWS):
            product = 0.0
            for j in range(columns):
                product += x[j] * x[np.uint64(j + lag)]
            grams[k, lag, 0] = product
            for i in range(HANKEL_ROWS - lag - 1):  # down a diagonal, one term leaves and one enters
                product += x[columns + i] * x[columns + i + lag] - x[i] * x[i + lag]
                grams[k, lag + i + 1, i + 1] = product
        mean = energy = second = fourth = 0.0
        for j in range(n):
            mean += x[j]
            energy += x[j] * x[j]
        mean /= n
        for j in range(n):
            square = (x[j] - mean) * (x[j] - mean)
            second += square
            fourth += square * square
        moments[0, k], moments[1, k] = energy, second / n
        moments[2, k] = n * fourth / (second * second) if second else 0.0
    return grams, moments
