"""VMD's iteration on a cosine spectrum. Centres are in cycles a sample.

It works in one array, with a row for each mode and then the residual, the bins' positions and the multiplier.
"""

import math

import numpy as np
from numpy.typing import NDArray

from .fourier import Floats
from .kernel import inlined, kernel

Doubles = NDArray[np.float64]

# In bytes:
_LINE = 64  # rows start on cache lines, which load twice as fast. A spare one keeps them apart in the cache.
_STRIDE = 256  # rows are padded to this, so that no loop ends in scalar steps
_BLOCK = 65_536  # all modes update this much before moving on, while it is in the second-level cache


@kernel
def settle(
    spectrum: Floats, start: Doubles, alpha: float, tol: float, max_iter: int, tau: float
) -> tuple[Floats, Doubles, int]:
    """The modes' spectra and centres in ascending order, and the iterations. None if it is not finite."""
    n, count, centers = len(spectrum), len(start), start.copy()
    rows = _rows(count, spectrum)
    norm, iterations = _iterate(spectrum, rows, centers, alpha, tol, max_iter, tau)
    spectra, ascending = np.empty((count, n), spectrum.dtype), np.empty(count)
    for k in range(count):
        rank = 0
        for other in range(count):
            rank += (centers[other], other) < (centers[k], k)
        ascending[rank] = centers[k]
        for j in range(n):
            spectra[rank, j] = rows[k, j] * spectrum.dtype.type(norm)
        spectra[rank, 0] /= math.sqrt(2)
    return spectra, ascending, iterations


@kernel
def settle_each(spectra: Floats, centers: Doubles, alpha: float, tol: float, max_iter: int) -> None:
    """Move each row of `centers` to where it settles on that row of `spectra`."""
    for i in range(len(spectra)):
        _iterate(spectra[i], _rows(centers.shape[1], spectra[i]), centers[i], alpha, tol, max_iter, 0.0)


@inlined
def _rows(modes: int, spectrum: Floats) -> Floats:
    size = spectrum.itemsize
    width = (-(-len(spectrum) * size // _STRIDE) * _STRIDE + _LINE) // size
    memory = np.zeros((modes + 3) * width + _LINE // size, spectrum.dtype)
    skip = -int(np.int64(memory.ctypes.data)) % _LINE // size
    return memory[skip : skip + (modes + 3) * width].reshape(modes + 3, width)


@kernel
def _iterate(
    spectrum: Floats, rows: Floats, centers: Doubles, alpha: float, tol: float, max_iter: int, tau: float
) -> tuple[float, int]:
    """Iterate in zeroed `rows`, on the spectrum over its norm. Give that norm and the iterations."""
    real, n, count = spectrum.dtype.type, len(spectrum), len(centers)
    residual, position, dual = rows[count], rows[count + 1], rows[count + 2]
    energy = 0.0
    for j in range(n):
        energy += np.float64(spectrum[j]) ** 2
    if not energy < math.inf:  # isfinite subtracts a number from itself, which the compiler takes for 0
        return 1.0, 0
    norm = math.sqrt(energy) if energy else 1.0  # at unit energy, no unit of the signal overflows a sum
    root = math.sqrt(alpha)
    shrink, step = 1 / norm, root / (2 * n)
    for j in range(n):
        residual[j] = spectrum[j] * shrink
        position[j] = j * step
    residual[0] *= math.sqrt(2)  # the orthonormal DCT weighs bin 0 less than the Fourier transform does

    energies, moments, previous = np.zeros(count), np.zeros(count), np.zeros(count)
    used, block = rows.shape[1] - _LINE // rows.itemsize, _BLOCK // rows.itemsize
    for iteration in range(max_iter):
        relative_change = 0.0
        for low in range(0, used, block):
            for k in range(count):
                may_stop = relative_change < tol  # once it can't, the rest of the change needs no summing
                power, moment, change = _update(
                    rows, k, centers[k] * root, low, min(low + block, used), may_stop
                )
                energies[k] += power
                moments[k] += moment
                relative_change += change / previous[k] if change else 0
        if tau:  # the residual carries half the multiplier
            for j in range(n):
                ascent = real(tau / 2) * (residual[j] - dual[j])
                dual[j] += ascent
                residual[j] += ascent
        for k in range(count):
            if energies[k]:
                centers[k] = moments[k] / (energies[k] * root)
            previous[k], energies[k], moments[k] = energies[k], 0, 0
        if relative_change < tol:
            return norm, iteration + 1
    return norm, max_iter


@inlined
def _update(
    rows: Floats, k: int, center: float, first: int, last: int, sum_change: bool
) -> tuple[np.floating, np.floating, np.floating]:
    """Update mode k on these bins. Give its energy, first moment and squared change there."""
    real, residual, position = rows.dtype.type, len(rows) - 3, len(rows) - 2
    energy = moment = change = real(0)
    for j in range(np.uint64(first), np.uint64(last)):
        old, offset = rows[k, j], rows[position, j] - real(center)
        target = rows[residual, j] + old
        new = target / (real(1) + offset * offset)
        energy += new * new
        moment += new * new * rows[position, j]
        if sum_change:
            change += (new - old) * (new - old)
        rows[k, j], rows[residual, j] = new, target - new
    return energy, moment, change
