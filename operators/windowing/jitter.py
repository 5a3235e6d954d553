"""Tells stamps that jitter from frames that were lost.

A lost frame makes all later stamps late. After jitter, they come back to the sample clock.
"""

from itertools import pairwise
from statistics import median

from ...schemas.signals import SECOND, Frame
from .rate import FrameStamp
from .readings import REORDER_US
from .run import COUNTED_JITTER_US, JITTER_US, Run, duration_us

MAX_JITTER_US = 300_000
_MIN_JITTER_US = 1_500  # less stays within `JITTER_US`
_MIN_STEPS, _MANY_STEPS = 3, 12


def measure_jitter(stamps: list[FrameStamp], rate_hz: float) -> int | None:
    """The usual error of the step between two stamps: 0 if negligible, None if the frames are too few."""
    in_time = _spread(sorted(stamps, key=lambda stamp: stamp[0]), rate_hz)
    if in_time is None or in_time < _MIN_JITTER_US:
        return in_time and 0
    if in_time < stamps[0][2] * SECOND / rate_hz / 4:
        return in_time
    return max(in_time, _spread(stamps, rate_hz) or 0)  # sorting hides jitter that is as long as a frame


def start_of(first: Frame, frames: list[Frame], jitter_us: int) -> int:
    """The time of a run's first frame, by its own stamp and those of the next few frames."""
    if first.index is not None and not jitter_us:
        return first.t_us
    errors_us, expected_us = [0], first.t_us + duration_us(first)
    for frame in _in_order(frames, first.t_us, jitter_us)[:8]:
        if abs(frame.t_us - expected_us) > MAX_JITTER_US:
            break
        errors_us.append(frame.t_us - expected_us)
        expected_us += duration_us(frame)
    shift_us = min(round(median(errors_us)), 2 * jitter_us)  # later stamps may also follow a lost frame
    return first.t_us + (shift_us if jitter_us or shift_us < -JITTER_US else 0)


def continuation(run: Run, frames: list[Frame], jitter_us: int) -> list[Frame]:
    """The frames that continue the run, up to the most likely place of a gap."""
    expected_us, index = run.span.end_us, run.span.end_index
    frames = _in_order([frame for frame in frames if frame.rate_hz == run.stated_hz], expected_us, jitter_us)
    score = best = count = 0
    for number, frame in enumerate(frames, 1):
        late_us, frame_us = frame.t_us - expected_us, duration_us(frame)
        if frame.index != index or abs(late_us) > MAX_JITTER_US:
            break
        limit_us = max(min(frame_us / 2, max(JITTER_US, 4 * jitter_us)), 1.10 * jitter_us)
        limit_us = limit_us if index is None else max(limit_us, COUNTED_JITTER_US)
        error_us = max(late_us, -late_us - 2 * jitter_us)
        score += max(limit_us - error_us, -limit_us if jitter_us else -limit_us / 4)  # on time counts for it
        if score > best:
            best, count = score, number
        expected_us, index = expected_us + frame_us, run.index_after(frame)
    return frames[:count]


def _spread(stamps: list[FrameStamp], rate_hz: float) -> int | None:
    errors_us = [b[0] - a[0] - a[2] * SECOND / rate_hz for a, b in pairwise(stamps)]
    errors_us = [error_us for error_us in errors_us if abs(error_us) < MAX_JITTER_US]
    if len(errors_us) < _MIN_STEPS:
        return None
    usual_us = median(errors_us)
    deviations_us = [abs(error_us - usual_us) for error_us in errors_us]
    if len(errors_us) < _MANY_STEPS:  # the median of a few is often far too small
        frame_us = stamps[0][2] * SECOND / rate_hz
        return round(max(deviation_us for deviation_us in [0, *deviations_us] if deviation_us < frame_us / 4))
    return round(median(deviations_us))


def _in_order(frames: list[Frame], from_us: int, jitter_us: int) -> list[Frame]:
    """The frames soon after this time. Their order of arrival stands wherever jitter can explain it."""
    ordered: list[Frame] = []
    for frame in frames:
        ahead_us = frame.t_us - from_us
        if -MAX_JITTER_US < ahead_us < 2 * REORDER_US or 0 < ahead_us < 2 * (REORDER_US + duration_us(frame)):
            at, latest_us = len(ordered), frame.t_us
            if jitter_us:
                latest_us += max(10 * jitter_us - duration_us(frame), 0)
            while at and ordered[at - 1].t_us > latest_us:
                at -= 1
            ordered.insert(at, frame)
    return sorted(ordered, key=lambda frame: frame.index or 0)
