"""Variational mode decomposition, in real arithmetic.

The spectrum of a mirrored signal is its DCT-II times a fixed phase, and VMD only ever scales each bin. So
the iteration runs on the N real coefficients, with bin j at j / 2N cycles a sample.
"""

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike, NDArray

from ...common.errors import InputError
from .cosine import cosine_spectrum, waveforms
from .fourier import Floats
from .vmd_iteration import settle


class Modes(NamedTuple):
    modes: Floats  # (K, N)
    centers: NDArray[np.float64]  # Hz, ascending
    iterations: int


def vmd(
    signal: ArrayLike,
    rate: float,
    *,
    centers: Sequence[float] | Floats | None = None,
    modes: int | None = None,
    alpha: float = 6800,
    tol: float = 1e-7,
    max_iter: int = 500,
    tau: float = 0,
) -> Modes:
    """Split a signal into narrow-band modes (Dragomiretskiy and Zosso, 2014).

    Give the starting `centers` in Hz, or a number of `modes` to spread evenly from 0 Hz. A mode's gain is
    1 / (1 + alpha·Δ²), Δ in cycles a sample. Iteration stops once the modes' relative squared changes sum to
    less than `tol`. `tau` is the step of dual ascent, which makes the modes add up to the signal, noise
    included. A float32 signal is decomposed in float32, any other in float64.

    >>> t = np.arange(1000) / 1000
    >>> vmd(np.cos(2 * np.pi * 50 * t) + np.cos(2 * np.pi * 300 * t), rate=1000, modes=2).centers.round()
    array([ 50., 300.])
    """
    samples = np.asarray(signal)
    if samples.ndim != 1 or len(samples) < 2 or samples.dtype.kind not in "iuf":
        raise InputError(
            f"signal must be one row of at least 2 real numbers, not {samples.dtype} of shape {samples.shape}"
        )
    if not (0 < rate < math.inf and 0 < alpha < math.inf and tol >= 0 and max_iter >= 1 and 0 <= tau < 4):
        raise InputError(
            "rate, alpha and max_iter must be above 0, tol at least 0, and tau from 0 to below 4"
        )
    if centers is not None and np.ndim(centers) != 1:
        raise InputError("centers must be a list of frequencies in Hz. For a number of modes, give modes=")
    start = _starting_centers(centers, modes, rate)
    spectrum = cosine_spectrum(samples if samples.dtype == np.float32 else np.asarray(samples, np.float64))
    spectra, found, iterations = decompose(spectrum, start, alpha, tol, max_iter, tau)
    if not iterations:
        raise InputError("signal holds NaN or infinity: remove or fill those samples")
    return Modes(waveforms(spectra), found * rate, iterations)


def _starting_centers(centers: Sequence[float] | Floats | None, modes: int | None, rate: float) -> Floats:
    if centers is None:
        if not isinstance(modes, int | np.integer) or modes < 1:
            raise InputError("give the starting centers in Hz, or a whole number of modes of at least 1")
        return spread_centers(modes)
    if not len(centers) or modes not in (None, len(centers)):
        raise InputError(f"{len(centers)} centers were given: give one for each mode, and at least one")
    if not all(0 <= center <= rate / 2 for center in centers):
        raise InputError(f"centers must lie from 0 to {rate / 2:g} Hz, half the sample rate")
    return np.array(sorted(centers), np.float64) / rate


def spread_centers(modes: int) -> NDArray[np.float64]:
    """Evenly spaced starting centres, in cycles a sample."""
    return np.arange(modes) / (2 * modes)


def decompose(
    spectrum: Floats, start: Floats, alpha: float, tol: float = 1e-7, max_iter: int = 500, tau: float = 0
) -> tuple[Floats, NDArray[np.float64], int]:
    """The modes' cosine spectra, their ascending centres in cycles a sample, and the iterations taken.

    No iteration is taken if the spectrum is not finite.
    """
    return settle(
        spectrum, np.asarray(start, np.float64), float(alpha), float(tol), int(max_iter), float(tau)
    )
