"""Cycles of one engine, aligned by crank angle, with the structure's ringing taken out.

An impact rings for tens of degrees and runs into the next one. All impacts ring the same resonances, so one
filter turns each back into a short pulse, which can be timed and moved on its own.
"""

from collections.abc import Sequence
from typing import cast

import numpy as np
from numpy.typing import NDArray
from scipy import fft, linalg

from ...schemas.signals import Window

Complex = NDArray[np.complex128]  # a row for each cycle: its harmonics, or its pulses by angle
Curve = NDArray[np.float64]  # by crank angle, along the last axis

LOW = 24  # harmonics below this are the engine's shaking, and those above it the ringing of impacts
POLES = 32  # two for each resonance
PULSE = 0.001  # of the cycle: the smoothing of envelopes


class Cycles:
    """The healthy cycles at one speed and load, which set the filter and the angle 0 for other cycles."""

    def __init__(self, healthy: Sequence[Window], samples: int) -> None:
        """No cycle may be shorter than `samples`."""
        self.angles = np.arange(2 * cast(int, fft.prev_fast_len(samples // 2)))
        self.harmonics = self.angles[: len(self.angles) // 2]
        self.high = self.harmonics >= LOW
        spectra = self._spectra(healthy)
        self._ringing = _ringing(np.mean(np.abs(spectra) ** 2, axis=0))
        self.healthy = self._together(spectra)
        self.envelope = self.envelopes(self.healthy).mean(axis=0)

    def aligned(self, windows: Sequence[Window]) -> Complex:
        """Their spectra. They are aligned to each other last, as a fault can spoil the match with health."""
        return self._together(self._matched(self._spectra(windows), self.envelope))

    def pulses(self, spectra: Complex) -> Complex:
        """The analytic signal of the impacts."""
        return np.asarray(fft.ifft(spectra / self._ringing * self.high, len(self.angles)))

    def rung(self, pulses: Complex) -> Complex:
        """The inverse of `pulses`."""
        return np.asarray(fft.fft(pulses))[:, self.harmonics] * self._ringing * self.high

    def envelopes(self, spectra: Complex) -> Curve:
        """The logarithm of the pulses' power."""
        powers = smoothed(np.abs(self.pulses(spectra)) ** 2, PULSE)
        return np.log(np.maximum(powers, 1e-3 * powers.mean() + 1e-300))

    def turned(self, spectra: Complex, turns: float | Curve) -> Complex:
        """Later by this share of the cycle."""
        return spectra * np.exp(-2j * np.pi * np.multiply.outer(turns, self.harmonics))

    def _spectra(self, windows: Sequence[Window]) -> Complex:
        return np.array([np.asarray(fft.rfft(w.samples, norm="forward"))[self.harmonics] for w in windows])

    def _together(self, spectra: Complex) -> Complex:
        roughly = self._matched(spectra, self.envelopes(spectra[:1])[0])
        return self._matched(roughly, self.envelopes(roughly).mean(axis=0))

    def _matched(self, spectra: Complex, envelope: Curve) -> Complex:
        matches = np.fft.irfft(np.fft.rfft(self.envelopes(spectra)) * np.fft.rfft(envelope).conj())
        return self.turned(spectra, -matches.argmax(axis=1) / len(self.angles))


def smoothed(curves: Curve, width: float) -> Curve:
    """`width` is the standard deviation of a Gaussian, as a share of the cycle."""
    spectra = np.fft.rfft(curves)
    return np.fft.irfft(spectra * np.exp(-2 * (np.pi * width * np.arange(spectra.shape[-1])) ** 2))


def _ringing(powers: Curve) -> Complex:
    """The response of the resonances at each harmonic, by linear prediction."""
    level = np.r_[np.full(LOW, powers[LOW : 2 * LOW].mean()), powers[LOW:], powers[-1]]
    correlations = np.fft.irfft(level / (level.mean() or 1) + 1e-4)
    weights = linalg.solve_toeplitz(correlations[:POLES], correlations[1 : POLES + 1])
    return 1 / np.fft.rfft(np.r_[1, -weights], len(correlations))[:-1]
