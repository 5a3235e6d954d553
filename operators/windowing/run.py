"""A run: samples with no gap, and the time and speed of each. Positions count from its first sample."""

from bisect import bisect_right
from typing import Self

import numpy as np

from ...schemas.packing import State
from ...schemas.signals import SECOND, Frame, Samples
from .outliers import WIDTH, find_outliers, is_in_doubt, is_jump
from .spans import Span

JITTER_US = 12_000  # without a counter, a stamp this close to the last frame's end continues a run at once
COUNTED_JITTER_US = 100_000  # with a counter
MAX_RATE_ERROR = 0.1
_DRIFT_US = 5_000  # stamps may leave the run's clock by this much before it follows them
_RATE_TOLERANCE = 0.001  # a measured rate this close to the stated one is the stated one
_REFIT_S = 2.5  # a rate measured this early holds from the start, as nothing has been cut yet
_SMOOTHED_FRAMES = 12  # where stamps jitter, a run's end follows the mean of about this many
_RPM_HOLD_US = 60 * SECOND


def duration_us(frame: Frame) -> int:
    return round(len(frame.samples) * SECOND / frame.rate_hz)


class Waiting(State, gc=False):
    """A frame that continues no run yet."""

    frame: Frame
    received_us: int  # the length of all of its channel's signal when it arrived
    arrival_us: int | None = None


class Mark(State, gc=False):
    """From `position` on, the run's clock reads `t_us` and counts `rate_hz`."""

    position: int
    t_us: int
    rate_hz: float


class Run(State, gc=False):
    stated_hz: float
    window_s: float | None
    span: Span
    marks: list[Mark]
    after_us: int  # where the run before it ended
    speed_times_us: list[int] = []  # of the frames that carry a speed, counted in samples from the first
    speeds: list[float] = []
    chunks: list[Samples] = []
    offset: int = 0  # position of the first sample still held
    length: int = 0
    cursor: float = 0  # where the next window starts
    frames: int = 0
    whole_seconds: bool = True  # the stamps have no finer resolution
    steps_us: tuple[int, int] = (SECOND, -SECOND)  # least and most that a stamp was off the last frame's end
    counts_frames: bool = False  # `index` grows by one for each frame, and not for each sample
    received_us: int = 0  # that of the frame that arrived last
    late: bool = False  # the channel has newer signal
    needs_samples: bool = False  # its next window is known, and ends after its last sample
    overdue: bool = False  # windows don't wait for the next frame to confirm a jump in speed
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
        step_us, frame_us = abs(frame.t_us - self.span.end_us), duration_us(frame)
        if frame.index is None:
            return step_us < min(JITTER_US, frame_us / 2)
        coarse = self.whole_seconds and frame.t_us % SECOND == 0
        slack_us = SECOND if coarse else max(COUNTED_JITTER_US, MAX_RATE_ERROR * frame_us)
        counted_us = self.length * SECOND / self.stated_hz
        drift_us = abs(frame.t_us - self.span.start_us - counted_us)
        return step_us < slack_us and drift_us < slack_us + MAX_RATE_ERROR * counted_us

    def append(self, frame: Frame, jitter_us: int) -> int:
        """Add a frame, and return how many speeds it shows to be outliers."""
        span, count = self.span, len(frame.samples)
        self.counts_frames = self.counts_frames or self._is_second(frame)
        self.whole_seconds = self.whole_seconds and frame.t_us % SECOND == 0
        if self.frames:
            self._follow(frame.t_us, jitter_us)
            span.end_us += (frame.t_us - span.end_us) // (_SMOOTHED_FRAMES if jitter_us else 1)
        dropped = 0 if frame.rpm is None else self._add_speed(frame.rpm)
        self.chunks.append(frame.samples)
        self.length += count
        self.frames += 1
        span.end_us += duration_us(frame)
        span.end_index = self.index_after(frame)
        self.needs_samples = self.overdue = False
        return dropped

    def _is_second(self, frame: Frame) -> bool:
        """Whether it is the second frame by a counter of frames."""
        first_index = self.span.first_index
        return self.frames == 1 < self.length and first_index is not None and frame.index == first_index + 1

    def _add_speed(self, rpm: float) -> int:
        times_us, speeds = self.speed_times_us, self.speeds
        times_us.append(round(self.length * SECOND / self.stated_hz))
        speeds.append(rpm)
        if not is_jump(min(last := speeds[-WIDTH - 1 :]), max(last)):
            return 0
        found = find_outliers(times_us, speeds, len(speeds) - 1) or slice(0)
        count = len(speeds[found])
        if found.start == 0:  # the frames at the start have no earlier speed to hold
            times_us[count] = times_us[0]
        del times_us[found], speeds[found]
        return count

    def _follow(self, t_us: int, jitter_us: int) -> None:
        """Keep the clock on the stamps' trend and off their jitter."""
        step_us, (least_us, most_us) = t_us - self.span.end_us, self.steps_us
        if not least_us <= step_us <= most_us:
            self.steps_us = least_us, most_us = min(least_us, step_us), max(most_us, step_us)
        mark = self.marks[-1]
        clock_us = mark.t_us + round((self.length - mark.position) * SECOND / mark.rate_hz)
        slack_us = SECOND if self.whole_seconds else max(_DRIFT_US, 2 * (most_us - least_us), 6 * jitter_us)
        if abs(t_us - clock_us) <= slack_us:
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

    @property
    def uncut_us(self) -> float:
        return (self.length - self.cursor) * SECOND / self.stated_hz

    def clock(self) -> tuple[int, float]:
        """The time at the cursor, and the true sample rate there."""
        marks = self.marks
        while len(marks) > 1 and marks[1].position <= self.cursor:
            del marks[0]
        mark = marks[0]
        return mark.t_us + round((self.cursor - mark.position) * SECOND / mark.rate_hz), mark.rate_hz

    def rpm_at(self, position: float) -> float | None:
        """The speed that the frames themselves gave, at the cursor or after it."""
        t_us = position * SECOND / self.stated_hz + 0.5
        at = bisect_right(self.speed_times_us, t_us)
        return self.speeds[at - 1] if at and t_us - self.speed_times_us[at - 1] < _RPM_HOLD_US else None

    def doubts_rpm_before(self, position: float) -> bool:
        """Whether the next frames may show a speed before this position to be an outlier."""
        speeds = self.speeds
        if self.overdue or len(speeds) < 2 or not is_jump(min(last := speeds[-WIDTH - 1 :]), max(last)):
            return False
        at = bisect_right(self.speed_times_us, position * SECOND / self.stated_hz + 0.5)
        return is_in_doubt(self.speed_times_us, speeds, at - 1)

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
        if (passed := bisect_right(self.speed_times_us, end * SECOND / self.stated_hz) - WIDTH - 1) > 0:
            del self.speed_times_us[:passed], self.speeds[:passed]
        return head[first:last]
