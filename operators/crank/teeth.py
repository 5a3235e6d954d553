"""From the edges that a sensor saw to one time for each tooth of the wheel.

`steps[k]` is the number of wheel positions from tooth k to the next one.
"""

import numpy as np
from numba import njit

EARLY, LATE = 0.62, 1.55  # an interval over its expected length; a gap differs by a factor of 2 or more
HARMLESS = 0.01  # of the tooth pitch: so close a second edge leaves no doubt about the tooth's time


@njit(cache=True, error_model="numpy")
def follow(
    edges: np.ndarray, known: int, first: int, steps: np.ndarray, times: np.ndarray, mended: np.ndarray
) -> tuple[int, int, int]:
    """Count on from the `known` edges (two or more), of which the first is tooth number `first`.

    A spurious edge is dropped and a single lost one is filled in, and either is noted in `mended`.
    Returns how many `times` and `mended` were written, and how many edges were read while it held.
    """
    teeth, count, mends = len(steps), known, 0
    for read in range(known):
        times[read] = edges[read]
    for read in range(known, len(edges)):
        if count + 2 > len(times):
            return count, mends, read
        span, positions = min(count - 1, 3), 0.0
        for back in range(span):
            positions += steps[(first + count - 2 - back) % teeth]
        pitch = (times[count - 1] - times[count - 1 - span]) / positions
        step, after = steps[(first + count - 1) % teeth], steps[(first + count) % teeth]
        moved = (edges[read] - times[count - 1]) / pitch
        if 0 <= moved < HARMLESS:
            continue
        if not EARLY < moved / step < LATE:
            spurious = 0 < moved <= EARLY
            if not (spurious or 0.8 < moved / (step + after) < 1.2):
                return count, mends, read
            mended[mends] = edges[read]
            mends += 1
            if spurious:
                continue
            times[count] = times[count - 1] + pitch * moved * step / (step + after)
            count += 1
        times[count] = edges[read]
        count += 1
    return count, mends, len(edges)


@njit(cache=True)
def search(edges: np.ndarray, steps: np.ndarray, times: np.ndarray, mended: np.ndarray) -> tuple[int, int]:
    """Find an edge from which the count holds until `times` is nearly full, and the number of its tooth.

    The number is -1 if there is none yet: the edges before the one returned are then of no use.
    """
    zero = len(steps) * 0  # as literals, these would compile `follow` once more
    two = zero + 2
    for start in range(len(edges) - 1):
        count, mends, read = follow(edges[start:], two, zero, steps, times, mended)
        if count + 2 > len(times) and mends <= 2:
            # Tooth 0 is found. The turn before it is worth having too, if it fits.
            back = min(start, len(steps) - 1)
            number = (len(steps) - back) % len(steps)
            count, mends, read = follow(edges[start - back :], two, number, steps, times, mended)
            return (start - back, number) if count + 2 > len(times) and mends == 0 else (start, 0)
        if start + read == len(edges):
            return max(start - len(steps), 0), -1
    return 0, -1
