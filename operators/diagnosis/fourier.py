"""The discrete Fourier transform at the lengths of cycles.

scipy's transform uses a quarter of a modern processor's vectors, and is slow where the length has a large
prime factor. Here a signal is a table that is one vector wide. Its columns are transformed together, and
then its rows. A length that makes no such table is done as a convolution with a chirp (Bluestein's method).
"""

import math
from functools import lru_cache
from typing import Any, cast

import numpy as np
from numpy.typing import NDArray
from scipy import fft

from ..aligned import aligned, aligned_empty  # checksum 745f5df7
from .kernel import inlined, kernel
from .vectors import LANES, load, store, times_i, transposed  # checksum fa4c4596

Floats = NDArray[np.floating[Any]]
Complexes = NDArray[np.complexfloating[Any, Any]]
Indexes = NDArray[np.int64]

LENGTHS = range(LANES**2, 10_000)  # scipy does longer ones, whose cached tables would take much memory


def transform(rows: Complexes, *, inverse: bool = False) -> None:
    """Replace each row of a contiguous table with its transform. Neither direction divides by the length."""
    if (n := rows.shape[1]) in LENGTHS:
        function, *tables = _plan(n, rows.dtype, inverse)
        function(rows, *tables)
    else:
        rows[:] = np.asarray(fft.ifft(rows, norm="forward") if inverse else fft.fft(rows))


def real_transform(rows: NDArray[np.float32]) -> Complexes:
    """`rfft` of rows of an even length, which it overwrites."""
    halves = rows.view(np.complex64)
    transform(halves)
    return _separate(halves, _separators(rows.shape[1]))


@lru_cache(256)
def _plan(n: int, dtype: np.dtype[Any], inverse: bool) -> tuple[Any, ...]:
    if _smooth(n, LANES) == n:
        return _transform, *_tables(n, dtype, inverse)
    size = _smooth(2 * n, LANES**2)
    chirp = np.exp((1j if inverse else -1j) * np.pi / n * (np.arange(n) ** 2 % (2 * n)))
    wrapped = np.zeros(size, np.complex128)
    wrapped[:n], wrapped[1 - n :] = chirp.conj(), chirp[:0:-1].conj()
    chirp, response = (aligned(table.astype(dtype)) for table in (chirp, np.fft.fft(wrapped, norm="forward")))
    return _convolve, chirp, response, *_tables(size, dtype, False), _tables(size, dtype, True)[-1]


