"""Spectra and envelopes of a saved record. Each function gives the x and y values of a line."""

import numpy as np
from numpy.typing import NDArray

from ...queries.records import Record

Array = NDArray[np.float64]
Points = tuple[Array, Array]

HIGHEST_ORDER = 24
ENVELOPE_BELOW_HZ = 1000.0
_IMPACTS_ABOVE_HZ = 2000.0  # below this, the engine's rigid motion hides them
_SEGMENT_S = 1.0
_SILENCE = 1e-12


def _powers(samples: Array, periodic: bool) -> tuple[Array, float]:
    """The mean square of the sine at each bin, and the bandwidth of a bin's noise, in bins."""
    taper = np.ones(len(samples)) if periodic else np.hanning(len(samples) + 1)[:-1]
    powers = 2 * np.abs(np.fft.rfft(samples * taper) / taper.sum()) ** 2
    return powers[1:], len(taper) * float(taper @ taper) / float(taper.sum()) ** 2


def _is_one_cycle(record: Record) -> bool:
    return len(record.windows) == 1 and record.cut != "fixed"


def decibels(powers: Array) -> Array:
    return 10 * np.log10(np.maximum(powers, _SILENCE))


def density(record: Record) -> Points:
    """Power in (m/s²)²/Hz against Hz, averaged over segments that overlap by half or more."""
    samples = record.samples
    size = min(len(samples), max(round(_SEGMENT_S * record.rate_hz), 16))
    starts = np.linspace(0, len(samples) - size, 1 + -(-2 * (len(samples) - size) // size)).astype(int)
    segments = [_powers(samples[start : start + size], _is_one_cycle(record)) for start in starts]
    bin_hz, noise_bins = record.rate_hz / size, segments[0][1]
    powers = np.mean([powers for powers, _ in segments], axis=0)
    return np.arange(1, len(powers) + 1, dtype=float) * bin_hz, powers / (noise_bins * bin_hz)


def turns(record: Record) -> int:
    """Revolutions in a window. Zero where the speed is not known."""
    known = record.rpm and record.cut != "fixed"
    return round((record.rpm or 0) / 60 * len(record.windows[0]) / record.rate_hz) if known else 0


def _by_angle(record: Record, samples: Array, count: int) -> Array:
    """A row for each cycle with `count` values at even angles, so that a change of speed smears nothing."""
    edges = np.cumsum([0, *map(len, record.windows)])
    places = np.interp(np.arange(len(record.windows) * count) / count, np.arange(len(edges)), edges)
    return np.interp(places, np.arange(len(samples)), samples).reshape(-1, count)


def orders(record: Record) -> Points:
    """Velocity in mm/s RMS against multiples of the crank's speed."""
    cycles = _by_angle(record, record.samples, max(map(len, record.windows)))
    powers, _ = _powers(cycles.ravel(), _is_one_cycle(record))
    order = np.arange(1, len(powers) + 1) / (len(cycles) * turns(record))
    velocity = 1000 * np.sqrt(powers) / (2 * np.pi * order * (record.rpm or 0) / 60)
    shown = (order >= 0.25) & (order <= HIGHEST_ORDER)
    return order[shown], velocity[shown]


def impact_band_hz(record: Record) -> float:
    return min(_IMPACTS_ABOVE_HZ, record.rate_hz / 8)


def _envelope(record: Record) -> Array:
    samples = record.samples
    spectrum = np.fft.fft(samples)
    spectrum[np.fft.fftfreq(len(samples), 1 / record.rate_hz) < impact_band_hz(record)] = 0
    return 2 * np.abs(np.fft.ifft(spectrum))


def envelope_spectrum(record: Record) -> Points:
    """How strongly the high frequencies rise and fall at each rate, in m/s² RMS against Hz."""
    envelope = _envelope(record)
    powers, _ = _powers(envelope - envelope.mean(), _is_one_cycle(record))
    hz = np.arange(1, len(powers) + 1) * record.rate_hz / len(envelope)
    return hz[hz <= ENVELOPE_BELOW_HZ], np.sqrt(powers[hz <= ENVELOPE_BELOW_HZ])


def angle_envelope(record: Record) -> Points:
    """The envelope of the high frequencies in m/s², for each half degree after the start of the cycle.

    Cycles are averaged only if they start at one crank angle.
    """
    count = 720 * turns(record)
    finer = -(-max(map(len, record.windows)) // count)
    cycles = _by_angle(record, _envelope(record) ** 2, count * finer).reshape(-1, count, finer).mean(axis=2)
    return np.arange(count) / 2, np.sqrt(cycles.mean(axis=0) if record.cut == "angle" else cycles[0])


def in_bands(points: Points, edges: Array) -> Array:
    """The highest value between each two edges, so that no peak is lost. NaN beyond the spectrum."""
    xs, ys = points
    middles = (edges[:-1] + edges[1:]) / 2
    bands = np.interp(middles, xs, ys, right=np.nan)
    inside = (xs >= edges[0]) & (xs < edges[-1])
    np.fmax.at(bands, np.searchsorted(edges, xs[inside], "right") - 1, ys[inside])
    return bands
