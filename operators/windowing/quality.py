"""A window's level, and whether its samples can be believed."""

import numba
import numpy as np

from ...schemas.signals import Quality, Samples

_MAX_RMS = 1e7  # no sensor measures a million g, and powers of more than this overflow float32


@numba.njit(inline="always")
def _ordered(bits: np.int32) -> np.int32:
    """From the bits of a float to an integer of the same order, and back."""
    return np.int32(bits ^ (bits >> 31 & 0x7FFFFFFF))


@numba.njit(inline="always")
def _piles_up(on: np.float32, within: np.float32, count: int) -> bool:
    """Whether more samples sit on a rail than their thinning out in the band beside it explains."""
    return bool(on >= 5 and (on > 0.6 * (within - on) > 0 or on > 0.2 * count))


@numba.njit(cache=True, fastmath={"reassoc", "contract"}, error_model="numpy")
def _inspect(samples: Samples) -> tuple[float, bool, bool]:
    count, origin, total, squares = len(samples), np.float64(samples[0]), 0.0, 0.0
    # The range is found by integers, as the least of many floats is not found with vector instructions.
    least = most = _ordered(np.float32(samples[0]).view(np.int32))
    for i in range(count):
        apart, key = samples[i] - origin, _ordered(np.float32(samples[i]).view(np.int32))
        total, squares = total + apart, squares + apart * apart
        least, most = min(least, key), max(most, key)
    rms = np.sqrt(abs(squares - total * total / count) / count)
    if not rms < _MAX_RMS:
        return np.inf, False, False
    low, high = np.int32(_ordered(least)).view(np.float32), np.int32(_ordered(most)).view(np.float32)
    band = np.float32(0.05) * (high - low)
    on_low = near_low = on_high = near_high = np.float32(0)  # integers would take twice the vector registers
    for i in range(count):
        on_low += np.float32(samples[i] == low)
        near_low += np.float32(samples[i] - low <= band)
        on_high += np.float32(samples[i] == high)
        near_high += np.float32(high - samples[i] <= band)
    return rms, bool(low == high), _piles_up(on_low, near_low, count) or _piles_up(on_high, near_high, count)


def inspect(samples: Samples) -> tuple[float | None, Quality]:
    """The RMS about the mean, and the window's quality."""
    rms, flat, clipped = _inspect(samples)
    if rms > _MAX_RMS:
        return None, "invalid"
    if flat:
        return 0.0, "flat"
    return rms, "clipped" if clipped else "ok"
