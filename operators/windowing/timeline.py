"""One channel's frames, in any order and with repeats, as runs of unbroken signal."""

import math

import msgspec

from ...schemas.packing import State
from ...schemas.signals import ClockStep, Frame, SensorProblem
from ...schemas.tables.signal import RejectRow
from . import outliers
from .gaps import Gaps
from .jitter import continuation, measure_jitter, start_of
from .rate import RateCheck
from .readings import NEAR_US, REORDER_US
from .repeats import Repeats
from .run import Run, Waiting, duration_us
from .set_back import LATE_US, Evidence, Pace, SetBackAlert, find_evidence
from .spans import Span, before, remember
from .windowed import Windowed, reject

_MAX_WAITING = 4096
_OPEN_RUNS = 3  # late frames and an uploaded backlog grow their own runs beside the newest
_OVERLAP = (
    "signal for this time has already arrived: an old repeat, another recording with the same start, "
    "a clock that was set back, coarse timestamps with no `index`, or a burst in several messages "
    "whose number no mapping takes for `fragment`"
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

    def push(self, frame: Frame, arrival_us: int | None) -> Windowed:
        """Place a frame or let it wait, and return what that settles."""
        out, t_us, self.idle = Windowed(), frame.t_us, False
        if self._is_repeat(frame):
            return out
        self.rate.note(frame)
        if self.rate.alerted and self.rate.is_due:
            out.problems += self._measure(frame)
        frame = self.rate.corrected(frame)
        self.received_us += duration_us(frame)
        entry = Waiting(frame, self.received_us, arrival_us)
        if t_us < self.newest_us - LATE_US:
            if arrival_us and self.pace.is_steady(t_us, arrival_us) and self.repeats.resent_us is None:
                out += self._set_back(entry, "pace")
        elif self.alert.ends(t_us, arrival_us):
            out.problems.append(SensorProblem(frame.engine, frame.channel, t_us, "clock_set_back", None))
        run = self.runs[-1] if self.runs and not (self.waiting or self.jitter_us) else None
        if run and run.span.end_us >= self.newest_us and run.is_continued_by(frame):  # the usual case
            out.rows += self._append(run, entry)
        else:
            self.waiting.append(entry)
            out.rows += self._join([entry])
        while self.waiting and (
            self.received_us - self.waiting[0].received_us >= REORDER_US or len(self.waiting) > _MAX_WAITING
        ):
            out += self._stop_waiting()
        if self.gaps.filling:
            out.rows += self.gaps.filled(frame.engine, frame.channel, self._spans(), self.received_us)
        return out

    def flush(self, engine: str, channel: str) -> Windowed:
        """Stop waiting for missing frames."""
        out, self.idle = Windowed(), True
        while self.waiting:
            out += self._stop_waiting()
        out.rows += self.gaps.filled(engine, channel, self._spans(), math.inf)
        return out

    def retire(self) -> None:
        """Let go of the runs that have no window left and are too old to grow again."""
        for run in self.runs[:-_OPEN_RUNS]:
            if run.needs_samples and run.span.end_us < self.newest_us:
                self.runs = [other for other in self.runs if other is not run]
                remember(self.past, run.span)

    def cursors_us(self) -> list[int]:
        """Where the signal starts that is still to be cut, or that is on its way."""
        growing_us = math.inf if self.idle else self.placed_us - NEAR_US
        runs = [run for run in self.runs if not run.needs_samples or run.placed_us > growing_us]
        waiting = {entry.frame.t_us - entry.frame.t_us % NEAR_US for entry in self.waiting}
        return [*(run.clock()[0] for run in runs), *waiting]

    def _is_repeat(self, frame: Frame) -> bool:
        """By its fingerprint, or by its time and count if it lies next to a repeat."""
        repeats = self.repeats
        if not repeats.is_known(frame, self.received_us):
            return repeats.resent_us is not None and self._is_resent(frame)
        if all(entry.frame.t_us != frame.t_us for entry in self.waiting):
            repeats.resent_us = frame.t_us
            self.waiting = [entry for entry in self.waiting if not self._is_resent(entry.frame)]
        return True

    def _is_resent(self, frame: Frame) -> bool:
        middle_us = frame.t_us + duration_us(frame) / 2
        return (
            frame.index is not None
            and any(not span.merged and span.covers(middle_us, frame.index) for span in self._spans())
            and self.repeats.is_resent(frame.t_us, duration_us(frame))
        )

    def _spans(self) -> list[Span]:
        return [run.span for run in self.runs] + self.past

    def _newest(self) -> Run | None:
        return max(self.runs, key=lambda run: run.span.end_us, default=None)

    def _join(self, entries: list[Waiting], *, patient: bool = True) -> list[RejectRow]:
        """Add waiting frames to the runs that they continue. Only `entries` can have begun to fit."""
        rejects = []
        while entries:
            count = len(self.waiting)
            for run in self.runs[: -_OPEN_RUNS - 1 : -1]:
                for entry in self._continuing(run, entries, patient):
                    if run.span.end_us >= self.newest_us or self._has_room(run, entry.frame):
                        rejects += self._append(run, entry)
                    else:
                        break
                if len(self.waiting) < count:
                    break
            entries = self.waiting if len(self.waiting) < count else []
        return rejects

    def _continuing(self, run: Run, entries: list[Waiting], patient: bool) -> list[Waiting]:
        if not self.jitter_us or run.span.end_index is not None:
            for entry in entries:
                if run.is_continued_by(entry.frame):
                    return [entry]
        if patient and not self.jitter_us:
            return []
        by_frame = {id(entry.frame): entry for entry in self.waiting}
        frames = continuation(run, [entry.frame for entry in self.waiting], self.jitter_us)
        return [by_frame[id(frame)] for frame in frames]

    def _has_room(self, run: Run, frame: Frame) -> bool:
        middle_us = run.span.end_us + duration_us(frame) / 2
        return not any(span.covers(middle_us, frame.index) for span in self._spans())

    def _append(self, run: Run, entry: Waiting) -> list[RejectRow]:
        frame, start_us = entry.frame, run.span.end_us
        if self.waiting:
            self.waiting = [other for other in self.waiting if other is not entry]
        if not self.runs or self.runs[-1] is not run:
            self.runs = [*(other for other in self.runs if other is not run), run]
        dropped = run.append(frame, self.jitter_us)
        end_us = run.span.end_us
        if entry.received_us > run.received_us:
            run.received_us = entry.received_us
        self.placed_us = run.placed_us = self.placed_us + end_us - start_us
        run.late = end_us < self.newest_us - LATE_US
        if end_us > self.newest_us:
            self.newest_us, self.pace.since_us = end_us, None
        self.repeats.resent_us = None
        if (start_us + end_us) / 2 < self.gaps.end_us:
            self.gaps.fill(start_us, end_us, self.received_us)
        return [reject(frame, outliers.REASON, entry.arrival_us)] * dropped if dropped else []

    def _stop_waiting(self) -> Windowed:
        """Settle the frame that has waited longest, or one that belongs before it."""
        oldest = self.waiting[0]
        out = Windowed(problems=self._measure(oldest.frame) if self.rate.is_due else [])
        out.rows += self._join(self.waiting, patient=False)
        if not self.waiting or self.waiting[0] is not oldest:
            return out
        from_us = min(oldest.frame.t_us - 2 * REORDER_US, self.newest_us)
        first = min((entry for entry in self.waiting if entry.frame.t_us >= from_us), key=_order)
        frame, newest = first.frame, self._newest()
        if newest and frame.t_us < self.newest_us - LATE_US:
            resent = self.repeats.is_resent(frame.t_us, duration_us(frame))
            if evidence := find_evidence(first, self.waiting, newest, self._spans(), resent=resent):
                out += self._set_back(first, evidence)
        out += self._open_run(first)
        return out

    def _measure(self, frame: Frame) -> list[SensorProblem]:
        """Frames that continue no run may only have a wrong rate, or stamps that jitter."""
        problems = self.rate.check(frame)
        for entry in self.waiting:
            entry.frame = self.rate.corrected(entry.frame)
        jitter_us = measure_jitter(self.rate.stamps, self.rate.true_hz or self.rate.stated_hz)
        self.jitter_us = self.jitter_us if jitter_us is None else jitter_us
        return problems

    def _open_run(self, first: Waiting) -> Windowed:
        frame, spans = first.frame, self._spans()
        self.waiting = [entry for entry in self.waiting if entry is not first]
        t_us = start_of(frame, [entry.frame for entry in self.waiting], self.jitter_us)
        if any(span.covers(t_us + duration_us(frame) / 2, frame.index) for span in spans):
            return Windowed(rows=[reject(frame, _OVERLAP, first.arrival_us)])
        out = Windowed(rows=[*self.gaps.before(t_us, frame, spans, self._newest())])
        after_us = max((span.end_us for span in spans if span.start_us < t_us), default=0)
        out.rows += self._append(Run.starting_at(t_us, frame, after_us), first)
        out.rows += self._join(self.waiting)
        return out

    def _set_back(self, first: Waiting, evidence: Evidence) -> Windowed:
        frame = first.frame
        step = ClockStep(frame.engine, frame.channel, frame.t_us, self.newest_us)
        self.past, self.closed = before(self._spans(), frame.t_us), self.closed + self.runs
        self.runs, self.newest_us, self.pace = [], frame.t_us, Pace()
        return Windowed([step], problems=self.alert.stepped(step, evidence, first.arrival_us))


def _order(entry: Waiting) -> tuple[int, int]:
    frame = entry.frame
    return (frame.t_us, 0) if frame.index is None else (frame.t_us // LATE_US * LATE_US, frame.index)
