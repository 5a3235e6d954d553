"""A window's level, and whether its samples can be believed."""

import numba
import numpy as np

from ...schemas.signals import Quality, Samples

_MAX_RMS = 1e7  # no sensor measures a million g, and powers of more than this overflow float32


@numba.njit(cache=True, fastmath={"reassoc", "contract"})
def _rms(samples: Samples) -> float:
    total = 0.0
    for i in range(len(samples)):
        total += samples[i]
    mean, squares = total / len(samples), 0.0
    for i in range(len(samples)):
        squares += (samples[i] - mean) ** 2
    return np.sqrt(squares / len(samples))


@numba.njit(cache=True, fastmath={"reassoc"})
def _piles_up(samples: Samples, rail: np.float32, band: np.float32) -> bool:
    """Whether more samples sit on `rail` than their thinning out towards it explains."""
    on = near = np.float32(0)  # as integers, they would take twice the vector registers
    for i in range(len(samples)):
        on += np.float32(samples[i] == rail)
        near += np.float32(abs(samples[i] - rail) <= band)
    near -= on
    return bool(on >= 5 and (on > 0.6 * near > 0 or on > 0.2 * len(samples)))


@numba.njit(inline="always")
def _ordered(bits: np.int32) -> np.int32:
    """From the bits of a float to an integer of the same order, and back."""
    return np.int32(bits ^ (bits >> 31 & 0x7FFFFFFF))


@numba.njit(cache=True)
def _range(samples: Samples) -> tuple[np.float32, np.float32]:
    """By integers, as the least of many floats is not found with vector instructions."""
    low = high = _ordered(np.float32(samples[0]).view(np.int32))
    for i in range(len(samples)):
        key = _ordered(np.float32(samples[i]).view(np.int32))
        low, high = min(low, key), max(high, key)
    return np.int32(_ordered(low)).view(np.float32), np.int32(_ordered(high)).view(np.float32)


@numba.njit(cache=True)
def _inspect(samples: Samples) -> tuple[float, bool, bool]:
    rms = _rms(samples)
    if not rms < _MAX_RMS:
        return np.inf, False, False
    low, high = _range(samples)
    band = np.float32(0.05) * (high - low)
    return rms, bool(low == high), _piles_up(samples, low, band) or _piles_up(samples, high, band)


def inspect(samples: Samples) -> tuple[float | None, Quality]:
    """The RMS about the mean, and the window's quality."""
    rms, flat, clipped = _inspect(samples)
    if rms > _MAX_RMS:
        return None, "invalid"
    if flat:
        return 0.0, "flat"
    return rms, "clipped" if clipped else "ok"
