"""Cuts a run into windows, at the best level that the known speed allows."""

from typing import NamedTuple

from ...schemas.limits import STOPPED_BELOW_RPM
from ...schemas.signals import SECOND, Cut, Stopped, Window
from .quality import inspect
from .run import Run
from .speed import Cycle, Speed

FIXED_WINDOW_S = 0.1
MIN_SAMPLES = 16
_STANDSTILL_STEP_S = 0.1
_CLOCK_STEP_US = 2_000
_TEETH_WAIT_US = SECOND  # for the cycle that tooth times are about to give

Event = Window | Stopped


class _Plan(NamedTuple):
    """The next window: positions in the run, and what is known of it. No `cut` means standstill."""

    start: float
    length: float
    cut: Cut | None
    rpm: float | None = None
    load: float | None = None


class Cutter(NamedTuple):
    """`patient` waits for crank messages that could still change a window."""

    engine: str
    channel: str
    turns: int
    speed: Speed
    patient: bool

    def cut(self, run: Run, events: list[Event]) -> bool:
        """Add the run's finished windows to `events`. True if it lacks only samples, and not the speed."""
        while round(run.cursor) < run.length:
            t_us, rate_hz = run.clock()
            plan = self._plan(run, t_us, rate_hz)
            if plan is None:
                return False
            start, length, cut, rpm, load = plan
            if round(start + length) > run.length:
                break
            if run.cursor == 0:  # it may have stood still during the gap
                events += [Stopped(self.engine, t) for t in self.speed.stops_us if run.after_us < t <= t_us]
            start_us = t_us + round((start - run.cursor) * SECOND / rate_hz)
            samples = run.take(start, start + length)
            if cut:
                rms, quality = inspect(samples)
                about = self.engine, self.channel, start_us, rate_hz
                events.append(Window(*about, samples, rpm, load, cut, rms, quality, run.stated_hz))
            else:
                events.append(Stopped(self.engine, start_us))
        return True

    def _plan(self, run: Run, t_us: int, rate_hz: float) -> _Plan | None:
        speed = self.speed
        if speed.cycles or speed.toothed:
            # A cycle may start just behind the cursor, when the run's clock has stepped.
            cycle = speed.cycle_from(t_us - (min(_CLOCK_STEP_US, run.cursor * SECOND / rate_hz)))
            if cycle and cycle.start - t_us < cycle.end - cycle.start:
                return self._along_teeth(run, t_us, rate_hz, cycle)
            if not cycle and self.patient and not speed.reaches(t_us + _TEETH_WAIT_US):
                return None
        own_rpm = run.rpm_at(run.cursor)
        waits = self.patient and (own_rpm is None or speed.heard)
        if waits and not speed.reaches(t_us):
            return None
        rpm, load = speed.at(t_us, run.span.start_us)
        rpm = rpm if own_rpm is None else own_rpm
        if rpm is not None and rpm < STOPPED_BELOW_RPM:
            return _Plan(run.cursor, _STANDSTILL_STEP_S * rate_hz, None)
        if rpm is not None:  # the speed at a cycle's middle is its mean, to second order
            half_s = 30 * self.turns / rpm
            if own_rpm is not None:
                middle_rpm = run.rpm_at(run.cursor + half_s * rate_hz)
            elif waits and not speed.reaches(t_us + half_s * SECOND):
                return None
            else:
                middle_rpm, _ = speed.at(t_us + half_s * SECOND, run.span.start_us)
            rpm = middle_rpm if middle_rpm and STOPPED_BELOW_RPM <= middle_rpm < 2 * rpm else rpm
            if (length := 60 * self.turns / rpm * rate_hz) >= MIN_SAMPLES:
                return _Plan(run.cursor, length, "cycle", rpm, load)
        return _Plan(
            run.cursor, max(round((run.window_s or FIXED_WINDOW_S) * run.stated_hz), MIN_SAMPLES), "fixed"
        )

    def _along_teeth(self, run: Run, t_us: int, rate_hz: float, cycle: Cycle) -> _Plan | None:
        if self.patient and not self.speed.reaches(cycle.start):
            return None
        start = run.cursor + (cycle.start - t_us) * rate_hz / SECOND
        length = max((cycle.end - cycle.start) * rate_hz / SECOND, run.cursor - start + MIN_SAMPLES)
        _, load = self.speed.at(cycle.start, run.span.start_us)
        return _Plan(start, length, "angle" if cycle.phased else "cycle", cycle.rpm, load)
