"""A run: samples with no gap, and the time and speed of each. Positions count from its first sample."""

from typing import Self

import msgspec
import numpy as np

from ...schemas.packing import State
from ...schemas.signals import SECOND, Frame, Samples
from .frame_speeds import FrameSpeeds
from .spans import Span

JITTER_US = 12_000  # without a counter, a stamp this close to the last frame's end continues a run at once
COUNTED_JITTER_US = 100_000  # with a counter
MAX_RATE_ERROR = 0.1
_DRIFT_US = 5_000  # stamps may leave the run's clock by this much before it follows them
_RATE_TOLERANCE = 0.001  # a measured rate this close to the stated one is the stated one
_REFIT_S = 2.5  # a rate measured this early holds from the start, as nothing has been cut yet
_SMOOTHED_FRAMES = 12  # where stamps jitter, a run's end follows the mean of about this many


def duration_us(frame: Frame) -> int:
    return round(len(frame.samples) * SECOND / frame.rate_hz)


class Waiting(State):
    """A frame that continues no run yet."""

    frame: Frame
    received_us: int  # the length of all of its channel's signal when it arrived
    arrival_us: int | None = None
    resent: bool = False  # it came among repeats of its own time, so it says nothing of the clock


class Mark(State):
    """From `position` on, the run's clock reads `t_us` and counts `rate_hz`."""

    position: int
    t_us: int
    rate_hz: float


