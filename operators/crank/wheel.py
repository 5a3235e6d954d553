"""Recognise a wheel that the fleet file doesn't describe."""

import numpy as np
from scipy.ndimage import median_filter

from ...schemas.config.engine import EngineType, Wheel

MOST_TEETH = 360
MOST_GAPS = 4
COMMON_TEETH = (24, 36, 60)
_PATTERNS = 12  # over which the firing ripple is measured: a whole number of turns, and of cycles
_AROUND = 7  # intervals that give the local tooth pitch


def find_wheel(edges: np.ndarray, rpm: float | None, engine_type: EngineType) -> Wheel | None:
    """The wheel whose gaps repeat in the last turns of `edges`, or the plain one that `rpm` implies.

    Position 0 is the tooth after the widest gap.
    """
    intervals = np.diff(edges)
    intervals = intervals[intervals > 0]
    if len(intervals) < 2 * _AROUND:
        return None
    intervals = intervals[intervals > 0.1 * np.median(intervals)]  # doubled edges
    steps = np.rint(np.minimum(intervals / median_filter(intervals, _AROUND, mode="mirror"), 99)).astype(int)
    gaps = np.flatnonzero(steps != 1)
    turn_s = 60 / rpm if rpm else None
    for count in range(1, MOST_GAPS + 1):
        last = gaps[-max(2 * count, 3) - 1 :]
        if len(last) <= max(2 * count, 3):
            break
        shapes = np.column_stack([np.diff(last), steps[last[1:]]])
        pattern = slice(last[-count - 1] + 1, last[-1] + 1)
        if np.array_equal(shapes[count:], shapes[:-count]) and steps[pattern].min() > 0:
            # The same gaps may come several times a turn.
            if turn_s:
                return _wheel(steps[pattern], max(round(turn_s / intervals[pattern].sum()), 1))
            repeats = _repeats(intervals, steps, int(steps[pattern].sum()), engine_type)
            return _wheel(steps[pattern], repeats) if repeats else None
    if turn_s:
        recent = np.flatnonzero(np.cumsum(intervals[::-1]) > 2 * turn_s)
        if len(recent) and (steps[-recent[0] - 1 :] == 1).all():
            teeth = turn_s / intervals[-recent[0] - 1 :].mean()
            if teeth > 0.5 and abs(teeth - round(teeth)) < 0.1:
                return _wheel(np.ones(1, int), round(teeth))
    return None


def _repeats(intervals: np.ndarray, steps: np.ndarray, positions: int, engine_type: EngineType) -> int | None:
    """How often a pattern of so many positions comes in a turn, or None where the teeth don't tell.

    A short pattern may be a wheel, or a half or third of a common one. The firing ripple tells which.
    """
    if positions >= 24 and 2 * positions not in COMMON_TEETH:
        return 1
    ends, size = np.cumsum(steps), _PATTERNS * positions
    if not engine_type.cylinder_count or positions < 8 or ends[-1] < size:
        return None
    plain = steps == 1
    pace = np.interp(ends[-1] - np.arange(size), ends[plain], intervals[plain])
    ripple = np.abs(np.fft.rfft(np.log(pace)))[_PATTERNS // 4 :]
    strongest = int(ripple.argmax())
    if ripple[strongest] < 1.5 * np.delete(ripple, strongest).max():
        return None
    repeats = engine_type.cylinder_count / engine_type.turns * _PATTERNS / (strongest + _PATTERNS // 4)
    fits = repeats == 1 or (repeats in (2, 3) and repeats * positions in COMMON_TEETH)
    return round(repeats) if fits else None


def _wheel(steps: np.ndarray, repeats: int) -> Wheel | None:
    teeth = int(steps.sum()) * repeats
    if teeth > MOST_TEETH:
        return None
    present = np.cumsum(np.tile(np.roll(steps, -int(steps.argmax()) - 1), repeats)) % teeth
    return Wheel(teeth, tuple(sorted(set(range(teeth)) - set(present.tolist()))))
