"""One channel's frames, in any order and with repeats, as runs of unbroken signal."""

import zlib
from bisect import insort

import msgspec

from ...common.errors import InputError
from ...schemas.signals import SECOND, Frame
from ...schemas.tables import Row
from ...schemas.tables.signal import GapRow
from .run import Run
from .spans import Span, remember

REORDER_S = 3  # how much further signal may arrive before a missing frame is given up
_MAX_WAITING = 4096
_OPEN_RUNS = 3  # late frames and an uploaded backlog grow their own runs beside the live one
_FINGERPRINTS = 256


class _Waiting(msgspec.Struct, array_like=True, gc=False):
    frame: Frame
    until_s: float  # of `Timeline.received_s`


def _order(waiting: _Waiting) -> tuple[int, int]:
    return waiting.frame.t_us, waiting.frame.index or 0


def _fingerprint(frame: Frame) -> int:
    return zlib.crc32(frame.samples[:32].tobytes(), (frame.t_us + (frame.index or 0)) & 0xFFFFFFFF)


class Timeline(msgspec.Struct, gc=False):
    runs: list[Run] = []  # the one that grew last comes last
    waiting: list[_Waiting] = []  # frames that continue no run yet, by time
    past: list[Span] = []
    fingerprints: list[int] = []
    received_s: float = 0
    missed_us: int | None = None  # the time of a frame that was sent before we listened
    horizon_us: int = -1  # the latest end of any run

    def push(self, frame: Frame, rows: list[Row]) -> None:
        """Place a frame, and add any gap that this settles to `rows`."""
        fingerprint, duration_s = _fingerprint(frame), len(frame.samples) / frame.rate_hz
        if self._holds(frame, frame.t_us + round(duration_s * SECOND / 2)):
            if fingerprint in self.fingerprints:
                return
            raise InputError(
                "signal for this time has already arrived: an old repeat, another recording with the same "
                "start, a clock that was set back, or coarse timestamps with no `index`"
            )
        self.fingerprints.append(fingerprint)
        del self.fingerprints[:-_FINGERPRINTS]
        self.received_s += duration_s
        if not self._extend(frame):
            insort(self.waiting, _Waiting(frame, self.received_s + REORDER_S), key=_order)
        elif self.waiting:
            self._drain()
        while len(self.waiting) > _MAX_WAITING or any(w.until_s <= self.received_s for w in self.waiting):
            self._open_run(rows)

    def flush(self, rows: list[Row]) -> None:
        """Stop waiting for missing frames."""
        while self.waiting:
            self._open_run(rows)

    def retire(self, finished: list[Run]) -> None:
        """Let go of those among the runs with no window left that are too old to grow again."""
        for run in self.runs[:-_OPEN_RUNS]:
            if any(run is done for done in finished):
                self.runs = [other for other in self.runs if other is not run]
                remember(self.past, run.span)

    def needs_speed_from(self, finished: list[Run], *, idle: bool) -> list[int]:
        """The times of signal that is still to be cut, or is on its way unless the channel is `idle`."""
        times_us = [waiting.frame.t_us for waiting in self.waiting[:1]]
        times_us += [run.clock()[0] for run in self.runs if not any(run is done for done in finished)]
        return times_us if idle or not self.runs else [*times_us, self.runs[-1].clock()[0]]

    def _holds(self, frame: Frame, middle_us: int) -> bool:
        if self.waiting and any(_order(w) == (frame.t_us, frame.index or 0) for w in self.waiting):
            return True
        return middle_us <= self.horizon_us and any(
            span.covers(middle_us, frame.index) for span in [run.span for run in self.runs] + self.past
        )

    def _extend(self, frame: Frame) -> bool:
        runs = self.runs
        for back in range(1, min(len(runs), _OPEN_RUNS) + 1):
            if runs[-back].is_continued_by(frame):
                runs.append(run := runs.pop(-back))
                run.append(frame)
                self.horizon_us = max(self.horizon_us, run.span.end_us)
                return True
        return False

    def _drain(self) -> None:
        self.waiting = [waiting for waiting in self.waiting if not self._extend(waiting.frame)]

    def _open_run(self, rows: list[Row]) -> None:
        frame = self.waiting.pop(0).frame
        if gap := self._gap_before(frame):
            rows.append(gap)
        self.runs.append(Run.starting_with(frame, self.runs[-1].span.end_us if self.runs else 0))
        self.horizon_us = max(self.horizon_us, self.runs[-1].span.end_us)
        self._drain()

    def _gap_before(self, frame: Frame) -> GapRow | None:
        if not self.runs:
            missed = self.missed_us is not None and self.missed_us < frame.t_us
            return (
                GapRow(frame.engine, frame.channel, self.missed_us or 0, frame.t_us, None) if missed else None
            )
        last = self.runs[-1].span
        lost = None
        if frame.index is not None and last.end_index is not None and frame.index >= last.end_index:
            lost = frame.index - last.end_index
        end_us = frame.t_us
        if lost and abs(end_us - last.end_us) < SECOND and lost < 2 * frame.rate_hz:
            end_us = last.end_us + round(lost * SECOND / frame.rate_hz)  # the counter is finer than stamps
        return (
            GapRow(frame.engine, frame.channel, last.end_us, end_us, lost) if end_us > last.end_us else None
        )
