"""Recognise a wheel that the fleet file doesn't describe."""

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from ...schemas.config.engine import Wheel

MOST_TEETH = 360
MOST_GAPS = 4
_AROUND = 7  # intervals that give the local tooth pitch


def find_wheel(edges: np.ndarray, rpm: float | None) -> Wheel | None:
    """The wheel whose gaps repeat in the last turns of `edges`, or the plain one that `rpm` implies.

    Position 0 is the tooth after the widest gap.
    """
    intervals = np.diff(edges)
    intervals = intervals[intervals > 0]
    if len(intervals) < 2 * _AROUND:
        return None
    intervals = intervals[intervals > 0.1 * np.median(intervals)]  # doubled edges
    around = sliding_window_view(np.pad(intervals, _AROUND // 2, "reflect"), _AROUND)
    steps = np.rint(np.minimum(intervals / np.sort(around)[:, _AROUND // 2], 99)).astype(int)
    gaps = np.flatnonzero(steps != 1)
    turn_s = 60 / rpm if rpm else None
    for count in range(1, MOST_GAPS + 1):
        last = gaps[-max(2 * count, 3) - 1 :]
        if len(last) <= max(2 * count, 3):
            break
        shapes = np.column_stack([np.diff(last), steps[last[1:]]])
        pattern = slice(last[-count - 1] + 1, last[-1] + 1)
        if np.array_equal(shapes[count:], shapes[:-count]) and steps[pattern].min() > 0:
            # Like gaps may come several times a turn, which only the mean speed can tell.
            repeats = max(round(turn_s / intervals[pattern].sum()), 1) if turn_s else 1
            return _wheel(steps[pattern], repeats)
    if turn_s:
        recent = np.flatnonzero(np.cumsum(intervals[::-1]) > 2 * turn_s)
        if len(recent) and (steps[-recent[0] - 1 :] == 1).all():
            teeth = turn_s / intervals[-recent[0] - 1 :].mean()
            if teeth > 0.5 and abs(teeth - round(teeth)) < 0.1:
                return _wheel(np.ones(1, int), round(teeth))
    return None


def _wheel(steps: np.ndarray, repeats: int) -> Wheel | None:
    teeth = int(steps.sum()) * repeats
    if teeth > MOST_TEETH:
        return None
    present = np.cumsum(np.tile(np.roll(steps, -int(steps.argmax()) - 1), repeats)) % teeth
    return Wheel(teeth, tuple(sorted(set(range(teeth)) - set(present.tolist()))))
