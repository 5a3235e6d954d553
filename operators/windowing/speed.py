"""One engine's crank messages, in any order and with repeats, as its speed and cycles over time."""

from bisect import bisect_left, bisect_right, insort
from operator import attrgetter

import msgspec

from ...schemas.config.engine import EngineType
from ...schemas.limits import STOPPED_BELOW_RPM
from ...schemas.signals import SECOND, Crank
from ...schemas.tables.crank import CycleRow
from ..crank.tracker import CrankTracker
from .spans import Span, remember
from .timeline import REORDER_S

NEAR_US = 5 * SECOND  # readings this close are interpolated, and one this soon after a run's start covers it
_HOLD_US = 300 * SECOND
_HISTORY_US = 60 * SECOND  # how far vibration may lag
_MAX_HELD = 8192
_time, _start = attrgetter("t_us"), attrgetter("start")


class Reading(msgspec.Struct, array_like=True, gc=False):
    t_us: int
    rpm: float
    load: float | None


class Cycle(msgspec.Struct, array_like=True, gc=False):
    start: int
    end: int
    rpm: float
    phased: bool


class Speed(msgspec.Struct, gc=False):
    waiting: list[Crank] = []  # by time, until the messages before them have had their chance
    readings: list[Reading] = []
    cycles: list[Cycle] = []
    stops_us: list[int] = []  # the last reading of each recent standstill
    tracker: CrankTracker = msgspec.field(default_factory=CrankTracker)
    span: Span | None = None  # of the latest messages with none missing
    past: list[Span] = []
    intervals_us: tuple[int, int] = (0, 0)
    toothed: bool = False  # this and the next two are of the latest message
    has_rpm: bool = False
    load: float | None = None
    stopped: bool = False

    @property
    def heard(self) -> bool:
        return self.span is not None or bool(self.waiting)

    def reaches(self, t_us: float) -> bool:
        """Whether the speed up to this time is final."""
        return self.span is not None and self.span.end_us >= t_us

    def push(self, crank: Crank, engine_type: EngineType, cycles: list[CycleRow]) -> None:
        """Take a message, and add the cycles that it completes to `cycles`."""
        t_us, waiting = crank.t_us, self.waiting
        if self.span and (self.span.covers(t_us) or any(span.covers(t_us) for span in self.past)):
            return
        at = bisect_left(waiting, t_us, key=_time)
        if at == len(waiting) or waiting[at].t_us != t_us:
            waiting.insert(at, crank)
        while waiting and (
            self._is_next(waiting[0])
            or t_us - waiting[0].t_us > REORDER_S * SECOND
            or len(waiting) > _MAX_HELD
        ):
            self._accept(waiting.pop(0), engine_type, cycles)

    def flush(self, engine: str, engine_type: EngineType, cycles: list[CycleRow]) -> None:
        """Stop waiting for further messages."""
        while self.waiting:
            self._accept(self.waiting.pop(0), engine_type, cycles)
        self._add(self.tracker.finish(engine, engine_type), cycles)

    def at(self, t_us: float, run_start_us: int) -> tuple[float | None, float | None]:
        """Speed and load, or None where no reading applies."""
        at = bisect_right(self.readings, t_us, key=_time)
        before = self.readings[at - 1] if at else None
        after = self.readings[at] if at < len(self.readings) else None
        if before and after and after.t_us - before.t_us <= NEAR_US:
            share = (t_us - before.t_us) / (after.t_us - before.t_us)
            return before.rpm + share * (after.rpm - before.rpm), before.load
        if after and after.t_us - run_start_us <= NEAR_US and not (before and before.t_us >= run_start_us):
            return after.rpm, after.load
        if before and t_us - before.t_us <= _HOLD_US:
            return before.rpm, before.load
        return None, None

    def cycle_from(self, t_us: float) -> Cycle | None:
        at = bisect_left(self.cycles, t_us, key=_start)
        return self.cycles[at] if at < len(self.cycles) else None

    def forget(self, needed_us: int | None) -> None:
        """Drop what no window can need. `needed_us` is where the slowest channel has got to."""
        if self.span is None:
            return
        oldest_us = self.span.end_us - _HISTORY_US
        if needed_us is not None:
            oldest_us = needed_us - NEAR_US
        for held, key in ((self.readings, _time), (self.cycles, _start)):
            del held[: max(bisect_left(held, oldest_us, key=key) - 1, len(held) - _MAX_HELD, 0)]

    def _is_next(self, crank: Crank) -> bool:
        return self.span is not None and 0 < crank.t_us - self.span.end_us < 1.8 * min(self.intervals_us)

    def _accept(self, crank: Crank, engine_type: EngineType, cycles: list[CycleRow]) -> None:
        t_us, rpm, span = crank.t_us, crank.rpm, self.span
        if rpm is None and crank.teeth_s is not None and not len(crank.teeth_s):
            rpm = 0.0
        if rpm is not None:
            insort(self.readings, Reading(t_us, rpm, crank.load), key=_time)
        if span and span.end_us - _HISTORY_US < t_us < span.end_us:  # late: too late for its teeth
            return remember(self.past, Span(t_us, t_us))
        if span and self._is_next(crank):
            self.intervals_us, span.end_us = (self.intervals_us[1], t_us - span.end_us), t_us
        else:
            self._resume(t_us)
        if rpm is not None:
            was_stopped, self.stopped = self.stopped, rpm < STOPPED_BELOW_RPM
            if self.stopped:
                self.stops_us = [*self.stops_us[-16 : -1 if was_stopped else None], t_us]
        self.toothed, self.has_rpm, self.load = crank.teeth_s is not None, crank.rpm is not None, crank.load
        if self.toothed:
            self._add(self.tracker.push(crank, engine_type), cycles)

    def _resume(self, t_us: int) -> None:
        if self.span:
            remember(self.past, self.span)
            if t_us < self.span.end_us:  # the sensor's clock was set back
                self.tracker = CrankTracker()
            self.intervals_us = (self.intervals_us[1], abs(t_us - self.span.end_us))
        self.span = Span(t_us, t_us)

    def _add(self, finished: list[CycleRow], cycles: list[CycleRow]) -> None:
        cycles += finished
        for cycle in finished:
            insort(self.cycles, Cycle(cycle.start, cycle.end, cycle.rpm, cycle.phased), key=_start)
            if not self.has_rpm:
                insort(
                    self.readings, Reading((cycle.start + cycle.end) // 2, cycle.rpm, self.load), key=_time
                )
                self.stopped = False
