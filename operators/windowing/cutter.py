"""Cuts a run into windows, at the best level that the known speed allows."""

from typing import NamedTuple

from ...schemas.limits import STOPPED_BELOW_RPM
from ...schemas.signals import SECOND, Cut, Event, Stopped, Window
from .conditions import Conditions
from .quality import inspect
from .run import Run
from .speed import Cycle, Speed

FIXED_WINDOW_S = 0.1
MIN_SAMPLES = 16
_STANDSTILL_STEP_S = 0.1
_CLOCK_STEP_US = 2_000
_TEETH_WAIT_US = SECOND  # for the cycle that tooth times are about to give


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
    conditions: Conditions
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
            conditions, since_us = self.conditions, run.span.start_us
            if self.patient and not conditions.are_settled(t_us, since_us):
                return False
            if run.cursor == 0:  # it may have stood still during the gap
                events += [Stopped(self.engine, t) for t in self.speed.stops_us if run.after_us < t <= t_us]
            start_us = t_us + round((start - run.cursor) * SECOND / rate_hz)
            samples = run.take(start, start + length)
            if not cut and run.stopped_us is not None and start_us - run.stopped_us < SECOND:
                continue
            run.stopped_us = None if cut else start_us
            load = conditions.load.held_at(t_us, since_us) if load is None else load
            coolant_c = conditions.coolant_c.held_at(t_us, since_us)
            rms, quality = inspect(samples)
            about = self.engine, self.channel, start_us, rate_hz
            window = Window(
                *about, samples, rpm, load, cut or "fixed", rms, quality, run.stated_hz, coolant_c
            )
            events.append(window if cut else Stopped(self.engine, start_us, window))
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
        if waits and not self._knows_speed(t_us, run):
            return None
        rpm, load = self._speed_at(t_us, run)
        rpm = rpm if own_rpm is None else own_rpm
        if rpm is not None and rpm < STOPPED_BELOW_RPM:
            return _Plan(run.cursor, max(_STANDSTILL_STEP_S * rate_hz, MIN_SAMPLES), None)
        if rpm is not None:  # the speed at a cycle's middle is its mean, to second order
            half_s = 30 * self.turns / rpm
            if own_rpm is not None:
                middle_rpm = run.rpm_at(run.cursor + half_s * rate_hz)
            elif waits and not self._knows_speed(t_us + half_s * SECOND, run):
                return None
            else:
                middle_rpm, _ = self._speed_at(t_us + half_s * SECOND, run)
            rpm = middle_rpm if middle_rpm and STOPPED_BELOW_RPM <= middle_rpm < 2 * rpm else rpm
            if (length := 60 * self.turns / rpm * rate_hz) >= MIN_SAMPLES:
                return _Plan(run.cursor, length, "cycle", rpm, load)
        return _Plan(
            run.cursor, max(round((run.window_s or FIXED_WINDOW_S) * run.stated_hz), MIN_SAMPLES), "fixed"
        )

    def _knows_speed(self, t_us: float, run: Run) -> bool:
        rpm = self.conditions.controller_rpm
        if self.speed.heard or not rpm.times_us:
            return self.speed.reaches(t_us)
        return rpm.is_settled(t_us, run.span.start_us, interpolated=True)

    def _speed_at(self, t_us: float, run: Run) -> tuple[float | None, float | None]:
        rpm, load = self.speed.at(t_us, run.span.start_us)
        if rpm is None:
            rpm = self.conditions.controller_rpm.interpolated_at(t_us, run.span.start_us)
        return rpm, load

    def _along_teeth(self, run: Run, t_us: int, rate_hz: float, cycle: Cycle) -> _Plan | None:
        if self.patient and not self.speed.reaches(cycle.start):
            return None
        start = run.cursor + (cycle.start - t_us) * rate_hz / SECOND
        length = max((cycle.end - cycle.start) * rate_hz / SECOND, run.cursor - start + MIN_SAMPLES)
        _, load = self.speed.at(cycle.start, run.span.start_us)
        return _Plan(start, length, "angle" if cycle.phased else "cycle", cycle.rpm, load)
