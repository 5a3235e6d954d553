"""One engine's tooth times, in any order and with repeats, as working cycles."""

from bisect import bisect_left, insort
from copy import deepcopy
from itertools import repeat
from operator import attrgetter, sub

import msgspec

from ...common.batches import without
from ...schemas.config.engine import EngineType
from ...schemas.packing import State
from ...schemas.signals import SECOND, ClockStep, Crank
from ..crank.tracker import Counted, CrankTracker
from .readings import HISTORY_US, REORDER_US, keep_only, still_needed
from .repeats import Repeats
from .set_back import LATE_US, OVERLAP_US, Pace
from .spans import Span, before, length_after, remember
from .windowed import Windowed

_LAG_US = 15 * SECOND  # teeth that are further behind the vibration are not on their way to it
_MAX_WAITING = 1024
_NEWEST = 8  # cycles, among which a window's own mostly is
_start = attrgetter("start_us")


class ToothCycle(State):
    start_us: int
    end_us: int
    rpm: float
    phased: bool
    received_us: int  # of `Teeth`, when it was found


class ToothRun(State):
    """The latest messages with none missing, and the tracker that follows them."""

    span: Span
    tracker: CrankTracker
    intervals_us: tuple[int, int] = (0, 0)
    received_us: int = 0  # of `Teeth`, when its last message arrived

    def is_continued_by(self, crank: Crank) -> bool:
        step_us, (earlier_us, last_us) = crank.t_us - self.span.end_us, self.intervals_us
        return 0 <= step_us < 1.8 * (earlier_us if earlier_us < last_us else last_us)


