"""VMD's iteration on a cosine spectrum. Centres are in cycles a sample.

A spectrum is cut into strips, which lie _ROOM apart in its row. Each step updates a bin in each of four
strips, which share their sums and one division.
"""

import math
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ..aligned import LINE, aligned_empty  # checksum 745f5df7
from .fourier import Floats
from .kernel import inlined, kernel

Doubles = NDArray[np.float64]
Four = tuple[Any, Any, Any, Any]

_ROOM = 592  # bins. As it is constant, the compiler knows that strips don't overlap.


@kernel
def settle(
    spectrum: Floats, start: Doubles, alpha: float, tol: float, max_iter: int, tau: float
) -> tuple[Floats, Doubles, int]:
    """The modes' spectra and centres in ascending order, and the iterations. None if it is not finite."""
    n, count, centers = len(spectrum), len(start), start.copy()
    modes, width = _rows(count, spectrum), _strips(spectrum)[1]
    norm, iterations = _iterate(spectrum, modes, _rows(2, spectrum), centers, alpha, tol, max_iter, tau)
    spectra, ascending = np.empty((count, n), spectrum.dtype), np.empty(count)
    for k in range(count):
        rank = 0
        for other in range(count):
            rank += (centers[other], other) < (centers[k], k)
        ascending[rank] = centers[k]
        for strip, first in enumerate(range(0, n, width)):
            for j in range(min(width, n - first)):
                spectra[rank, np.uint64(first + j)] = modes[k, _at(strip, j)] * spectrum.dtype.type(norm)
        spectra[rank, 0] /= math.sqrt(2)
    return spectra, ascending, iterations


@kernel
def settle_each(spectra: Floats, centers: Doubles, alpha: float, tol: float, max_iter: int) -> None:
    """Move each row of `centers` to where it settles on that row of `spectra`."""
    modes, rest = _rows(centers.shape[1], spectra), _rows(2, spectra)
    for i in range(len(spectra)):
        _iterate(spectra[i], modes, rest, centers[i], alpha, tol, max_iter, 0.0)


@inlined
def _strips(spectrum: Floats) -> tuple[int, int]:
    """Their number, and the bins in each. They fill whole cache lines, so no loop ends in scalar steps."""
    n, line = spectrum.shape[-1], LINE // spectrum.itemsize
    strips = 4 * -(-n // (4 * _ROOM))
    return strips, -(-n // (strips * line)) * line


@inlined
def _at(strip: int, j: int) -> np.uint64:
    return np.uint64(strip * _ROOM + j)


@inlined
def _rows(count: int, spectrum: Floats) -> Floats:
    length = _strips(spectrum)[0] * _ROOM
    return aligned_empty(count * length, spectrum.dtype).reshape(count, length)


@kernel
def _iterate(
    spectrum: Floats,
    modes: Floats,
    rest: Floats,
    centers: Doubles,
    alpha: float,
    tol: float,
    max_iter: int,
    tau: float,
) -> tuple[float, int]:
    """Give the spectrum's norm and the iterations. The rows of `rest` are the residual and the multiplier."""
    real, count, (strips, width) = spectrum.dtype.type, len(centers), _strips(spectrum)
    residual, dual, root = rest[0], rest[1], math.sqrt(alpha)
    norm = _start(spectrum, modes, rest)
    if not norm:
        return 1.0, 0
    step = root / (2 * len(spectrum))
    positions, apart = np.empty(width, spectrum.dtype), width * step
    for j in range(width):
        positions[j] = j * step
    energies, moments, previous = np.zeros(count), np.zeros(count), np.zeros(count)
    for iteration in range(max_iter):
        relative_change = 0.0
        for strip in range(0, strips, 4):  # all modes update these while they are in the cache
            for k in range(count):
                center = centers[k] * root - strip * apart
                if relative_change < tol:
                    power, moment, change = _update(modes[k], residual, strip, positions, center, apart, True)
                else:  # it can't stop, so a loop that is compiled without the change will do
                    power, moment, change = _update(
                        modes[k], residual, strip, positions, center, apart, False
                    )
                energies[k] += power
                moments[k] += moment + power * strip * apart
                relative_change += change / previous[k] if change else 0
        for strip in range(strips if tau else 0):  # the residual carries half the multiplier
            for j in range(width):
                ascent = real(tau / 2) * (residual[_at(strip, j)] - dual[_at(strip, j)])
                dual[_at(strip, j)] += ascent
                residual[_at(strip, j)] += ascent
        for k in range(count):
            if energies[k]:
                centers[k] = moments[k] / (energies[k] * root)
            previous[k], energies[k], moments[k] = energies[k], 0, 0
        if relative_change < tol:
            return norm, iteration + 1
    return norm, max_iter


@inlined
def _start(spectrum: Floats, modes: Floats, rest: Floats) -> float:
    """Put the spectrum over its norm in the residual, and give that norm, or 0 if it is not finite."""
    n, (strips, width), energy = len(spectrum), _strips(spectrum), 0.0
    for rows in modes, rest:
        for row in range(len(rows)):
            for strip in range(strips):
                for j in range(width):
                    rows[row, _at(strip, j)] = 0
    for j in range(n):
        energy += np.float64(spectrum[j]) ** 2
    if not energy < math.inf:  # isfinite subtracts a number from itself, which the compiler takes for 0
        return 0.0
    norm = math.sqrt(energy) if energy else 1.0  # at unit energy, no unit of the signal overflows a sum
    shrink = 1 / norm
    for strip, first in enumerate(range(0, n, width)):
        for j in range(min(width, n - first)):
            rest[0, _at(strip, j)] = spectrum[np.uint64(first + j)] * shrink
    rest[0, 0] *= math.sqrt(2)  # the orthonormal DCT weighs bin 0 less than the Fourier transform does
    return norm


@inlined
def _update(
    mode: Floats,
    residual: Floats,
    strip: int,
    positions: Floats,
    center: float,
    apart: float,
    sum_change: bool,
) -> tuple[np.floating, np.floating, np.floating]:
    """Update a mode on four strips. Give its energy, first moment and squared change there."""
    real = mode.dtype.type
    centers = real(center), real(center - apart), real(center - 2 * apart), real(center - 3 * apart)
    one, energy, moment, in_strips, change = real(1), real(0), real(0), real(0), real(0)
    for j in range(len(positions)):
        at, old, left = positions[j], _read(mode, strip, j), _read(residual, strip, j)
        target = left[0] + old[0], left[1] + old[1], left[2] + old[2], left[3] + old[3]
        a, b, c, d = at - centers[0], at - centers[1], at - centers[2], at - centers[3]
        a, b, c, d = one + a * a, one + b * b, one + c * c, one + d * d
        shared = one / (a * b)  # for one pair only, so that multiplying takes as long as dividing
        new = target[0] * b * shared, target[1] * a * shared, target[2] / c, target[3] / d
        above = new[3] * new[3]  # the energy from each strip up
        for i in (2, 1, 0):
            in_strips += above
            above += new[i] * new[i]
        energy += above
        moment += above * at
        for i in (0, 1, 2, 3):
            mode[_at(strip + i, j)], residual[_at(strip + i, j)] = new[i], target[i] - new[i]
            if sum_change:
                change += (new[i] - old[i]) * (new[i] - old[i])
    return energy, moment + in_strips * apart, change


@inlined
def _read(row: Floats, strip: int, j: int) -> Four:
    return row[_at(strip, j)], row[_at(strip + 1, j)], row[_at(strip + 2, j)], row[_at(strip + 3, j)]