class Run(State):
    stated_hz: float
    window_s: float | None
    span: Span
    marks: list[Mark]
    after_us: int  # where the run before it ended
    speeds: FrameSpeeds = msgspec.field(default_factory=FrameSpeeds)
    chunks: list[Samples] = []
    offset: int = 0  # position of the first sample still held
    length: int = 0
    cursor: float = 0  # where the next window starts
    frames: int = 0
    whole_seconds: bool = True  # the stamps are whole seconds apart
    steps_us: tuple[int, int] = (SECOND, -SECOND)  # least and most that a stamp was off the last frame's end
    counts_frames: bool = False  # `index` grows by one for each frame, and not for each sample
    received_us: int = 0  # that of the frame that arrived last
    placed_us: int = 0  # that of its channel when it last grew
    late: bool = False  # the channel has newer signal
    needs_samples: bool = False  # its next window is known, and ends after its last sample
    stopped_us: int | None = None  # the time of the last `Stopped`, while the engine stands still

    @classmethod
    def starting_at(cls, t_us: int, frame: Frame, after_us: int) -> Self:
        """An empty run, which `frame` continues."""
        span = Span(t_us, t_us, frame.index, frame.index)
        return cls(frame.rate_hz, frame.window_s, span, [Mark(0, t_us, frame.rate_hz)], after_us)

    def index_after(self, frame: Frame) -> int | None:
        return (
            None if frame.index is None else frame.index + (1 if self.counts_frames else len(frame.samples))
        )

    def samples_lost_before(self, frame: Frame) -> int | None:
        """By the counter, unless there is none or it has gone back."""
        end_index = self.span.end_index
        if frame.index is None or end_index is None or frame.index < end_index:
            return None
        return (frame.index - end_index) * (len(frame.samples) if self.counts_frames else 1)

    def is_continued_by(self, frame: Frame) -> bool:
        if frame.rate_hz != self.stated_hz or not (
            frame.index == self.span.end_index or self._is_second(frame)
        ):
            return False
        step_us = abs(frame.t_us - self.span.end_us)
        if frame.index is None:
            return step_us < JITTER_US and step_us < duration_us(frame) / 2
        counted_us = self.length * SECOND / self.stated_hz
        drift_us = abs(frame.t_us - self.span.start_us - counted_us) - MAX_RATE_ERROR * counted_us
        if (off_us := step_us if step_us > drift_us else drift_us) < COUNTED_JITTER_US:
            return True
        coarse = self.whole_seconds and self._is_whole(frame.t_us)
        return off_us < (SECOND if coarse else MAX_RATE_ERROR * duration_us(frame))

    def append(self, frame: Frame, jitter_us: int) -> int:
        """Add a frame, and return how many speeds it shows to be outliers."""
        span, count = self.span, len(frame.samples)
        t_us, start_us = frame.t_us, span.end_us
        if self.frames == 1 and self._is_second(frame):
            self.counts_frames = True
        if self.whole_seconds and not self._is_whole(t_us):
            self.whole_seconds = False
        if self.frames:
            self._follow(t_us, jitter_us)
            start_us = start_us + (t_us - start_us) // _SMOOTHED_FRAMES if jitter_us else t_us
        dropped = 0 if frame.rpm is None else self.speeds.add(self.counted_us(self.length), frame.rpm)
        self.chunks.append(frame.samples)
        self.length += count
        self.frames += 1
        span.end_us = start_us + duration_us(frame)
        span.end_index = self.index_after(frame)
        self.needs_samples = False
        return dropped

    def _is_whole(self, t_us: int) -> bool:
        """Whole seconds are shifted if they date the last sample, or count from a boot."""
        return t_us % SECOND in (0, self.span.start_us % SECOND)

    def _is_second(self, frame: Frame) -> bool:
        """Whether it is the second frame by a counter of frames."""
        first_index = self.span.first_index
        return self.frames == 1 < self.length and first_index is not None and frame.index == first_index + 1

    def _follow(self, t_us: int, jitter_us: int) -> None:
        """Keep the clock on the stamps' trend and off their jitter."""
        step_us, (least_us, most_us) = t_us - self.span.end_us, self.steps_us
        if not least_us <= step_us <= most_us:
            self.steps_us = least_us, most_us = min(least_us, step_us), max(most_us, step_us)
        mark = self.marks[-1]
        clock_us = mark.t_us + round((self.length - mark.position) * SECOND / mark.rate_hz)
        if (off_us := abs(t_us - clock_us)) <= _DRIFT_US:
            return
        if off_us <= (SECOND if self.whole_seconds else max(2 * (most_us - least_us), 6 * jitter_us)):
            return
        elapsed_s = (t_us - self.span.start_us) / SECOND
        if elapsed_s <= 0 or self.frames < (8 if elapsed_s < 1.5 else 2):  # too few steps to know the jitter
            return
        error = self.length / elapsed_s / self.stated_hz - 1
        rate_hz = self.stated_hz * (1 + error * (_RATE_TOLERANCE < abs(error) < MAX_RATE_ERROR))
        if self.cursor == 0 and elapsed_s < _REFIT_S:
            self.marks = [Mark(0, self.span.start_us, rate_hz)]
        else:  # going back by little at a time keeps windows in order
            self.marks.append(Mark(self.length, max(t_us, clock_us - _DRIFT_US), rate_hz))

    def clock(self) -> tuple[int, float]:
        """The time at the cursor, and the true sample rate there."""
        marks = self.marks
        while len(marks) > 1 and marks[1].position <= self.cursor:
            del marks[0]
        mark = marks[0]
        return mark.t_us + round((self.cursor - mark.position) * SECOND / mark.rate_hz), mark.rate_hz

    def counted_us(self, position: float) -> int:
        """The time from the first sample to this position, by the stated rate."""
        return round(position * SECOND / self.stated_hz)

    def shrink(self) -> None:
        """The last samples of a burst must not keep the whole burst in memory."""
        if self.chunks and self.chunks[0].base is not None:
            self.chunks[0] = self.chunks[0].copy()

    def take(self, start: float, end: float) -> Samples:
        """The samples between two positions. The cursor moves to `end`, and all before it is let go."""
        first, last, chunks = round(start) - self.offset, round(end) - self.offset, self.chunks
        if len(chunks[0]) < last:  # all at once, so that the next windows need no copy
            chunks[:] = [np.concatenate(chunks)]
        held = chunks[0]
        chunks[0], self.offset, self.cursor = held[last:], self.offset + last, end
        if self.speeds.values:
            self.speeds.forget(self.counted_us(end))
        return held[first if first > 0 else 0 : last]
