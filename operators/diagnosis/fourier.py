"""The discrete Fourier transform at a cycle's length, as a convolution with a chirp (Bluestein's method).

A cycle can have any length. scipy's transform is slow where that has a large prime factor, and uses only two
lanes of the processor's vectors. Here real and imaginary parts lie apart, so that every loop vectorises.

The convolution is done in parts of SIZE frequencies, which stay in the first-level cache: of P parts, each
has every P-th. A product of spectra needs no order, so they stay in the order that the butterflies leave.
"""

from functools import cache, lru_cache
from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy import fft

from .kernel import aligned, inlined, kernel

Floats = NDArray[np.floating[Any]]

Row = tuple[Floats, Floats]  # its real and its imaginary parts
Number = tuple[float, float]
Four = tuple[Number, Number, Number, Number]

STAGES = 5
SIZE, QUARTER = 4**STAGES, 4 ** (STAGES - 1)
LENGTHS = range(SIZE // 4, 6 * SIZE)  # at others, scipy is faster


def transform(signals: Floats) -> None:
    """Replace each two rows, the real and the imaginary parts of a signal, with its transform."""
    if (n := signals.shape[1]) in LENGTHS:
        _transform(signals, *_plan(n, signals.dtype))
        return
    # scipy transforms 16 bytes of rows at a time, and each row left over costs as much as all of those.
    count = len(signals) // 2
    lanes = 16 // signals.itemsize if count > 1 else 1
    rows = np.zeros((count + -count % lanes, n), np.promote_types(signals.dtype, np.complex64))
    np.real(rows)[:count], np.imag(rows)[:count] = signals[::2], signals[1::2]
    spectra = np.asarray(fft.fft(rows, overwrite_x=True))[:count]
    signals[::2], signals[1::2] = np.real(spectra), np.imag(spectra)


@lru_cache(256)
def _plan(n: int, dtype: np.dtype[Any]) -> tuple[Floats, ...]:
    """The chirp, its conjugate's spectrum and the `_tables`, as rows of reals: tuples are slow to pass."""
    parts, chirp = -(-2 * n // SIZE), _waves(np.arange(n) ** 2 % (2 * n) / (2 * n), dtype)
    wrapped = np.zeros(parts * SIZE, np.complex128)
    wrapped[:n] = chirp[0] - 1j * chirp[1]
    wrapped[1 - n :] = wrapped[n - 1 : 0 : -1]
    digits = np.fft.fft(wrapped, norm="forward").reshape(*[4] * STAGES, parts).T
    spectrum = np.moveaxis(digits, -1, 1).ravel()  # in the order in which `_filter` meets it
    turns, twiddles = _tables(parts, dtype)
    return *chirp, *_row(spectrum.real, spectrum.imag, dtype), *turns, *twiddles


@cache
def _tables(parts: int, dtype: np.dtype[Any]) -> tuple[Row, Row]:
    """The wave that shifts a signal to each part's frequencies, and each stage's twiddle factors."""
    turns = np.outer(np.arange(parts), np.arange(parts * SIZE // 2)) / (parts * SIZE)
    steps = 4 ** np.arange(STAGES - 1)[:, None]
    return _waves(turns.ravel(), dtype), _waves((np.arange(QUARTER) // steps * steps / SIZE).ravel(), dtype)


def _waves(cycles: NDArray[np.float64], dtype: np.dtype[Any]) -> Row:
    return _row(np.cos(2 * np.pi * cycles), -np.sin(2 * np.pi * cycles), dtype)


def _row(re: Floats, im: Floats, dtype: np.dtype[Any]) -> Row:
    return aligned(re.astype(dtype)), aligned(im.astype(dtype))


@inlined
def _empty(n: int, like: Floats) -> Row:
    """It is `aligned`. Parts of one array would keep the stages from vectorising."""
    re, im = np.empty(n + 16, like.dtype), np.empty(n + 16, like.dtype)
    return (
        re[-int(np.int64(re.ctypes.data)) % 64 // re.itemsize :][:n],
        im[-int(np.int64(im.ctypes.data)) % 64 // im.itemsize :][:n],
    )


@kernel
def _transform(signals: Floats, *plan: Floats) -> None:
    chirp, response = (plan[0], plan[1]), (plan[2], plan[3])
    turns, twiddles = (plan[4], plan[5]), (plan[6], plan[7])
    n, parts, like = signals.shape[1], len(response[0]) // SIZE, chirp[0]
    given, found, x, y = _empty(n, like), _empty(n, like), _empty(SIZE, like), _empty(SIZE, like)
    for row in range(0, len(signals), 2):
        signal = signals[row], signals[row + 1]
        _multiply(given, signal, chirp, False)
        for part in range(parts):
            turn = _from(turns, part * parts * SIZE // 2)
            for j in range(n, SIZE):
                x[0][j] = x[1][j] = 0
            for first in range(0, n, SIZE):
                _multiply(x, _from(given, first), _from(turn, first), first > 0)
            for stage in range(STAGES - 1):
                _split(x, y, _from(twiddles, stage * QUARTER))
                x, y = y, x
            _filter(x, _from(response, part * SIZE))
            for stage in range(STAGES - 2, -1, -1):
                _merge(x, y, _from(twiddles, stage * QUARTER))
                x, y = y, x
            for first in range(0, n, SIZE):
                _multiply(_from(found, first), x, _from(turn, first), part > 0)
        _multiply(signal, (found[1], found[0]), chirp, False)


@inlined
def _from(row: Row, first: int) -> Row:
    return row[0][first:], row[1][first:]


@inlined
def _multiply(out: Row, a: Row, b: Row, add: bool) -> None:
    """Set `out` to a · b, or add that, as far as `out` and `a` reach."""
    for j in range(min(len(out[0]), len(a[0]))):
        re, im = _times((a[0][j], a[1][j]), (b[0][j], b[1][j]))
        out[0][j], out[1][j] = (out[0][j] + re, out[1][j] + im) if add else (re, im)


@inlined
def _split(x: Row, y: Row, twiddles: Row) -> None:
    """A stage of Pease's transform, whose stages all read and write alike."""
    for j in range(QUARTER):
        z = _butterfly(_read(x, j, QUARTER))
        _write(y, 4 * j, 1, _twiddled(z, (twiddles[0][j], twiddles[1][j])))


@inlined
def _filter(x: Row, response: Row) -> None:
    """The last stage, the product of the spectra, and the first stage back.

    A transform is an inverse one if real and imaginary parts are swapped before and after it.
    """
    for j in range(QUARTER):
        z, h = _butterfly(_read(x, j, QUARTER)), _read(response, j, QUARTER)
        a, b, c, d = _times(z[0], h[0]), _times(z[1], h[1]), _times(z[2], h[2]), _times(z[3], h[3])
        _write(x, j, QUARTER, _butterfly(((a[1], a[0]), (b[1], b[0]), (c[1], c[0]), (d[1], d[0]))))


@inlined
def _merge(x: Row, y: Row, twiddles: Row) -> None:
    """The transpose of `_split`. Such stages in reverse give the same transform, from the order it leaves."""
    for j in range(QUARTER):
        z = _twiddled(_read(x, 4 * j, 1), (twiddles[0][j], twiddles[1][j]))
        _write(y, j, QUARTER, _butterfly(z))


@inlined
def _read(row: Row, a: int, step: int) -> Four:
    (re, im), b, c, d = row, a + step, a + 2 * step, a + 3 * step
    return (re[a], im[a]), (re[b], im[b]), (re[c], im[c]), (re[d], im[d])


@inlined
def _write(row: Row, a: int, step: int, z: Four) -> None:
    (re, im), b, c, d = row, a + step, a + 2 * step, a + 3 * step
    re[a], re[b], re[c], re[d] = z[0][0], z[1][0], z[2][0], z[3][0]
    im[a], im[b], im[c], im[d] = z[0][1], z[1][1], z[2][1], z[3][1]


@inlined
def _butterfly(z: Four) -> Four:
    a, b, c, d = z
    even, odd = (a[0] + c[0], a[1] + c[1]), (b[0] + d[0], b[1] + d[1])
    less, turned = (a[0] - c[0], a[1] - c[1]), (b[1] - d[1], d[0] - b[0])
    return (
        (even[0] + odd[0], even[1] + odd[1]),
        (less[0] + turned[0], less[1] + turned[1]),
        (even[0] - odd[0], even[1] - odd[1]),
        (less[0] - turned[0], less[1] - turned[1]),
    )


@inlined
def _twiddled(z: Four, factor: Number) -> Four:
    square = _times(factor, factor)
    return z[0], _times(z[1], factor), _times(z[2], square), _times(z[3], _times(factor, square))


@inlined
def _times(a: Number, b: Number) -> Number:
    return a[0] * b[0] - a[1] * b[1], a[0] * b[1] + a[1] * b[0]
