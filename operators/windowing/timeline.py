"""One channel's frames, in any order and with repeats, as runs of unbroken signal."""

import math
from operator import attrgetter

import msgspec

from ...common.batches import without
from ...schemas.packing import State
from ...schemas.signals import SECOND, ClockStep, Frame, SensorProblem
from . import outliers
from .gaps import Gaps
from .jitter import continuation, measure_jitter, start_of
from .rate import RateCheck
from .readings import NEAR_US, REORDER_US
from .repeats import Repeats, is_near
from .run import Run, Waiting, duration_us
from .set_back import LATE_US, Evidence, Pace, SetBackAlert, find_evidence
from .spans import MAX_SPANS, Span, before, remember
from .whole_seconds import TOO_MUCH_SIGNAL, WholeSeconds
from .windowed import Windowed, reject

_MAX_WAITING = 4096
_OPEN_RUNS = 3  # late frames and an uploaded backlog grow their own runs beside the newest
_index = attrgetter("frame.index")
_OVERLAP = (
    "signal for this time has already arrived: an old repeat, another recording with the same start, "
    "a clock that was set back, coarse timestamps that need an `index`, or a burst in several messages "
    "whose number no mapping takes for `fragment`"
)
_FORGOTTEN = (
    f"this time is too far back to tell new signal from a repeat, as a channel remembers {MAX_SPANS} gaps: "
    "send a backlog sooner, or oldest first"
)


