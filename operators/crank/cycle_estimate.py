"""Finds the working cycle in vibration alone, as the lag at which its pattern of impacts repeats."""

from typing import NamedTuple

import numba
import numpy as np
from numpy.typing import NDArray
from scipy import fft, signal

from ...schemas.config.engine import EngineType

_MIN_CYCLES = 4  # of the slowest speed, in the signal
_ENVELOPE_POINTS = 192  # in the shortest cycle
_BANDS = 8
_SPAN_CYCLES = 6  # of the slowest speed, over which a lag's multiples are averaged
_ALIKE = 0.96  # of the best fit: what the cycle reaches when its double happens to fit best
_RIVAL = 0.9
_NOISE = 0.02  # of correlation: what two fits differ by in noise alone


class Estimate(NamedTuple):
    rpm: float | None  # None where the signal doesn't settle it
    candidates: list[float]  # the speeds that fit about equally well, best first


def estimate_speed(
    samples: NDArray[np.floating], rate_hz: float, rpm_range: tuple[float, float], engine_type: EngineType
) -> Estimate:
    """The steady speed of a few seconds of signal.

    Each firing repeats the last one roughly, but only a whole cycle repeats it with the same cylinder's
    path to the sensor. So the cycle is the lag that stands clear of all lags that aren't its multiples.
    """
    turns, cylinders = engine_type.turns, engine_type.cylinders or 1
    shortest_s, longest_s = (60 * turns / rpm for rpm in reversed(rpm_range))
    if len(samples) < _MIN_CYCLES * longest_s * rate_hz or not np.isfinite(samples).all():
        return Estimate(None, [])
    envelopes, step_s = _envelopes(samples, rate_hz, shortest_s)
    lags, fits = _fitting_lags(
        _autocorrelation(envelopes), 0.99 * shortest_s / step_s, 1.01 * longest_s / step_s
    )
    if not len(lags) or fits[0] < 2 * _NOISE:
        return Estimate(None, [])
    # Two cycles repeat as well as one.
    cycle = lags[_divides(lags, lags[0]) & (fits >= _ALIKE * fits[0])].min()
    unrelated = ~_divides(lags, cycle) & (fits >= fits[0] - _NOISE)
    rivals = lags[((fits >= _RIVAL * fits[0]) | unrelated) & ~_divides(cycle, lags)]
    if cylinders > 1 and cycle * cylinders * step_s <= longest_s:  # it may be one firing of several alike
        rivals = np.append(rivals, cycle * cylinders)
    speeds = [float(60 * turns / (lag * step_s)) for lag in (cycle, *rivals)]
    return Estimate(None if len(rivals) else speeds[0], speeds)


def _envelopes(samples: NDArray[np.floating], rate_hz: float, shortest_s: float) -> tuple[np.ndarray, float]:
    """The envelope of each band, thinned out, and the time from one of its points to the next."""
    spectrum = np.asarray(fft.rfft(samples.astype(np.float32)))
    duration_s = len(samples) / rate_hz
    width = min(round(_ENVELOPE_POINTS / 2 * duration_s / shortest_s), len(spectrum) // 4)
    count = min((len(spectrum) - 1) // width, _BANDS)
    bands = spectrum[1 : 1 + count * width].reshape(count, width)
    points = fft.next_fast_len(2 * width) or 2 * width
    return np.abs(np.asarray(fft.ifft(bands, points))), duration_s / points


def _autocorrelation(envelopes: np.ndarray) -> np.ndarray:
    """The mean over the bands, each with the same weight, and unbiased at long lags."""
    points = envelopes.shape[1]
    centred = envelopes - envelopes.mean(axis=1, keepdims=True)
    rounding = 1e-5 * envelopes.max() + np.finfo(np.float32).tiny  # an empty band must not count
    centred /= np.maximum(centred.std(axis=1, keepdims=True), rounding)
    size = fft.next_fast_len(points * 3 // 2, real=True)
    power = np.mean(np.abs(np.asarray(fft.rfft(centred, size))) ** 2, axis=0)
    return np.asarray(fft.irfft(power, size))[: points // 2] / np.arange(points, points - points // 2, -1)


def _fitting_lags(correlation: np.ndarray, low: float, high: float) -> tuple[np.ndarray, np.ndarray]:
    """The lags at whose multiples the correlation peaks, and its mean there above the usual. Best first."""
    span = min(_SPAN_CYCLES * high, len(correlation) - 1)
    lags = np.geomspace(low, high, round(3 * span * np.log(high / low)) + 3)
    fits = _mean_at_multiples(correlation, lags, float(span))
    peaks, _ = signal.find_peaks(fits, distance=3 * span * 0.02)
    peaks = peaks[np.argsort(-fits[peaks])]
    return lags[peaks], fits[peaks] - np.median(fits)


@numba.njit(cache=True, error_model="numpy")
def _mean_at_multiples(values: np.ndarray, lags: np.ndarray, span: float) -> np.ndarray:
    means = np.empty(len(lags))
    for index, lag in enumerate(lags):
        total, count = 0.0, int(span / lag)
        for multiple in range(1, count + 1):
            whole = min(int(multiple * lag), len(values) - 2)
            total += values[whole] + (multiple * lag - whole) * (values[whole + 1] - values[whole])
        means[index] = total / count
    return means


def _divides(short: np.ndarray | float, long: np.ndarray | float) -> np.ndarray:
    ratio = np.asarray(long / short)
    return np.abs(ratio - np.round(ratio)) < 0.005 * ratio
