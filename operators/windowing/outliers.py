"""Finds speed readings that no engine could have had between their neighbours."""

from ...schemas.signals import SECOND

WIDTH = 2  # a stray edge spoils up to two readings
WITHIN_US = 10 * SECOND  # between the neighbours. In more time, an engine can do anything.
REASON = "an `rpm` reading was impossible beside those before and after it: only that value was dropped"
_RATIO, _MIN_RPM = 1.3, 100


def is_jump(a: float, b: float) -> bool:
    return abs(a - b) > _MIN_RPM and (a > _RATIO * b or b > _RATIO * a)


def find_outliers(times_us: list[int], speeds: list[float], near: int) -> slice | None:
    """One or two readings around position `near` that jump away from neighbours which agree."""
    for width in range(1, WIDTH + 1):
        for first in range(max(near - WIDTH, 0), min(near + 2, len(speeds) - width)):
            after = first + width
            if first and times_us[after] - times_us[first - 1] <= WITHIN_US:
                other = first - 1
            elif _starts_too_fast(times_us, speeds, first, after):
                other = after + 1
            else:
                continue
            low, high = sorted((speeds[other], speeds[after]))
            if not is_jump(low, high) and all(
                is_jump(speed, low) and is_jump(speed, high) for speed in speeds[first:after]
            ):
                return slice(first, after)
    return None


def is_in_doubt(times_us: list[int], speeds: list[float], after: int) -> bool:
    """Whether the speed jumps just before position `after`, and too few readings follow to believe it."""
    return any(
        is_jump(speeds[at - 1], speeds[at])
        and times_us[at] - times_us[at - 1] <= WITHIN_US / 2
        and at + WIDTH >= len(speeds)
        for at in range(max(after - WIDTH, 1), min(after + 1, len(speeds)))
    )


def _starts_too_fast(times_us: list[int], speeds: list[float], first: int, after: int) -> bool:
    """The first reading of a stream or a burst has neighbours on one side only."""
    return (
        after == first + 1 < len(speeds) - 1
        and times_us[after + 1] - times_us[first] <= WITHIN_US
        and speeds[first] > speeds[after] > _MIN_RPM
    )
