"""The rate, start and gaps that a column of times shows."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import partial
from itertools import product

import numpy as np

from ...common.errors import InputError
from ...common.progress import OnProgress
from ...schemas.limits import MAX_RATE_HZ
from ...schemas.signals import SECOND
from ...schemas.units import SECONDS, unix_unit
from .channels import time_unit
from .series import BLOCK, DAY_S, Series, regroup

_STRIDE = 61  # a prime, so that the times kept don't fall in step with their rounding
UNIX_FROM_S = 1e8  # 1973
CLOCK_JITTER_S = 0.005  # in times that were read off a computer's clock
_GAP_STEPS = 2.5  # rounding alone can make one step twice as long as another
_SHORTEST_RUN_S = 0.05  # between gaps. Shorter runs are packets, stamped as they arrived.
_COARSEST = 0.002  # the largest relative error of a rate
_SLOWEST_HZ = 90  # times with no unit that would mean a slower rate are more likely milliseconds
# Where timers start again: each day or hour, or when a counter of the column's unit, ms or µs is full.
_WRAPS = np.array([DAY_S, 3600, 2**16, 2**24, 2**31, 2**32, 2**32 / 1e3, 2**32 / 1e6])

Resumptions = tuple[tuple[int, float], ...]  # after each gap, the row and its seconds since the first


@dataclass(frozen=True)
class Timing:
    rate_hz: float | None
    unclear: str = ""  # why there is no rate
    first_s: float = 0.0
    resumptions: Resumptions = ()
    note: str | None = None

    def start_us(self, origin_us: int | None) -> int | None:
        """When the first sample was taken, if the times count from 1970 or from a known origin."""
        origin_us = 0 if self.first_s > UNIX_FROM_S else origin_us
        return None if origin_us is None else origin_us + round(self.first_s * SECOND)


def seconds_in(time: Series, first: float) -> float:
    """The seconds in one unit of a time column."""
    return SECONDS[time_unit(time) or unix_unit(first)]


def unwrapped(time: Series) -> Iterator[np.ndarray]:
    """The times, counted on where the timer started again."""
    last, added = None, 0.0
    for block in regroup(time.blocks(), BLOCK):
        block = np.where(np.isinf(block), np.nan, block.astype(np.float64))
        steps, last = np.diff(block, prepend=block[0] if last is None else last), block[-1]
        block += added
        if len(falls := np.flatnonzero(steps < 0)):
            misfits = steps[falls, None] + _WRAPS
            fits = (misfits > 0) & (misfits < 1e-3 * _WRAPS + 4 * np.median(steps))
            wraps = np.zeros(len(block))
            wraps[falls] = _WRAPS[fits.argmax(axis=1)] * fits.any(axis=1)
            block, added = block + wraps.cumsum(), added + wraps.sum()
        yield block


def measure(time: Series, progress: OnProgress) -> Timing:
    steps = np.diff(next(unwrapped(time)))
    if np.sum(steps < 0) > len(steps) / 50 + 1:
        hint = "if several sensors share the table, name the column that tells them apart 'device'"
        return Timing(None, f"the times in {time.name!r} often go back ({hint})")
    rows, times, gaps, finest = _sample_rows(time, progress)
    unit_s, unit_assumed = seconds_in(time, times[0]), not _has_unit(time, times[0])
    first_s, times, finest = times[0] * unit_s, (times - times[0]) * unit_s, finest * unit_s
    starts = np.searchsorted(rows, [0, *gaps])
    ends = np.append(starts[1:], len(rows)) - 1
    spans = times[ends] - times[starts]
    if not times[-1] > 0:
        return Timing(None, f"the times in {time.name!r} don't advance", first_s)
    step = spans.sum() / max((rows[ends] - rows[starts]).sum(), 1)
    if unit_assumed and 0 < step < 1 / MAX_RATE_HZ:
        days = f"if it counts days, as Excel's dates do, it means about {1 / step / DAY_S:,.0f} Hz"
        return Timing(None, f"{time.name!r} names no unit, and its steps are too small for seconds ({days})")
    coarse = f"the times in {time.name!r} are too coarse to tell it"
    mean_hz = rows[-1] / times[-1]
    uneven = Timing(
        None, f"the times in {time.name!r} ({mean_hz:,.1f} a second) are not evenly spaced", first_s
    )
    if gaps and np.median(spans) < _SHORTEST_RUN_S:
        return uneven
    resumptions = tuple(zip(gaps, times[starts[1:]].tolist(), strict=True))
    off = times - rows * step
    scatter = np.max(np.maximum.reduceat(off, starts) - np.minimum.reduceat(off, starts))
    error = max(scatter / spans.max(), 1e-12)
    # Rounded times stray from a straight line by one unit of their last digit.
    if scatter > max(2 * step, 1.5 * finest, CLOCK_JITTER_S * (first_s > UNIX_FROM_S)):
        unclear = coarse if scatter < 2 * finest else uneven.unclear
    elif error > _COARSEST:
        unclear = coarse
    elif step > 1 / _SLOWEST_HZ and unit_assumed:
        return Timing(
            None, f"{time.name!r} names no unit, such as [ms], and as seconds means {1 / step:g} Hz"
        )
    else:
        note = f"{time.name!r} states no unit, so seconds are assumed" if unit_assumed else None
        return Timing(_roundest(float(1 / step), float(error)), "", first_s, resumptions, note)
    return Timing(None, unclear, first_s, resumptions)


def gaps_at_rate(time: Series, rate_hz: float, progress: OnProgress) -> Resumptions | None:
    """The gaps in times that state no unit, if one of the usual units fits a known rate."""
    first = next(unwrapped(time))
    steps = np.diff(first)
    if _has_unit(time, first[0]) or not np.any(steps > 0):
        return None
    # The mean of all steps comes first, as it also fits packets that were stamped as they arrived.
    between_gaps = steps[steps <= _GAP_STEPS * np.median(steps[steps > 0])]
    for step, unit_s in product((steps.mean(), between_gaps.mean()), (*SECONDS.values(), DAY_S)):
        if 0.8 < step * unit_s * rate_hz < 1.25:
            return measure(
                replace(time, unit="s", blocks=partial(_scaled, time, unit_s)), progress
            ).resumptions
    return None


def _scaled(time: Series, factor: float) -> Iterator[np.ndarray]:
    return (block * factor for block in unwrapped(time))


def _has_unit(time: Series, first: float) -> bool:
    """A Unix time shows its unit by its size."""
    return bool(time_unit(time)) or first * seconds_in(time, first) >= UNIX_FROM_S


def _sample_rows(time: Series, progress: OnProgress) -> tuple[np.ndarray, np.ndarray, list[int], float]:
    """Some rows with their times, the rows that follow a gap, and the usual step that is not zero."""
    rows, times, gaps = [], [], []
    count, last, usual, longest = 0, None, 0.0, np.inf
    for block in unwrapped(time):
        steps = np.diff(block, prepend=block[0] if last is None else last)
        if not (steps >= 0).all():
            row = count + int(np.argmin(steps >= 0)) + 1
            raise InputError(
                f"{time.name!r} is missing or goes back at sample {row}: correct or split the file there"
            )
        if not usual and steps.any():
            usual, unit_s = float(np.median(steps[steps > 0])), seconds_in(time, block[0])
            longest = max(_GAP_STEPS * usual, CLOCK_JITTER_S / unit_s * (block[0] * unit_s > UNIX_FROM_S))
        after = np.flatnonzero(steps > longest)
        is_kept = np.zeros(len(block), bool)
        is_kept[:: _STRIDE if count else 1] = is_kept[after] = is_kept[after - 1] = is_kept[-1] = True
        kept = np.flatnonzero(is_kept)
        rows.append(count + kept)
        times.append(block[kept])
        gaps += (count + after).tolist()
        count, last = count + len(block), block[-1]
        progress("Checking the times", count / time.length)
    return np.concatenate(rows), np.concatenate(times), gaps, usual


def _roundest(value: float, error: float) -> float:
    """25,600 rather than 25,600.003, where the times can't tell them apart."""
    rounded = (float(f"{value:.{digits}g}") for digits in range(1, 18))
    return next(near for near in rounded if abs(near - value) <= error * value)
