"""A chain: frames with stamps of whole seconds that followed each other, and the clock that dates them.

A stamp says that its frame starts within one second. It says most at a tick, which is the first frame
with a new stamp. A loss makes all later ticks late. After jitter they come back, and a sample clock
that is off moves them a little at a time.
"""

from statistics import median

from ...schemas.packing import State
from ...schemas.signals import SECOND, Frame
from .jitter import MAX_JITTER_US
from .run import JITTER_US, MAX_RATE_ERROR, duration_us

MAX_OFF_US = 2 * SECOND  # how far from its stamp a frame may start
MIN_GAP_US = 100_000
_KEPT_TICKS = 16  # they show how far the stamps jitter
_MEDIAN_TICKS = 5
_LATE_TICKS = 3  # so many in a row tell a loss from jitter of the same size

_Tick = tuple[int, int]  # the length of the signal before it, and how much later than that its stamp is


class Chain(State):
    start_us: int
    stamp_us: int  # the latest one
    end_us: int
    ahead_us: int = 0  # the most that a frame started after its stamp, less the drift that is possible since
    shift_us: int = 0  # how far the clock has moved to follow the stamps
    first_ticks: list[_Tick] = []
    ticks: list[_Tick] = []  # the last few
    drift: float = (
        0  # how much later the stamps get in each second of signal, from the first ticks to the last
    )
    is_drifting: bool = False  # the stamps have left the sample clock by more than jitter and rounding

    def may_go_on_at(self, stamp_us: int) -> bool:
        """Whether the stamp is near enough. Just after a tick, jitter may take it back by a second."""
        if stamp_us < self.stamp_us:
            since_tick_us = self._length_us() - (self.ticks[-1][0] if self.ticks else 0)
            return stamp_us == self.stamp_us - SECOND and since_tick_us < SECOND
        return stamp_us == self.stamp_us or (
            stamp_us - self.end_us <= MAX_OFF_US and stamp_us < self._latest_us() + SECOND
        )

    def is_late(self, stamp_us: int) -> bool:
        """Whether this stamp for the next frame is a tick that follows a loss, or is itself late."""
        return stamp_us > self.stamp_us and stamp_us > self._latest_us()

    def is_broken_before(self, frames: list[Frame]) -> bool:
        """Whether the stamps of these next frames stay late, so that signal is missing before them."""
        latest_us, stamp_us, ticks = self._latest_us(), self.stamp_us, 0
        may_be_jitter = frames[0].t_us - latest_us <= MAX_JITTER_US
        for frame in frames:
            is_tick = frame.t_us > stamp_us
            if frame.t_us + (0 if is_tick and may_be_jitter else SECOND) <= latest_us:
                return False
            latest_us += duration_us(frame) * (1 + max(self.drift, 0))
            stamp_us, ticks = max(stamp_us, frame.t_us), ticks + is_tick
        return ticks >= _LATE_TICKS or not may_be_jitter

    def append(self, frame: Frame) -> int:
        """Add a frame, and return the time at which it starts."""
        stamp_us, frame_us = frame.t_us, duration_us(frame)
        if stamp_us > self.stamp_us:
            self._tick(stamp_us, frame_us)
        most_us = min(round(MAX_RATE_ERROR * frame_us), JITTER_US - 1)  # a larger step would break the run
        behind_us = round(self.drift * self._length_us()) - self.shift_us if self.is_drifting else 0
        step_us = max(-most_us, min(behind_us, most_us))
        t_us = self.end_us + step_us
        self.ahead_us = max(self.ahead_us + step_us, t_us - stamp_us) - most_us
        self.shift_us, self.end_us = self.shift_us + step_us, t_us + frame_us
        return t_us

    def _length_us(self) -> int:
        return self.end_us - self.shift_us - self.start_us

    def _latest_us(self) -> int:
        """The latest stamp for the next frame that rounding, drift and the jitter so far explain."""
        rounded_us = self.end_us - self.ahead_us + SECOND
        length_us, drift = self._length_us(), max(self.drift, 0)
        most_us = max((late_us + drift * (length_us - at_us) for at_us, late_us in self.ticks), default=0)
        jittered_us = self.start_us + length_us + round(most_us)
        return max(rounded_us, jittered_us + MIN_GAP_US)

    def _tick(self, stamp_us: int, frame_us: int) -> None:
        tick = self._length_us(), stamp_us - self.end_us + self.shift_us
        self.stamp_us, self.ticks = stamp_us, [*self.ticks, tick][-_KEPT_TICKS:]
        if len(self.first_ticks) < _MEDIAN_TICKS:
            self.first_ticks.append(tick)
        from_us, first_us = _middle(self.first_ticks)
        to_us, last_us = _middle(self.ticks[-_MEDIAN_TICKS:])
        self.drift = (last_us - first_us) / (to_us - from_us) if to_us > from_us else 0
        self.is_drifting |= abs(last_us - first_us) > min(frame_us, SECOND) + MAX_JITTER_US
        self.is_drifting |= max(self.ahead_us, last_us) > SECOND + MAX_JITTER_US


def _middle(ticks: list[_Tick]) -> tuple[float, float]:
    return median(length_us for length_us, _ in ticks), median(late_us for _, late_us in ticks)
