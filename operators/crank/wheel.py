"""Recognise a wheel that the fleet file doesn't describe."""

from itertools import accumulate, pairwise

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
    intervals = edges[1:] - edges[:-1]
    intervals = intervals[intervals > 0]
    if len(intervals) < 2 * _AROUND:
        return None
    intervals = intervals[intervals > 0.1 * np.sort(intervals)[len(intervals) // 2]]  # doubled edges
    steps = np.rint(np.minimum(intervals / median_filter(intervals, _AROUND, mode="mirror"), 99)).astype(int)
    gaps = np.flatnonzero(steps != 1).tolist()
    turn_s = 60 / rpm if rpm else None
    for count in range(1, MOST_GAPS + 1):
        last = gaps[-max(2 * count, 3) - 1 :]
        if len(last) <= max(2 * count, 3):
            break
        shapes = [(gap - before, steps.item(gap)) for before, gap in pairwise(last)]
        pattern = slice(last[-count - 1] + 1, last[-1] + 1)
        if shapes[count:] == shapes[:-count] and min(own := steps[pattern].tolist()) > 0:
            # The same gaps may come several times a turn.
            if turn_s:
                return _wheel(own, max(round(turn_s / intervals[pattern].sum()), 1))
            repeats = _repeats(intervals, steps, sum(own), engine_type)
            return _wheel(own, repeats) if repeats else None
    if turn_s:
        recent = np.flatnonzero(np.cumsum(intervals[::-1]) > 2 * turn_s)
        if len(recent) and (steps[-recent[0] - 1 :] == 1).all():
            teeth = turn_s / intervals[-recent[0] - 1 :].mean()
            if teeth > 0.5 and abs(teeth - round(teeth)) < 0.1:
                return _wheel([1], round(teeth))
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


def _wheel(steps: list[int], repeats: int) -> Wheel | None:
    teeth, first = sum(steps) * repeats, steps.index(max(steps)) + 1
    if teeth > MOST_TEETH:
        return None
    present = set(accumulate((steps[first:] + steps[:first]) * repeats, initial=0))
    return Wheel(teeth, tuple(at for at in range(teeth) if at not in present))
