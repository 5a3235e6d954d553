"""From the edges that a sensor saw to one time for each tooth of the wheel.

`steps[k]`, or `wheel[k]`, is the number of wheel positions from tooth k to the next one.
"""

import numpy as np
from numba import njit

EARLY, LATE = 0.62, 1.55  # an interval over its expected length; a gap differs by a factor of 2 or more
HARMLESS = 0.01  # of the tooth pitch: so close a second edge leaves no doubt about the tooth's time
STEADY = 0.08  # scatter of the pitch before a gap, below which positions can be counted across it
HISTORY = 10  # teeth that `follow` looks back on


@njit(cache=True, error_model="numpy", inline="always")
def _pitch(times: np.ndarray, last: int, steps: np.ndarray) -> float:
    """The time for one wheel position, over the three teeth up to `times[last]`. `steps` go with `times`."""
    span, positions = min(last, 3), 0.0
    for back in range(span):
        positions += steps[last - 1 - back]
    return (times[last] - times[last - span]) / positions


@njit(cache=True, error_model="numpy", inline="always")
def _past_gap(times: np.ndarray, count: int, steps: np.ndarray, edge: float) -> int:
    """Where the second edge after a gap lies, in positions after the gap's end. It should be 1.

    The tooth that ends a gap may come early, late or not at all, so the count rests on the teeth around it.
    Gives -1 if the edge is not such a one, or if speed changes too quickly to tell.
    """
    gap = steps[count - 2]
    if count < HISTORY or gap < 2 or steps[count - 1] != 1:
        return -1
    pitch = _pitch(times, count - 3, steps)
    for at in range(count - HISTORY, count - 3):
        if not abs((times[at + 1] - times[at]) / steps[at] / pitch - 1) < STEADY:
            return -1
    place = (edge - times[count - 3]) / pitch - gap - steps[count - 3]
    return round(place) if -0.35 < place < 2.35 and abs(place - round(place)) < 0.35 else -1


@njit(cache=True, error_model="numpy")
def follow(
    known: np.ndarray, first: int, edges: np.ndarray, after_s: float, wheel: np.ndarray,
    times: np.ndarray, repaired: np.ndarray,
) -> tuple[int, int, int]:  # fmt: skip
    """Count on from the `known` teeth (two or more), of which the first is tooth number `first`.

    `edges` count from `after_s`. A spurious one is dropped and a single lost one is filled in, and either is
    noted in `repaired`. Returns how many `times` and `repaired` were written, and how many edges were read
    while the count held.
    """
    steps, count, repairs = np.empty(len(times)), len(known), 0
    oldest = max(count - HISTORY, 0)
    tooth = (first + oldest) % len(wheel)
    for at in range(oldest, len(steps)):
        steps[at], tooth = wheel[tooth], tooth + 1 if tooth + 1 < len(wheel) else 0
    for at in range(count):
        times[at] = known[at]
    for read in range(len(edges)):
        if count + 2 > len(times):
            return count, repairs, read
        edge, pitch = edges[read] + after_s, _pitch(times, count - 1, steps)
        step, after = steps[count - 1], steps[count]
        moved = (edge - times[count - 1]) / pitch
        if 0 <= moved < HARMLESS:
            continue
        place = _past_gap(times, count, steps, edge) if moved > 0 else -1
        if place == 0:  # the last edge lay within the gap
            count -= 1
        elif place == 2 and moved < LATE:  # the tooth that ends the gap was lost
            times[count] = times[count - 1]
            times[count - 1] -= edge - times[count]
            count += 1
        elif place != 1 and not EARLY < moved / step < LATE:
            spurious = 0 < moved <= EARLY
            if not (spurious or 0.8 < moved / (step + after) < 1.2):
                return count, repairs, read
            repaired[repairs] = edge
            repairs += 1
            if spurious:
                continue
            times[count] = times[count - 1] + pitch * moved * step / (step + after)
            count += 1
        times[count] = edge
        count += 1
    return count, repairs, len(edges)


@njit(cache=True)
def search(
    edges: np.ndarray, steps: np.ndarray, times: np.ndarray, repaired: np.ndarray
) -> tuple[int, int, int]:
    """Find an edge from which the count holds until `times` is nearly full.

    Gives that edge, the number of its tooth, and how many edges `follow` must take as known from there.
    The number is -1 if there is none yet: the edges before the one returned are then of no use.
    """
    zero = len(steps) * 0  # as a literal, this would compile `follow` once more
    for start in range(len(edges) - 2):
        known = 2
        # Tooth 0 often ends a gap and comes early or late, which gives a poor first pitch.
        if steps[-1] > 1 and len(steps) > 20:
            ratio = (edges[start + 1] - edges[start]) / (edges[start + 2] - edges[start + 1] + 1e-12)
            known += 0.3 < ratio < 0.75 or 1.3 < ratio < 2.2
        end = start + known
        count, repairs, read = follow(edges[start:end], zero, edges[end:], 0.0, steps, times, repaired)
        # With repairs, a count that is one tooth out may hold too. So a turn is first tried without any.
        if count + 2 > len(times) and repairs <= (2 if known == 2 and start >= len(steps) else 0):
            # Tooth 0 is found. The turn before it is worth having too, if it fits.
            early = start - min(start, len(steps) - 1)
            number, end = (early - start) % len(steps), early + 2
            count, repairs, read = follow(edges[early:end], number, edges[end:], 0.0, steps, times, repaired)
            return (early, number, 2) if count + 2 > len(times) and repairs == 0 else (start, 0, known)
        if end + read == len(edges):
            return max(start - len(steps), 0), -1, 0
    return 0, -1, 0
