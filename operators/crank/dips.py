"""Dips: pushes well below both neighbours in the firing order.

A change of load or fuelling moves all later pushes, and so makes no dip.
"""

import numpy as np
from numba import njit

SUDDEN = 9  # a dip below the cylinder's baseline, in standard deviations
RIPPLE_FLOOR = 0.24  # and as a share of the ripple, which follows the load sooner than the scatter does
STEADY = 0.55  # a dip that counts however long it has lasted, as a share of a whole push


@njit(cache=True, inline="always")
def _dip(push: np.ndarray, less: np.ndarray, n: int) -> float:
    """The drop below the lower neighbour, or nothing where the neighbours are too unlike for a dip."""
    before, own, after = push[n - 1] - less[n - 1], push[n] - less[n], push[n + 1] - less[n + 1]
    low, high = min(before, after) - own, max(before, after) - own
    return low if low > 0.55 * high else 0.0


@njit(cache=True, inline="always")
def _wide_dip(push: np.ndarray, runout: np.ndarray, count: int, n: int, paired: bool) -> float:
    """How far this push and the next both lie below those on either side.

    Where cylinders are paired, those that fire a turn later stand in for them, so the wheel's errors cancel.
    """
    second = n % count + 1
    if paired:
        later = (n - 1 + count // 2) % count + 1
        return min(push[later] - push[n], push[later % count + 1] - push[second])
    before, after = (n - 2) % count + 1, second % count + 1
    outer = min(push[before] - runout[before], push[after] - runout[after])
    return outer - max(push[n] - runout[n], push[second] - runout[second])


@njit(cache=True, error_model="numpy")
def deepest_dip(
    fitted: np.ndarray, baseline: np.ndarray, ripple: float, unrest: float, wheel: float, paired: bool,
    shares: np.ndarray,
) -> tuple[float, float, float, float, float, float, float]:  # fmt: skip
    """The deepest dip's place in pushes, its size against the sudden and the steady limit, and its depth.

    Then comes the size of a whole push if a dip is two pushes wide, and otherwise 0. Last come the size
    of a share of 1, and the scatter of a push.
    `unrest` raises the limits. `wheel` is the largest dip that tooth errors can cause. Fills in `shares`.
    """
    count = len(shares)
    place = sudden = steady = deepest = wide = unit = noise = 0.0
    lowest = np.inf
    caution = 1.0 if baseline.shape[1] == 1 else 1.4  # pulses in the wrong place fit badly in a transient
    for grid in range(baseline.shape[1]):
        push = fitted[2 + 2 * grid * (count + 2) :]
        level, runout, scatter = baseline[0, grid], baseline[1, grid], baseline[2, grid]
        pooled, least = 1e-9, np.inf
        for n in range(1, count + 1):
            pooled, least = pooled + scatter[n] / count, min(least, level[n] - runout[n])
        # The inertia is unknown, so a whole push is taken from the ripple, within what the scatter allows.
        whole = min(max(1.5 * ripple, 28 * pooled), 50 * pooled)
        floor = min(RIPPLE_FLOOR * ripple, 1.6 * SUDDEN * pooled) + unrest
        if least < lowest:
            unit, noise = max(whole, wheel), pooled
        for n in range(1, count + 1):
            if least < lowest:
                share = max(1 + (push[n] - runout[n]) / unit, 0.0)
                shares[n - 1] = np.rint(share * 128) / 128  # finer bits are noise, and would fill the disk
            fresh, plain = _dip(push, level, n), _dip(push, runout, n)
            # A wheel's errors come back a turn later, so they cause a dip in the opposite cylinder too.
            opposite = _dip(level, runout, (n - 1 + count // 2) % count + 1) if paired else np.inf
            sure = plain - min(opposite, wheel)
            limit = max(SUDDEN * max(scatter[n], pooled), floor) * caution
            as_steady = max(
                min(fresh, 2 * plain) / max(STEADY * whole, limit),
                sure / max(STEADY * max(whole, wheel), limit),
            )
            if max(fresh / limit, as_steady) > 1 and max(fresh, sure) > deepest:
                place, sudden, steady, deepest = (
                    n - 1 - grid / baseline.shape[1],
                    fresh / limit,
                    as_steady,
                    max(fresh, sure),
                )
            if count > 3 and _wide_dip(push, runout, count, n, paired) > max(STEADY * whole, limit):
                wide = max(whole, 1.5 * ripple)
        lowest = min(lowest, least)
    return place, sudden, steady, deepest, wide, unit, noise
