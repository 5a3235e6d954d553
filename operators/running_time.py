"""Counts each second that one channel shows its engine to run once, in whatever order windows come."""

from bisect import bisect_right
from operator import attrgetter

from ..schemas.packing import State
from ..schemas.signals import SECOND

LONGEST_PAUSE_US = 3600 * SECOND  # after a longer silence, nothing says that the engine kept running
_SHORTEST_PAUSE_US = SECOND  # a shorter one keeps its label when it is filled
_KEPT = 32
_start = attrgetter("start_us")

Shares = list[tuple[str | None, str | None, float]]


class Stretch(State):
    """Time that has been counted: windows, and the pauses between them."""

    start_us: int
    end_us: int
    stopped: bool = False  # the engine stood still after it
    stop_us: int = 0  # the latest time before it at which the engine may have stood still


class Pause(State):
    """Time with no signal that was counted in the minute of its end."""

    start_us: int
    end_us: int
    shares: Shares = []  # by label and model, once that minute is closed
    filled_us: int = (
        0  # what has proved to belong elsewhere, and is still to be taken back, or added if negative
    )


class RunningTime(State):
    stretches: list[Stretch] = []  # by time
    pauses: list[Pause] = []
    stop_us: int = 0  # the latest stop after the last stretch

    @property
    def end_us(self) -> int:
        return self.stretches[-1].end_us if self.stretches else 0

    def count(self, start_us: int, end_us: int, label: str | None, model: str | None) -> int:
        """Count a window, and return the running time that it adds beyond its own length."""
        stretches, middle_us = self.stretches, (start_us + end_us) // 2
        is_newest = stretches and stretches[-1].start_us <= middle_us
        at = len(stretches) if is_newest else bisect_right(stretches, middle_us, key=_start)
        last = stretches[at - 1] if at else None
        if last and middle_us < last.end_us:  # its time has been counted as a pause
            if (pause := self._pause_at(middle_us)) is None:
                return start_us - end_us
            pause.filled_us += end_us - start_us
            return 0
        if last is None or last.stopped or start_us - last.end_us > LONGEST_PAUSE_US:
            stop_us = stretches[at].stop_us if at < len(stretches) else self.stop_us
            last, pause_us = Stretch(start_us, end_us, stop_us=min(stop_us, start_us)), 0
            self._insert(at, last)
        else:
            pause_us = start_us - last.end_us
            if pause_us >= _SHORTEST_PAUSE_US:
                self._remember(Pause(last.end_us, start_us))
            last.end_us = end_us
        if last is not stretches[-1]:
            self._join_next(last, [(label, model, 1.0)])
        return pause_us if pause_us > 0 else 0

    def stop(self, t_us: int) -> None:
        at = bisect_right(self.stretches, t_us, key=_start)
        following = self.stretches[at] if at < len(self.stretches) else self
        if not at or t_us >= self.stretches[at - 1].end_us - _SHORTEST_PAUSE_US:
            following.stop_us = max(following.stop_us, t_us)
        if not at:
            return
        last = self.stretches[at - 1]
        if t_us >= last.end_us - _SHORTEST_PAUSE_US:
            last.stopped = True
        elif pause := self._pause_at(t_us) or self._pause_at(t_us + _SHORTEST_PAUSE_US):
            # A backlog shows that the pause was not all running time.
            t_us = max(t_us, pause.start_us)
            pause.filled_us += pause.end_us - t_us
            rest = Stretch(pause.end_us, last.end_us, last.stopped, t_us)
            last.end_us, last.stopped = t_us, True
            self._insert(at, rest)

    def set_back(self, t_us: int) -> None:
        self.stretches = [
            Stretch(each.start_us, min(each.end_us, t_us), True, each.stop_us)
            for each in self.stretches
            if each.start_us < t_us
        ]
        self.pauses = [pause for pause in self.pauses if pause.end_us <= t_us]
        self.stop_us = t_us

    def _join_next(self, late: Stretch, shares: Shares) -> None:
        """Count the pause from late signal to the signal after it, whose minute is already written."""
        at = self.stretches.index(late) + 1
        following = self.stretches[at]
        pause_us = following.start_us - late.end_us
        may_have_stopped = following.stop_us and following.stop_us >= late.end_us - _SHORTEST_PAUSE_US
        if _SHORTEST_PAUSE_US <= pause_us <= LONGEST_PAUSE_US and not may_have_stopped:
            self._remember(Pause(late.end_us, following.start_us, shares, -pause_us))
            late.end_us, late.stopped = following.end_us, following.stopped
            del self.stretches[at]

    def _pause_at(self, t_us: int) -> Pause | None:
        """The latest one, as a pause may lie within an earlier one in which the engine proved to stop."""
        return next((pause for pause in reversed(self.pauses) if pause.start_us <= t_us < pause.end_us), None)

    def _insert(self, at: int, stretch: Stretch) -> None:
        self.stretches.insert(at, stretch)
        if len(self.stretches) > _KEPT:
            del self.stretches[0 if at > 1 else at + 1]

    def _remember(self, pause: Pause) -> None:
        """Past the limit the shortest is forgotten. A backlog for it then adds no running time."""
        self.pauses.append(pause)
        if len(self.pauses) > _KEPT and (settled := [each for each in self.pauses if not each.filled_us]):
            self.pauses.remove(min(settled, key=lambda each: each.end_us - each.start_us))
