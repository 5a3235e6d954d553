"""Dips: pushes well below both neighbours in the firing order.

A change of load or fuelling moves all later pushes, and so makes no dip. `usual` holds, by grid and push,
the usual level, the part of it that the wheel's runout feigns, and the scatter.
"""

import numpy as np
from numba import njit

from .pushes import GRIDS

LEARNING = 8  # cycles before the first verdict
SUDDEN = 8  # a dip below the cylinder's usual level, in standard deviations
STEADY = 0.55  # a dip that counts however long it has lasted, as a share of a whole push


@njit(cache=True, inline="always")
def _dip(push: np.ndarray, less: np.ndarray, n: int) -> float:
    """The drop below the lower neighbour, or nothing where the neighbours are too unlike for a dip."""
    before, own, after = push[n - 1] - less[n - 1], push[n] - less[n], push[n + 1] - less[n + 1]
    low, high = min(before, after) - own, max(before, after) - own
    return low if low > 0.4 * high else 0.0


@njit(cache=True, error_model="numpy")
def deepest_dip(
    fitted: np.ndarray, usual: np.ndarray, ripple: float, floor: float, wheel: float, paired: bool,
    shares: np.ndarray,
) -> tuple[float, float, float, float]:  # fmt: skip
    """The deepest dip's place in pushes, its size against the sudden and the steady limit, and its depth.

    No dip under `floor` counts. `wheel` is the most that tooth errors may feign. Fills in `shares`.
    """
    count = len(shares)
    place = sudden = steady = deepest = 0.0
    lowest = np.inf
    caution = 1.0 if usual.shape[1] == 1 else 1.4  # pulses in the wrong place fit badly in a transient
    for grid in range(usual.shape[1]):
        push = fitted[2 + 2 * grid * (count + 2) :]
        level, runout, scatter = usual[0, grid], usual[1, grid], usual[2, grid]
        pooled, least = 1e-9, np.inf
        for n in range(1, count + 1):
            pooled, least = pooled + scatter[n] / count, min(least, level[n] - runout[n])
        # For want of the inertia, a whole push is taken from the ripple, within what the scatter allows.
        whole = min(max(1.5 * ripple, 28 * pooled), 50 * pooled)
        for n in range(1, count + 1):
            if least < lowest:
                shares[n - 1] = max(1 + (push[n] - runout[n]) / max(whole, wheel), 0.0)
            fresh, plain = _dip(push, level, n), _dip(push, runout, n)
            # A wheel's errors come back a turn later, so they feign a dip in the opposite cylinder too.
            opposite = _dip(level, runout, (n - 1 + count // 2) % count + 1) if paired else np.inf
            sure = plain - min(opposite, wheel)
            limit = max(SUDDEN * max(scatter[n], pooled), floor) * caution
            as_steady = max(
                min(fresh, 2 * plain) / max(STEADY * whole, limit),
                sure / max(STEADY * max(whole, wheel), limit),
            )
            if max(fresh / limit, as_steady) > 1 and max(fresh, sure) > deepest:
                place, sudden, steady, deepest = (
                    n - 1 - grid / GRIDS,
                    fresh / limit,
                    as_steady,
                    max(fresh, sure),
                )
        lowest = min(lowest, least)
    return place, sudden, steady, deepest


@njit(cache=True, error_model="numpy")
def learn(fitted: np.ndarray, usual: np.ndarray, cycles: int, misfiring: bool) -> None:
    """Take plain means at first, and then steps so small that misfires don't become usual."""
    size = usual.shape[2]
    for grid in range(usual.shape[1]):
        push = fitted[2 + 2 * grid * size :]
        level, runout, scatter = usual[0, grid], usual[1, grid], usual[2, grid]
        pooled = 0.0
        for n in range(1, size - 1):
            pooled += scatter[n] / (size - 2)
            bend = abs((push[n - 1] - level[n - 1] + push[n + 1] - level[n + 1]) / 2 - push[n] + level[n])
            if cycles > LEARNING:  # follows the median
                step = 1.0005 if misfiring else 1.05
                scatter[n] = max(scatter[n] * (step if bend > 0.675 * scatter[n] else 1 / step), 1e-9)
            elif cycles > 1:
                scatter[n] += (1.25 * bend - scatter[n]) / (cycles - 1)
        most = np.inf if cycles <= LEARNING else pooled * (0.03 if misfiring else 4)
        for n in range(size):
            level[n] += min(max(push[n] - level[n], -most), most) / min(cycles, LEARNING)
            feigned = push[n] - push[n + size]
            runout[n] += min(max(feigned - runout[n], -most), most) / min(cycles, 2 * LEARNING)
