"""How evenly the cylinders push, from the size and phase of the cycle's lowest harmonics.

Pushes that are alike cancel below the firing order. A missing one leaves a gap, which shows at every low
harmonic and is about as large as the firing order's velocity. Load changes all pushes alike, so that ratio
moves little with it. The phases are needed too: a healthy engine has some of each harmonic, which the gap may
as well cancel as add to.
"""

import math

import numba
import numpy as np

from ....schemas.signals import Array

HARMONICS = 16  # of the cycle, which reach the firing order of 16 cylinders
JUDGED, KEPT = 3, 8
# The values are the real and imaginary part of each harmonic that is judged, the size of each other one that
# is kept, the overall level, and the level of the firing. All but the first kind only tell of the load.
OWN_LEVEL, OWN_FIRING, VALUES = range(JUDGED + KEPT, JUDGED + KEPT + 3)
WHOLE = 10.0  # so the values are in tenths, and of much the same size as the other measures' dB
FEWEST_CYCLES = 4
REPEATING = 0.5  # the least share of the power that must repeat from cycle to cycle

_FULL_VOTE = (
    0.5 * WHOLE
) ** 2  # a larger harmonic, which may be at a resonance, has little more say in a turn
_TURNS = 64  # of a cycle, that are tried
_ANGLES = 2 * np.pi / _TURNS * np.outer(np.arange(1, JUDGED + 1), np.arange(_TURNS))
_COSINES, _SINES = np.cos(_ANGLES), np.sin(_ANGLES)


@numba.njit(cache=True)
def find_evenness(sums: Array, cycles: int, level_db: float, values: Array) -> None:
    """Fill `values` from the cycles' sums of each harmonic's real part, imaginary part and power.

    Each harmonic's acceleration is given as a share of the velocity of all but the first. Noise, and cycles
    that were cut at a wrong speed, do not repeat, and leave `values` as they are.
    """
    repeating = total = 0.0
    for index in range(HARMONICS):
        repeating += (sums[0, index] ** 2 + sums[1, index] ** 2) / cycles
        total += sums[2, index]
    whole, firing = _squared_velocity(sums, 1) / cycles, _squared_velocity(sums, JUDGED) / cycles
    if cycles >= FEWEST_CYCLES and firing > 0 and repeating > REPEATING * total:
        for index in range(2 * JUDGED):
            values[index] = WHOLE * sums[index % 2, index // 2] / cycles / math.sqrt(whole)
        for index in range(JUDGED, KEPT):
            values[JUDGED + index] = WHOLE * math.sqrt(sums[2, index] / cycles / whole)
        values[OWN_LEVEL], values[OWN_FIRING] = level_db, 10 * math.log10(firing)


@numba.njit(cache=True, error_model="numpy")
def allow_for_slipping(
    sums: Array, squared_steps: Array, cycles: int, last: Array, scatter: np.ndarray
) -> None:
    """Raise the judged values' `scatter` to the part of each harmonic that turns against the cycle.

    That is a tone of another machine. A sum over many cycles hides it, but only until its speed comes nearer.
    Unlike noise, it is much the same in one cycle as in the next. So is a fault that begins within a block,
    so only what the block before showed too counts. `last` holds that, and is renewed.
    """
    whole = _squared_velocity(sums, 1)
    for index in range(JUDGED if cycles >= FEWEST_CYCLES and whole > 0 else 0):
        varying = sums[2, index] - (sums[0, index] ** 2 + sums[1, index] ** 2) / cycles
        noise = squared_steps[index] / 2 * (1 + math.sqrt(2 / cycles))  # and two standard errors
        slipping = WHOLE * math.sqrt(max(varying - noise, 0) / whole / 2)
        for part in range(2 * index, 2 * index + 2):
            scatter[part] = max(scatter[part], min(slipping, last[index]))
        last[index] = slipping


@numba.njit(cache=True, fastmath={"contract", "reassoc"})
def turn_to(values: Array, template: Array) -> None:
    """A cycle may be cut anywhere, so turn it in place to where it is most like `template`.

    The firing order would fix the turn more sharply, but its phase moves with load.
    """
    if math.isnan(values[0] + template[0]):
        return
    fits = np.zeros(_TURNS)
    for index in range(JUDGED):
        cross = _harmonic(values, index) * _harmonic(template, index).conjugate()
        cross /= abs(cross) + _FULL_VOTE
        for turn in range(_TURNS):
            fits[turn] += cross.real * _COSINES[index, turn] - cross.imag * _SINES[index, turn]
    best = fits.argmax()
    left, right = fits[best - 1], fits[(best + 1) % _TURNS]
    bend = left - 2 * fits[best] + right
    step = np.exp(2j * np.pi / _TURNS * (best + (0.5 * (left - right) / bend if bend < 0 else 0.0)))
    rotation = step
    for index in range(JUDGED):
        turned = _harmonic(values, index) * rotation
        values[2 * index], values[2 * index + 1], rotation = turned.real, turned.imag, rotation * step


@numba.njit(inline="always")
def _squared_velocity(sums: Array, skipped: int) -> float:
    """Of all but the lowest harmonics, summed over the cycles."""
    return (sums[2, skipped:] / np.arange(skipped + 1, HARMONICS + 1) ** 2).sum()


@numba.njit(inline="always")
def _harmonic(values: Array, index: int) -> complex:
    return complex(values[2 * index], values[2 * index + 1])