class Timeline(State):
    runs: list[Run] = []  # the one that grew last comes last
    closed: list[Run] = []  # those of a clock that was then set back, to be cut at once
    waiting: list[Waiting] = []  # by arrival
    past: list[Span] = []
    received_us: int = 0  # the length of all signal so far
    placed_us: int = 0  # that of the signal that joined a run
    newest_us: int = -1  # the latest end of any run
    jitter_us: int = 0
    idle: bool = False
    repeats: Repeats = msgspec.field(default_factory=Repeats)
    rate: RateCheck = msgspec.field(default_factory=RateCheck)
    gaps: Gaps = msgspec.field(default_factory=Gaps)
    pace: Pace = msgspec.field(default_factory=Pace)
    alert: SetBackAlert = msgspec.field(default_factory=SetBackAlert)
    whole_seconds: WholeSeconds | None = None  # while stamps with no `index` are whole seconds apart
    stamp_us: int = 0  # of the last frame with no `index`

    def push(self, frame: Frame, arrival_us: int | None, out: Windowed) -> list[ClockStep]:
        """Place a frame or let it wait. Return the steps by which that shows the clock to have gone back."""
        t_us, repeats, rate, steps, self.idle = frame.t_us, self.repeats, self.rate, [], False
        if repeats.is_known(frame, self.received_us):
            self._drop_resent_with(frame)
            return steps
        resent = repeats.resent_us is not None and repeats.is_resent(t_us, duration_us(frame))
        if resent and self._is_counted(frame):
            return steps
        rate.note(frame)
        if rate.alerted and rate.is_due:
            out.problems += self._measure(frame)
        if rate.true_hz:
            frame = rate.corrected(frame)
        self.received_us += duration_us(frame)
        entry = Waiting(frame, self.received_us, arrival_us, resent)
        step_us = None
        if frame.index is None:
            step_us, self.stamp_us = t_us - self.stamp_us, t_us
        if step_us is not None and step_us % SECOND == 0 and (step_us or self.whole_seconds):
            self.whole_seconds = self.whole_seconds or self._begin_whole_seconds(t_us - step_us)
            self.whole_seconds.held.append(entry)
            self._date_held(steps, out, patient=True)
        else:
            if self.whole_seconds:
                self._date_held(steps, out, patient=False)
                self.whole_seconds = None
            self._place(entry, steps, out)
        while self.waiting and (
            self.received_us - self.waiting[0].received_us >= REORDER_US or len(self.waiting) > _MAX_WAITING
        ):
            steps += self._stop_waiting(out)
        if self.gaps.filling:
            out.rows += self.gaps.filled(frame.engine, frame.channel, self._spans(), self.received_us)
        return steps

    def flush(self, engine: str, channel: str, out: Windowed) -> list[ClockStep]:
        """Stop waiting for missing frames."""
        steps, self.idle = [], True
        self._date_held(steps, out, patient=False)
        while self.waiting:
            steps += self._stop_waiting(out)
        out.rows += self.gaps.filled(engine, channel, self._spans(), math.inf)
        return steps

    def retire(self) -> None:
        """Let go of the runs that have no window left and are too old to grow again."""
        for run in self.runs[:-_OPEN_RUNS]:
            if run.needs_samples and run.span.end_us < self.newest_us:
                self.runs = without(self.runs, run)
                remember(self.past, run.span)
        if self.idle:
            for run in self.runs:
                run.shrink()

    def cursors_us(self) -> list[int]:
        """Where the signal starts that is still to be cut, or that is on its way."""
        growing_us = math.inf if self.idle else self.placed_us - NEAR_US
        runs = [run for run in self.runs if not run.needs_samples or run.placed_us > growing_us]
        waiting = {entry.frame.t_us - entry.frame.t_us % NEAR_US for entry in self._unplaced()}
        return [*(run.clock()[0] for run in runs), *waiting]

    def _unplaced(self) -> list[Waiting]:
        return self.waiting + self.whole_seconds.held if self.whole_seconds else self.waiting

    def _place(self, entry: Waiting, steps: list[ClockStep], out: Windowed) -> None:
        """Add a frame to its run, or to those that wait. A step back of the clock is added to `steps`."""
        frame, arrival_us = entry.frame, entry.arrival_us
        t_us = frame.t_us
        if t_us < self.newest_us - LATE_US:
            is_steady = arrival_us and not frame.is_backlog and self.pace.is_steady(t_us, arrival_us)
            if is_steady and self.repeats.resent_us is None:
                steps.append(self._set_back(entry, "pace", out))
        elif self.alert.until_us is not None and self.alert.ends(t_us, arrival_us):
            out.problems.append(SensorProblem(frame.engine, frame.channel, t_us, "clock_set_back", None))
        run = self.runs[-1] if self.runs and not (self.waiting or self.jitter_us) else None
        if run and run.span.end_us >= self.newest_us and run.is_continued_by(frame):  # the usual case
            self._append(run, entry, out)
        else:
            self.waiting.append(entry)
            self._join([entry], out)

    def _begin_whole_seconds(self, stamp_us: int) -> WholeSeconds:
        """Take back the frames that had this stamp before a second one showed what kind it is."""
        held = [entry for entry in self.waiting if entry.frame.t_us == stamp_us]
        self.waiting = [entry for entry in self.waiting if entry.frame.t_us != stamp_us]
        return WholeSeconds(held=held)

    def _date_held(self, steps: list[ClockStep], out: Windowed, *, patient: bool) -> None:
        """Place the frames with whole seconds. If `patient`, one that is in doubt waits for later stamps."""
        while (whole_seconds := self.whole_seconds) and (held := whole_seconds.held):
            entry = held[0]
            may_wait = self.received_us - entry.received_us < REORDER_US and len(held) <= _MAX_WAITING
            if patient and may_wait and whole_seconds.is_in_doubt():
                return
            if dated := whole_seconds.date_next():
                entry.frame = dated
                self._place(entry, steps, out)
            else:
                self._reject_excess(entry.frame, entry.arrival_us, out)

    def _reject_excess(self, frame: Frame, arrival_us: int | None, out: Windowed) -> None:
        out.rows.append(reject(frame, TOO_MUCH_SIGNAL, arrival_us))
        if self.rate.is_due:
            out.problems += self._measure(frame)

    def _drop_resent_with(self, repeat: Frame) -> None:
        if all(entry.frame.t_us != repeat.t_us for entry in self.waiting):
            self.repeats.resent_us = repeat.t_us
            for entry in self._unplaced():
                entry.resent |= is_near(entry.frame.t_us, repeat.t_us, duration_us(entry.frame))
            self.waiting = [one for one in self.waiting if not (one.resent and self._is_counted(one.frame))]

    def _is_counted(self, frame: Frame) -> bool:
        """Whether signal with this frame's time and count has arrived before."""
        middle_us = frame.t_us + duration_us(frame) / 2
        return frame.index is not None and any(
            not span.merged and span.covers(middle_us, frame.index) for span in self._spans()
        )

    def _spans(self) -> list[Span]:
        return [run.span for run in self.runs] + self.past

    def _newest(self) -> Run | None:
        return max(self.runs, key=lambda run: run.span.end_us, default=None)

    def _join(self, entries: list[Waiting], out: Windowed, *, patient: bool = True) -> None:
        """Add waiting frames to the runs that they continue. Only `entries` can have begun to fit."""
        while entries:
            count = len(self.waiting)
            for run in self.runs[: -_OPEN_RUNS - 1 : -1]:
                for entry in self._continuing(run, entries, patient):
                    if run.span.end_us >= self.newest_us or self._has_room(run, entry.frame):
                        self._append(run, entry, out)
                    else:
                        break
                if len(self.waiting) < count:
                    break
            entries = self.waiting if len(self.waiting) < count else []

    def _continuing(self, run: Run, entries: list[Waiting], patient: bool) -> list[Waiting]:
        index = run.span.end_index
        if not self.jitter_us or index is not None:
            for entry in entries:
                if run.is_continued_by(entry.frame):
                    return [entry]
        if (patient and not self.jitter_us) or index not in map(_index, self.waiting):
            return []
        by_frame = {id(entry.frame): entry for entry in self.waiting}
        frames = continuation(run, [entry.frame for entry in self.waiting], self.jitter_us)
        return [by_frame[id(frame)] for frame in frames]

    def _has_room(self, run: Run, frame: Frame) -> bool:
        middle_us = run.span.end_us + duration_us(frame) / 2
        return not any(span.covers(middle_us, frame.index) for span in self._spans())

    def _append(self, run: Run, entry: Waiting, out: Windowed) -> None:
        frame, start_us = entry.frame, run.span.end_us
        if self.waiting:
            self.waiting = without(self.waiting, entry)
        if not self.runs or self.runs[-1] is not run:
            self.runs = [*without(self.runs, run), run]
        if dropped := run.append(frame, self.jitter_us):
            out.rows += [reject(frame, outliers.REASON, entry.arrival_us)] * dropped
        end_us = run.span.end_us
        if entry.received_us > run.received_us:
            run.received_us = entry.received_us
        self.placed_us = run.placed_us = self.placed_us + end_us - start_us
        run.late = end_us < self.newest_us - LATE_US
        if end_us > self.newest_us:
            self.newest_us, self.pace.since_us = end_us, None
        self.repeats.resent_us = None
        if self.gaps.end_us and (start_us + end_us) / 2 < self.gaps.end_us:
            self.gaps.fill(start_us, end_us, self.received_us)

    def _stop_waiting(self, out: Windowed) -> list[ClockStep]:
        """Settle the frame that has waited longest, or one that belongs before it."""
        oldest, steps = self.waiting[0], []
        if self.rate.is_due:
            out.problems += self._measure(oldest.frame)
        self._join(self.waiting, out, patient=False)
        if not self.waiting or self.waiting[0] is not oldest:
            return steps
        from_us = min(oldest.frame.t_us - 2 * REORDER_US, self.newest_us)
        first = min((entry for entry in self.waiting if entry.frame.t_us >= from_us), key=_order)
        frame, newest = first.frame, self._newest()
        is_late = frame.t_us < self.newest_us - LATE_US
        if (
            newest
            and is_late
            and (evidence := find_evidence(first, self.waiting, newest, self._spans(), self.pace))
        ):
            steps.append(self._set_back(first, evidence, out))
        self._open_run(first, out)
        return steps

    def _measure(self, frame: Frame) -> list[SensorProblem]:
        """Frames that continue no run may only have a wrong rate, or stamps that jitter."""
        problems = self.rate.check(frame)
        for entry in self._unplaced():
            entry.frame = self.rate.corrected(entry.frame)
        jitter_us = measure_jitter(self.rate.stamps, self.rate.true_hz or self.rate.stated_hz)
        self.jitter_us = self.jitter_us if jitter_us is None else jitter_us
        return problems

    def _open_run(self, first: Waiting, out: Windowed) -> None:
        frame, spans = first.frame, self._spans()
        self.waiting = without(self.waiting, first)
        t_us = start_of(frame, [entry.frame for entry in self.waiting], self.jitter_us)
        middle_us = t_us + duration_us(frame) / 2
        if taken := next((span for span in spans if span.covers(middle_us, frame.index)), None):
            return out.rows.append(reject(frame, _FORGOTTEN if taken.merged else _OVERLAP, first.arrival_us))
        out.rows += self.gaps.before(t_us, frame, spans, self._newest())
        after_us = max((span.end_us for span in spans if span.start_us < t_us), default=0)
        self._append(Run.starting_at(t_us, frame, after_us), first, out)
        self._join(self.waiting, out)

    def _set_back(self, first: Waiting, evidence: Evidence, out: Windowed) -> ClockStep:
        frame = first.frame
        step = ClockStep(frame.engine, frame.channel, frame.t_us, self.newest_us)
        self.past, self.closed = before(self._spans(), frame.t_us), self.closed + self.runs
        self.runs, self.newest_us, self.pace = [], frame.t_us, Pace()
        out.problems += self.alert.stepped(step, evidence, first.arrival_us)
        return step


def _order(entry: Waiting) -> tuple[int, int]:
    frame = entry.frame
    return (frame.t_us, 0) if frame.index is None else (frame.t_us // LATE_US * LATE_US, frame.index)
