"""Reads a JSON array of numbers without making a Python object of each."""

import numba
import numpy as np

from .signals import Array

_OPEN, _CLOSE, _COMMA, _SPACE, _PLUS, _MINUS, _POINT, _ZERO, _NINE, _E = b"[], +-.09e"
_BLANKS = sum(1 << byte for byte in b" \t\r\n")  # a bit for each
_LOWER_CASE = 32
_POWERS = 10.0 ** np.arange(60)
_MOST_DIGITS = 18  # that an int64 holds


def read_numbers(text: bytes | memoryview) -> Array | None:
    """None unless `text` is a flat JSON array of numbers of a usual size and length.

    The last two bits of a number may differ from the nearest float64.
    """
    numbers = np.empty(len(text) // 2)
    count = _read(np.frombuffer(text, np.uint8), numbers)
    return numbers[:count] if count else None


@numba.njit(inline="always")
def _digits(text: np.ndarray, at: int, value: int) -> tuple[int, int]:
    """The position after the digits that start here, and `value` with them appended."""
    while text[np.uint64(at)] >= _ZERO and text[np.uint64(at)] <= _NINE:
        value, at = 10 * value + int(np.int64(text[np.uint64(at)])) - _ZERO, at + 1
    return at, value


@numba.njit(inline="always")
def _past_blanks(text: np.ndarray, at: int) -> int:
    while text[np.uint64(at)] <= _SPACE and _BLANKS >> text[np.uint64(at)] & 1:
        at += 1
    return at


@numba.njit(cache=True, error_model="numpy")
def _read(text: np.ndarray, numbers: Array) -> int:
    """Each scan ends at the closing bracket, if not before."""
    if len(text) < 2 or text[0] != _OPEN or text[-1] != _CLOSE:
        return 0
    at = count = 0
    while True:
        at = _past_blanks(text, at + 1)
        negative = text[np.uint64(at)] == _MINUS
        first, exponent = at + negative, 0
        at, mantissa = _digits(text, first, 0)
        is_zero = text[np.uint64(first)] == _ZERO
        if at == first or at - first > (1 if is_zero else _MOST_DIGITS):
            return 0
        if text[np.uint64(at)] == _POINT:
            room, point = _MOST_DIGITS - (0 if is_zero else at - first), at + 1
            first = point
            while is_zero and text[np.uint64(first)] == _ZERO:
                first += 1
            at, mantissa = _digits(text, first, mantissa)
            if at == point or at - first > room:
                return 0
            exponent = point - at
        if text[np.uint64(at)] | _LOWER_CASE == _E:
            sign = text[at + 1]
            first = at + 1 + (sign == _MINUS) + (sign == _PLUS)
            at, power = _digits(text, first, 0)
            if at == first or at - first > 3:
                return 0
            exponent += -power if sign == _MINUS else power
        if abs(exponent) >= len(_POWERS):
            return 0
        value = float(mantissa * (1 - 2 * negative))
        numbers[np.uint64(count)] = value / _POWERS[-exponent] if exponent < 0 else value * _POWERS[exponent]
        at, count = _past_blanks(text, at), count + 1
        if text[np.uint64(at)] != _COMMA:
            return count if at == len(text) - 1 else 0
