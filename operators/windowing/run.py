"""A run: samples with no gap, and the time and speed of each. Positions count from its first sample."""

from typing import Self

import msgspec
import numpy as np

from ...schemas.signals import SECOND, Frame, Samples
from .spans import Span

_JITTER_US = 12_000  # without a counter, stamps further than this from the last frame's end mean a gap
_COUNTED_JITTER_US = 100_000  # with one, only a longer pause does
_DRIFT_US = 5_000  # stamps may leave the run's clock by this much before it follows them
_RATE_TOLERANCE = 0.001  # a measured rate this close to the stated one is the stated one
_MAX_RATE_ERROR = 0.1
_REFIT_S = 2.5  # a rate measured this early holds from the start, as nothing has been cut yet
_RPM_HOLD_S = 60


class _Mark(msgspec.Struct, array_like=True, gc=False):
    """From `position` on, the run's clock reads `t_us` and counts `rate_hz`."""

    position: int
    t_us: int
    rate_hz: float


class Run(msgspec.Struct, gc=False):
    stated_hz: float
    window_s: float | None
    span: Span
    marks: list[_Mark]
    after_us: int  # where the run before it ended
    speeds: list[tuple[int, float]] = []  # position and rpm of the frames that carry one
    chunks: list[Samples] = []
    offset: int = 0  # position of the first sample still held
    length: int = 0
    cursor: float = 0  # where the next window starts
    frames: int = 0
    stopped_us: int | None = None  # the time of the last `Stopped`, while the engine stands still
    whole_seconds: bool = True  # the stamps have no finer resolution
    steps_us: tuple[int, int] = (SECOND, -SECOND)  # least and most that a stamp was off the last frame's end

    @classmethod
    def starting_with(cls, frame: Frame, after_us: int) -> Self:
        span = Span(frame.t_us, frame.t_us, frame.index, frame.index)
        run = cls(frame.rate_hz, frame.window_s, span, [_Mark(0, frame.t_us, frame.rate_hz)], after_us)
        run.append(frame)
        return run

    def is_continued_by(self, frame: Frame) -> bool:
        if frame.rate_hz != self.stated_hz or frame.index != self.span.end_index:
            return False
        step_us, frame_us = abs(frame.t_us - self.span.end_us), len(frame.samples) * SECOND / frame.rate_hz
        if frame.index is None:
            return step_us < min(_JITTER_US, frame_us / 2)
        coarse = self.whole_seconds and frame.t_us % SECOND == 0
        slack_us = SECOND if coarse else max(_COUNTED_JITTER_US, _MAX_RATE_ERROR * frame_us)
        counted_us = self.length * SECOND / self.stated_hz
        drift_us = abs(frame.t_us - self.span.start_us - counted_us)
        return step_us < slack_us and drift_us < slack_us + _MAX_RATE_ERROR * counted_us

    def append(self, frame: Frame) -> None:
        self.whole_seconds = self.whole_seconds and frame.t_us % SECOND == 0
        if self.frames:
            self._follow(frame.t_us)
        if frame.rpm is not None:
            self.speeds.append((self.length, frame.rpm))
        count = len(frame.samples)
        self.chunks.append(frame.samples)
        self.length += count
        self.frames += 1
        self.span.end_us = frame.t_us + round(count * SECOND / self.stated_hz)
        self.span.end_index = None if frame.index is None else frame.index + count

    def _follow(self, t_us: int) -> None:
        """Keep the clock on the stamps' trend and off their jitter."""
        step_us, (least_us, most_us) = t_us - self.span.end_us, self.steps_us
        if not least_us <= step_us <= most_us:
            self.steps_us = least_us, most_us = min(least_us, step_us), max(most_us, step_us)
        mark = self.marks[-1]
        clock_us = mark.t_us + round((self.length - mark.position) * SECOND / mark.rate_hz)
        slack_us = SECOND if self.whole_seconds else max(_DRIFT_US, 2 * (most_us - least_us))
        if abs(t_us - clock_us) <= slack_us:
            return
        elapsed_s = (t_us - self.span.start_us) / SECOND
        if elapsed_s <= 0 or self.frames < (8 if elapsed_s < 1.5 else 2):  # too few steps to know the jitter
            return
        error = self.length / elapsed_s / self.stated_hz - 1
        rate_hz = self.stated_hz * (1 + error * (_RATE_TOLERANCE < abs(error) < _MAX_RATE_ERROR))
        if self.cursor == 0 and elapsed_s < _REFIT_S:
            self.marks = [_Mark(0, self.span.start_us, rate_hz)]
        else:  # going back by little at a time keeps windows in order
            self.marks.append(_Mark(self.length, max(t_us, clock_us - _DRIFT_US), rate_hz))

    @property
    def uncut_s(self) -> float:
        return (self.length - self.cursor) / self.stated_hz

    def clock(self) -> tuple[int, float]:
        """The time at the cursor, and the true sample rate there."""
        marks = self.marks
        while len(marks) > 1 and marks[1].position <= self.cursor:
            del marks[0]
        mark = marks[0]
        return mark.t_us + round((self.cursor - mark.position) * SECOND / mark.rate_hz), mark.rate_hz

    def rpm_at(self, position: float) -> float | None:
        """The speed that the frames themselves gave, at the cursor or after it."""
        speeds = self.speeds
        while len(speeds) > 1 and speeds[1][0] <= self.cursor:
            del speeds[0]
        found = None
        for since, rpm in speeds:
            if since > position:
                break
            found = rpm if position - since < _RPM_HOLD_S * self.stated_hz else None
        return found

    def take(self, start: float, end: float) -> Samples:
        """The samples between two positions. The cursor moves to `end`, and all before it is let go."""
        first, last = max(round(start) - self.offset, 0), round(end) - self.offset
        chunks, count, held = self.chunks, 0, 0
        while held < last:
            held += len(chunks[count])
            count += 1
        if count > 1:
            chunks[:count] = [np.concatenate(chunks[:count])]
        head = chunks[0]
        chunks[0] = head[last:]
        self.offset, self.cursor = self.offset + last, end
        return head[first:last]
