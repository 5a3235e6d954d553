"""Each push's baseline: its level, the part of that which the wheel's runout causes, and its scatter.

These three are the planes of `baseline`, each by grid and push.
"""

import numpy as np
from numba import njit

from .dips import SUDDEN

LEARNING = 8  # cycles before the first verdict, and about as many as the level remembers
LEAST_DIP = 0.01  # of the crank's energy
APART = 7  # standard deviations between two kinds of cycle


def first_baseline(fitted: np.ndarray, grids: int, size: int, ripple: float) -> np.ndarray:
    """From the first cycles, any share of which may be misfires: large dips that stand apart."""
    pushes, blind = np.moveaxis(
        fitted[:, 2 : 2 + 2 * grids * size].reshape(len(fitted), grids, 2, size), 2, 0
    )
    scatter = (np.diff(pushes, 2) / 2).std(axis=0, ddof=1)
    own = pushes[..., 1:-1].reshape(len(fitted), -1)
    widest = own[:, np.ptp(own, axis=0).argmax()]
    low, depth = widest < (widest.min() + widest.max()) / 2, np.ptp(widest)
    healthy = np.ones(len(fitted), bool)
    if depth > LEAST_DIP + ripple / 2 and depth > APART * max(widest[low].std(), widest[~low].std()):
        healthy = min(low, ~low, key=lambda chosen: pushes[chosen, :, 1:-1].std())
        scatter = np.minimum(scatter, depth / 25)  # the cycles between misfires still ring, and can't show it
    scatter = np.pad(scatter, ((0, 0), (1, 1)))
    return np.stack([pushes[healthy].mean(axis=0), (pushes - blind)[healthy].mean(axis=0), scatter])


def match_turn(baseline: np.ndarray, pushes: np.ndarray) -> None:
    """Without a cam mark, a burst may start a turn later. Where that matters, its first pushes show it."""
    if np.vdot((pushes - _turn_later(pushes))[:, 1:-1], baseline[0, :, 1:-1]) < 0:
        baseline[:] = _turn_later(baseline)


def match_depth(baseline: np.ndarray, pushes: np.ndarray, blind: np.ndarray, *, paired: bool) -> None:
    """A lasting dip is as deep as the load makes it. A level that lagged behind would pass for scatter."""
    level, runout, scatter = baseline
    dips = level - (_turn_later(level) if paired else runout)  # less the wheel's errors
    if -dips[:, 1:-1].min() > SUDDEN * scatter[:, 1:-1].mean():
        level[:], runout[:] = pushes, pushes - blind


def _turn_later(pushes: np.ndarray) -> np.ndarray:
    """For each push of a four-stroke's cycle and the one on either side, the value half a cycle on."""
    count = pushes.shape[-1] - 2
    return pushes[..., (np.arange(count + 2) - 1 + count // 2) % count + 1]


@njit(cache=True, error_model="numpy")
def learn(fitted: np.ndarray, baseline: np.ndarray, slowing: float, misfiring: bool) -> None:
    """Follow the engine, in steps so small that misfires don't become part of the baseline."""
    size, step = baseline.shape[2], 1.0005 if misfiring else 1.05
    for grid in range(baseline.shape[1]):
        push = fitted[2 + 2 * grid * size :]
        level, runout, scatter = baseline[0, grid], baseline[1, grid], baseline[2, grid]
        for n in range(1, size - 1):
            bend = abs((push[n - 1] - level[n - 1] + push[n + 1] - level[n + 1]) / 2 - push[n] + level[n])
            # It settles at the median, and a push matters more to a slower crank.
            scatter[n] = max(scatter[n] * slowing * (step if bend > 0.675 * scatter[n] else 1 / step), 1e-9)
        # By their own cylinder's scatter, misfires that pass unseen would pull its level ever further.
        most = (0.04 if misfiring else 4) * scatter[1:-1].min()
        for n in range(size):
            level[n] += min(max(push[n] - level[n], -most), most) / LEARNING
            runout[n] += min(max(push[n] - push[n + size] - runout[n], -most), most) / (2 * LEARNING)
