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
from .cosine import Floats, cosine_spectrum, waveforms
from .kernel import kernel

_STRIDE = 64  # rows are padded to this many bins, so that no loop ends in scalar steps
_BLOCK = 1024  # bins that all modes update before moving on, while they are in the first-level cache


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
    spectrum = cosine_spectrum(samples if samples.dtype == np.float32 else samples.astype(np.float64))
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
    n = len(spectrum)
    width = -(-n // _STRIDE) * _STRIDE
    size = (len(start) + 3) * width
    memory = np.zeros(size + _STRIDE, spectrum.dtype)
    centers = start.astype(np.float64)
    skip, iterations = iterate(
        spectrum, memory, width, centers, float(alpha), float(tol), int(max_iter), float(tau)
    )
    order = centers.argsort()
    return memory[skip : skip + size].reshape(-1, width)[order, :n], centers[order], iterations


@kernel
def iterate(
    spectrum: Floats,
    memory: Floats,
    width: int,
    centers: Floats,
    alpha: float,
    tol: float,
    max_iter: int,
    tau: float,
) -> tuple[int, int]:
    """Iterate in place, on a row for each mode in zeroed `memory`. Give their offset and the iterations."""
    real, n, count = spectrum.dtype.type, len(spectrum), len(centers)
    skip = -int(np.int64(memory.ctypes.data)) % 64 // memory.itemsize  # whole cache lines load twice as fast
    rows = memory[skip : skip + (count + 3) * width].reshape(count + 3, width)
    residual, position, dual = rows[count], rows[count + 1], rows[count + 2]

    energy = 0.0
    for j in range(n):
        energy += np.float64(spectrum[j]) ** 2
    if not energy < math.inf:  # isfinite subtracts a number from itself, which the compiler takes for 0
        return skip, 0
    norm = math.sqrt(energy) if energy else 1.0  # at unit energy, no unit of the signal overflows a sum
    root = math.sqrt(alpha)
    shrink, step = 1 / norm, root / (2 * n)
    for j in range(n):
        residual[j] = spectrum[j] * shrink
        position[j] = j * step
    residual[0] *= math.sqrt(2)  # the orthonormal DCT weighs bin 0 less than the Fourier transform does

    sums = np.zeros((count, 4))  # energy, first moment, squared change, previous energy
    iterations = 0
    while iterations < max_iter:
        iterations += 1
        for low in range(0, width, _BLOCK):
            first, last = np.uint64(low), np.uint64(min(low + _BLOCK, width))
            for k in range(count):
                center = real(centers[k] * root)
                power = moment = change = real(0)
                for j in range(first, last):
                    old, offset = rows[k, j], position[j] - center
                    target = residual[j] + old
                    new = target / (real(1) + offset * offset)
                    rows[k, j], residual[j] = new, target - new
                    power += new * new
                    moment += new * new * offset
                    change += (new - old) * (new - old)
                sums[k, 0] += power
                sums[k, 1] += moment
                sums[k, 2] += change
        if tau:  # the residual carries half the multiplier
            for j in range(n):
                ascent = real(tau / 2) * (residual[j] - dual[j])
                dual[j] += ascent
                residual[j] += ascent
        relative_change = 0.0
        for k in range(count):
            if sums[k, 0]:
                centers[k] = max(centers[k] + sums[k, 1] / sums[k, 0] / root, 0.0)
                relative_change += sums[k, 2] / sums[k, 3]
            sums[k, 3] = sums[k, 0]
            sums[k, 0] = sums[k, 1] = sums[k, 2] = 0
        if relative_change < tol:
            break

    for k in range(count):
        rows[k, 0] /= math.sqrt(2)
        for j in range(n):
            rows[k, j] *= real(norm)
    return skip, iterations


@kernel
def iterate_each(spectra: Floats, centers: Floats, alpha: float, tol: float, max_iter: int) -> None:
    """Move each row of `centers` to where it settles on that row of `spectra`, in whole strides of bins."""
    bins = spectra.shape[1]
    memory = np.empty((centers.shape[1] + 4) * bins, spectra.dtype)
    for i in range(len(spectra)):
        for j in range(len(memory)):
            memory[j] = 0
        iterate(spectra[i], memory, bins, centers[i], alpha, tol, max_iter, 0.0)