class Teeth(State):
    runs: list[ToothRun] = []  # the newest, and one for a backlog
    waiting: list[tuple[Crank, int]] = []  # by arrival, each with `received_us` then
    past: list[Span] = []
    cycles: list[ToothCycle] = []
    repeats: Repeats = msgspec.field(default_factory=Repeats)
    pace: Pace = msgspec.field(default_factory=Pace)
    received_us: int = 0  # the time that all messages so far cover, without long pauses
    overdue: bool = False  # windows don't wait for teeth until the next message

    def push(self, crank: Crank, engine_type: EngineType, arrival_us: int | None, out: Windowed) -> None:
        t_us, self.overdue = crank.t_us, False
        if self.repeats.is_known(crank, self.received_us):
            return self._drop_resent_with(t_us)
        if self.runs and not self.waiting and (run := self.runs[0]).is_continued_by(crank):  # the usual case
            self.received_us += min(t_us - run.span.end_us, REORDER_US)
            return self._accept(run, (crank, self.received_us), engine_type, out)
        self.received_us += min(self._distance_us(t_us), REORDER_US)
        is_late = self.runs and t_us < self.runs[0].span.end_us - LATE_US
        if (
            arrival_us
            and is_late
            and self.pace.is_steady(t_us, arrival_us)
            and self.repeats.resent_us is None
        ):
            self.flush(crank.engine, engine_type, out)
            out.pieces.append(self._set_back(crank))
        self.waiting.append((crank, self.received_us))
        if any(run.is_continued_by(crank) for run in self.runs):  # the others were tried before
            self._join(engine_type, out)
        while self.waiting and (
            self.received_us - self.waiting[0][1] >= REORDER_US or len(self.waiting) > _MAX_WAITING
        ):
            self._resume(engine_type, out)

    def flush(self, engine: str, engine_type: EngineType, out: Windowed) -> None:
        """Stop waiting for further messages."""
        while self.waiting:
            self._resume(engine_type, out)
        for run in self.runs:
            self._keep(run.tracker.finish(engine, engine_type), out)

    def cycle_from(self, t_us: float) -> ToothCycle | None:
        cycles = self.cycles
        first = len(cycles) - _NEWEST
        at = bisect_left(
            cycles, t_us, first if first > 0 and cycles[first].start_us < t_us else 0, key=_start
        )
        return cycles[at] if at < len(cycles) else None

    def is_settled(self, t_us: float, late: bool) -> bool:
        """Whether all cycles up to this time are known. `late` is for a backlog."""
        if self.overdue or not (self.runs or self.waiting):
            return True
        if not self.runs or 0 < t_us - self.runs[0].span.end_us < _LAG_US:
            return False
        if any(0 < t_us - end_us < _LAG_US for end_us in self._ends_us()):
            return False
        return self._covers(t_us) or (not late and self.runs[0].span.end_us >= t_us)

    def forget(self, cursors_us: list[int]) -> None:
        if cycles := self.cycles:
            recent_us = self.received_us - HISTORY_US
            keep_only(
                still_needed(cycles, lambda at: cycles[at].received_us >= recent_us, cursors_us, _start),
                cycles,
            )

    def forget_clock(self, step: ClockStep) -> None:
        """Drop the old clock's cycles for the time that the new clock will pass again."""
        if self.runs and self.runs[0].span.end_us > (step.t_us + step.from_us) / 2:
            self.repeats = Repeats()  # at a very steady speed, new teeth can look like the old ones
        if self.cycles and (last := self.cycles[-1]).start_us > (step.t_us + step.from_us) / 2:
            self.cycles = [c for c in self.cycles if c.end_us < step.t_us or c.received_us > last.received_us]

    def _ends_us(self) -> list[int]:
        """The stamps that a next message could follow."""
        return [run.span.end_us for run in self.runs] + [crank.t_us for crank, _ in self.waiting]

    def _spans(self) -> list[Span]:
        return [run.span for run in self.runs] + self.past

    def _covers(self, t_us: float) -> bool:
        return any(span.covers(t_us) for span in self._spans())

    def _distance_us(self, t_us: int) -> int:
        return min(map(abs, map(sub, self._ends_us(), repeat(t_us))), default=REORDER_US)

    def _drop_resent_with(self, repeat_us: int) -> None:
        """Drop the messages that were not recognised, but lie just before a repeat, in time that was seen."""
        if repeat_us not in self._ends_us():
            self.repeats.resent_us = repeat_us
            self.waiting = [
                entry
                for entry in self.waiting
                if not (0 < repeat_us - entry[0].t_us <= 2 * REORDER_US and self._covers(entry[0].t_us))
            ]

    def _join(self, engine_type: EngineType, out: Windowed) -> None:
        joined = set()
        for entry in sorted(self.waiting, key=_order):
            for run in self.runs:
                if run.is_continued_by(entry[0]) and (run is self.runs[0] or not self._covers(entry[0].t_us)):
                    self._accept(run, entry, engine_type, out)
                    joined.add(id(entry))
                    break
        if joined:
            self.waiting = [entry for entry in self.waiting if id(entry) not in joined]

    def _resume(self, engine_type: EngineType, out: Windowed) -> None:
        """Go on with the message that has waited longest, or one that belongs just before it."""
        oldest_us = self.waiting[0][0].t_us
        near = [entry for entry in self.waiting if abs(entry[0].t_us - oldest_us) <= 2 * REORDER_US]
        crank, received_us = entry = min(near, key=_order)
        t_us, runs, self.waiting = crank.t_us, self.runs, without(self.waiting, entry)
        if runs and t_us < runs[0].span.end_us and self._covers(t_us):
            overlap_us = max(other.t_us for other, _ in near if self._covers(other.t_us)) - t_us
            old_clock_goes_on = runs[0].received_us > received_us + LATE_US
            age_us = length_after(self._spans(), t_us) + received_us - runs[0].received_us
            is_resent = self.repeats.is_resent(t_us) or self.pace.may_be_resend(age_us)
            if is_resent or old_clock_goes_on or overlap_us < OVERLAP_US:
                return
            out.pieces.append(self._set_back(crank))
        if not runs:
            runs.append(ToothRun(Span(t_us, t_us), CrankTracker()))
        elif t_us < runs[0].span.end_us and len(runs) == 1:
            for counted in out.cycles:  # the copy has all that was learned, whatever the batch
                if counted.tracker is runs[0].tracker:
                    counted.judged()
            tracker = deepcopy(runs[0].tracker)
            tracker.finish(crank.engine, engine_type)
            runs.append(ToothRun(Span(t_us, t_us), tracker, runs[0].intervals_us))
        run = runs[0] if t_us >= runs[0].span.end_us else runs[1]
        if run.span.end_us != t_us:
            remember(self.past, run.span)
            run.span = Span(t_us, run.span.end_us)
        self._accept(run, entry, engine_type, out)
        self._join(engine_type, out)

    def _set_back(self, crank: Crank) -> ClockStep:
        t_us, newest = crank.t_us, self.runs[0]
        step = ClockStep(crank.engine, None, t_us, newest.span.end_us)
        self.past = before(self._spans(), t_us)
        newest.span, self.pace = Span(t_us, t_us), Pace()
        del self.runs[1:]
        return step

    def _accept(
        self, run: ToothRun, entry: tuple[Crank, int], engine_type: EngineType, out: Windowed
    ) -> None:
        crank, received_us = entry
        if interval_us := abs(crank.t_us - run.span.end_us):
            run.intervals_us = run.intervals_us[1], interval_us
        if received_us > run.received_us:
            run.received_us = received_us
        run.span.end_us, self.repeats.resent_us = crank.t_us, None
        self._keep(run.tracker.push(crank, engine_type), out)
        if run is self.runs[0]:
            self.pace.since_us = None
            if problem := run.tracker.problem_change(crank.engine, crank.t_us):
                out.problems.append(problem)

    def _keep(self, found: list[Counted], out: Windowed) -> None:
        cycles = self.cycles
        for counted in found:
            new = counted.cycle
            cycle = ToothCycle(new.start_us, new.end_us, new.rpm, new.phased, self.received_us)
            if cycles and new.start_us < cycles[-1].start_us:
                insort(cycles, cycle, key=_start)
            else:
                cycles.append(cycle)
        out.cycles += found


def _order(entry: tuple[Crank, int]) -> tuple[int, float]:
    teeth_s = entry[0].teeth_s
    return entry[0].t_us, teeth_s.item(0) if teeth_s is not None and len(teeth_s) else 0