def _smooth(least: int, unit: int) -> int:
    """The next length that is `unit` times a product of twos, threes and fives."""
    return unit * cast(int, fft.next_fast_len(-(-least // unit), real=True))


@lru_cache(256)
def _tables(n: int, dtype: np.dtype[Any], inverse: bool) -> tuple[Indexes, Indexes, Complexes]:
    """The radix of each stage, where they leave each row, and the twiddle factors.

    Those of the whole table come first, and then one turn for a column and one for a row.
    """
    height, radices = n // LANES, []
    for radix in 8, 4, 2, 3, 5:
        while height // math.prod(radices) % radix == 0:
            radices.append(radix)
    row, column = np.arange(LANES), np.arange(height)
    turns = np.concatenate([np.outer(column, row).ravel() / n, column / height, row / LANES])
    waves = aligned(np.exp((2j if inverse else -2j) * np.pi * turns).astype(dtype))
    return np.array(radices), LANES * column.reshape(radices).T.ravel(), waves


@lru_cache(256)
def _separators(n: int) -> Complexes:
    return (0.5 - 0.5j * np.exp(-2j * np.pi / n * np.arange(n // 2))).astype(np.complex64)


@kernel
def _separate(halves: Complexes, separators: Complexes) -> Complexes:
    """From the transform of even samples plus i times odd ones, to that of all samples."""
    count, n = halves.shape
    spectra = np.empty((count, n + 1), halves.dtype)
    for i in range(count):
        spectra[i, 0] = halves[i, 0].real + halves[i, 0].imag
        spectra[i, n] = halves[i, 0].real - halves[i, 0].imag
        for j in range(n - 1):
            line, mirror = np.uint64(j + 1), halves[i, np.uint64(n - 1 - j)].conjugate()
            spectra[i, line] = mirror + (halves[i, line] - mirror) * separators[line]
    return spectra


@kernel
def _transform(rows: Complexes, radices: Indexes, order: Indexes, waves: Complexes) -> None:
    n = rows.shape[1]
    table = aligned_empty(n, rows.dtype)
    for row in rows:
        for j in range(0, n, LANES):
            store(table, j, load(row, j))
        _of_table(table, row, radices, order, waves)


@kernel
def _convolve(
    rows: Complexes,
    chirp: Complexes,
    response: Complexes,
    radices: Indexes,
    order: Indexes,
    there: Complexes,
    back: Complexes,
) -> None:
    table, spectrum = aligned_empty(len(response), rows.dtype), aligned_empty(len(response), rows.dtype)
    for row in rows:
        _multiply(table, row, chirp)
        for j in range(len(chirp), len(table)):
            table[np.uint64(j)] = 0
        _of_table(table, spectrum, radices, order, there)
        _multiply(spectrum, spectrum, response)
        _of_table(spectrum, table, radices, order, back)
        _multiply(row, table, chirp)


@inlined
def _multiply(out: Complexes, given: Complexes, factors: Complexes) -> None:
    for start in range(0, len(factors), LANES):
        j = min(start, len(factors) - LANES)  # here and below, a last vector overlaps the one before
        store(out, j, load(given, j) * load(factors, j))


@kernel
def _of_table(table: Complexes, out: Complexes, radices: Indexes, order: Indexes, waves: Complexes) -> None:
    """Each stage combines `radix` rows that lie `apart`, in place. Then eight rows at a time go to `out`."""
    n, height, apart, step = len(table), len(order), len(table), 1
    for radix in radices:
        apart //= radix
        root, at, turn = waves[n + height // radix], 0, 0
        for _ in range(height // radix):
            a, b, place = load(table, at), load(table, at + apart), (at, apart, n, turn)
            if radix == 2:
                _put((a + b, a - b), table, waves, place)
            elif radix == 3:
                _put(_three(a, b, load(table, at + 2 * apart), root), table, waves, place)
            else:
                c, d = load(table, at + 2 * apart), load(table, at + 3 * apart)
                if radix == 4:
                    _put(_four(a, b, c, d, root.imag), table, waves, place)
                elif radix == 5:
                    _put(_five(a, b, c, d, load(table, at + 4 * apart), root), table, waves, place)
                else:
                    e, f = load(table, at + 4 * apart), load(table, at + 5 * apart)
                    g, h = load(table, at + 6 * apart), load(table, at + 7 * apart)
                    _put(_eight((a, b, c, d, e, f, g, h), root), table, waves, place)
            at, turn = at + LANES, turn + step
            if turn * radix == height:
                at, turn = at + (radix - 1) * apart, 0
        step *= radix

    def row(j: int) -> Any:
        return load(table, order[np.uint64(j)]) * load(waves, j * LANES)

    root = waves[n + height + 1]
    for start in range(0, height, LANES):
        j = min(start, height - LANES)
        square = row(j), row(j + 1), row(j + 2), row(j + 3), row(j + 4), row(j + 5), row(j + 6), row(j + 7)
        for k, vector in enumerate(_eight(transposed(square), root)):
            store(out, j + k * height, vector)


@inlined
def _put(vectors: Any, table: Complexes, waves: Complexes, place: tuple[int, int, int, int]) -> None:
    """Store the results of a butterfly, times their twiddle factors."""
    at, apart, first, turn = place
    for k, vector in enumerate(vectors):
        store(table, at + k * apart, vector * waves[np.uint64(first + k * turn)] if k and turn else vector)


@inlined
def _three(a: Any, b: Any, c: Any, root: Any) -> Any:
    """The transform of three vectors. Here and below, `root` is the first root of unity for their number."""
    even, odd = a + (b + c) * root.real, times_i(b - c, root.imag)
    return a + (b + c), even + odd, even - odd


@inlined
def _four(a: Any, b: Any, c: Any, d: Any, sign: Any) -> Any:
    odd = times_i(b - d, sign)
    return a + c + (b + d), a - c + odd, a + c - (b + d), a - c - odd


@inlined
def _eight(vectors: Any, root: Any) -> Any:
    (a, b, c, d, e, f, g, h), sign = vectors, root.imag / root.real
    even = _four(a + e, b + f, c + g, d + h, sign)
    odd = _four(a - e, (b - f) * root, times_i(c - g, sign), (h - d) * root.conjugate(), sign)
    return even[0], odd[0], even[1], odd[1], even[2], odd[2], even[3], odd[3]


@inlined
def _five(a: Any, b: Any, c: Any, d: Any, e: Any, root: Any) -> Any:
    square = root * root
    even = a + (b + e) * root.real + (c + d) * square.real, a + (b + e) * square.real + (c + d) * root.real
    odd = times_i(b - e, root.imag) + times_i(c - d, square.imag)
    other = times_i(b - e, square.imag) - times_i(c - d, root.imag)
    return a + (b + e) + (c + d), even[0] + odd, even[1] + other, even[1] - other, even[0] - odd
