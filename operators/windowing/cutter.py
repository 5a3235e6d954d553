"""Cuts a run into windows, at the best level that the known speed allows."""

from typing import final

import msgspec

from ...schemas.limits import STOPPED_BELOW_RPM
from ...schemas.signals import SECOND, Cut, Piece, Stopped, Window
from .engine_readings import EngineReadings
from .frame_speeds import FrameSpeeds
from .quality import inspect
from .readings import Readings
from .run import Run
from .teeth import Teeth, ToothCycle

FIXED_WINDOW_S = 0.1
MIN_SAMPLES = 16
_CLOCK_STEP_US = 2_000
_TEETH_WAIT_US = SECOND  # for the cycle that tooth times are about to give

Source = Readings | Teeth | FrameSpeeds  # what a window can wait for


@final
class _Plan(msgspec.Struct, gc=False):
    """The next window: positions in the run, and its speed. No `cut` means standstill."""

    start: float
    length: float
    cut: Cut | None
    rpm: float | None = None


class Cutter(msgspec.Struct, gc=False):
    """`patient` waits for messages that could still change a window."""

    engine: str
    channel: str
    turns: int
    conditions: EngineReadings
    teeth: Teeth
    patient: bool

    def cut(self, run: Run, pieces: list[Piece]) -> Source | None:
        """Add the run's finished windows. Return the source that its next window waits for, if any."""
        loads, coolant, since_us = self.conditions.load, self.conditions.coolant_c, run.span.start_us
        while run.offset < run.length:
            t_us, rate_hz = run.clock()
            plan = self._plan(run, t_us, rate_hz)
            if type(plan) is not _Plan:
                return plan
            start, cut, start_us = plan.start, plan.cut, t_us
            if round(end := start + plan.length) > run.length:
                break
            if start != run.cursor:
                start_us += round((start - run.cursor) * SECOND / rate_hz)
            load = coolant_c = None
            if loads.times_us:
                load = loads.value_at(start_us, since_us, run.late, self.patient, False)
                if type(load) is Readings:
                    return load
            if coolant.times_us:
                coolant_c = coolant.value_at(start_us, since_us, run.late, self.patient, False)
                if type(coolant_c) is Readings:
                    return coolant_c
            if not run.cursor:  # it may have stood still during the gap
                pieces += self._stops_between(run.after_us, t_us)
            samples = run.take(start, end)
            if not cut and run.stopped_us is not None and start_us - run.stopped_us < SECOND:
                continue
            run.stopped_us = None if cut else start_us
            rms, quality = inspect(samples)
            window = Window(
                self.engine,
                self.channel,
                start_us,
                rate_hz,
                samples,
                plan.rpm,
                load,
                cut or "fixed",
                rms,
                quality,
                run.stated_hz,
                coolant_c,
            )
            pieces.append(window if cut else Stopped(self.engine, start_us, window))
        run.needs_samples = True
        return None

    def stops(self, times_us: list[int]) -> list[Stopped]:
        """Leaves out a time whose reading proved to be an outlier, or that a better source contradicts."""
        speeds = [(t_us, self.conditions.rpm_at(t_us, t_us, False, False) or 0) for t_us in times_us]
        return [
            Stopped(self.engine, t_us)
            for t_us, rpm in speeds
            if not isinstance(rpm, Readings) and rpm < STOPPED_BELOW_RPM
        ]

    def _stops_between(self, after_us: int, until_us: int) -> list[Stopped]:
        return self.stops([t_us for t_us in self.conditions.stops_us if after_us < t_us <= until_us])

    def _plan(self, run: Run, t_us: int, rate_hz: float) -> _Plan | Source:
        teeth = self.teeth
        if teeth.runs or teeth.waiting:
            # A cycle may start just behind the cursor, when the run's clock has stepped.
            cycle = teeth.cycle_from(t_us - min(_CLOCK_STEP_US, run.cursor * SECOND / rate_hz))
            if cycle and cycle.start_us - t_us < cycle.end_us - cycle.start_us:
                return _along_teeth(run, t_us, rate_hz, cycle)
            is_followed = cycle and cycle.start_us - t_us < _TEETH_WAIT_US
            if self.patient and not is_followed and not teeth.is_settled(t_us + _TEETH_WAIT_US, run.late):
                return teeth
        rpm = self._rpm_after(run, t_us, 0)
        if type(rpm) is Readings or type(rpm) is FrameSpeeds:
            return rpm
        if rpm is not None and rpm < STOPPED_BELOW_RPM:
            return _Plan(run.cursor, max(FIXED_WINDOW_S * rate_hz, MIN_SAMPLES), None)
        if rpm is not None:  # the speed at a cycle's middle is its mean, to second order
            middle_rpm = self._rpm_after(run, t_us, 30 * self.turns / rpm)
            if type(middle_rpm) is Readings or type(middle_rpm) is FrameSpeeds:
                return middle_rpm
            rpm = middle_rpm if middle_rpm and STOPPED_BELOW_RPM <= middle_rpm < 2 * rpm else rpm
            if (length := 60 * self.turns / rpm * rate_hz) >= MIN_SAMPLES:
                return _Plan(run.cursor, length, "cycle", rpm)
        length = max(round((run.window_s or FIXED_WINDOW_S) * run.stated_hz), MIN_SAMPLES)
        return _Plan(run.cursor, length, "fixed")

    def _rpm_after(self, run: Run, t_us: int, seconds: float) -> float | Readings | FrameSpeeds | None:
        """The speed this long after the cursor, which is at `t_us`, or the source to wait for."""
        if run.speeds.values:
            counted_us = run.counted_us(run.cursor + seconds * run.marks[0].rate_hz)
            if self.patient and not run.speeds.is_settled(counted_us):
                return run.speeds
            if (rpm := run.speeds.at(counted_us)) is not None:
                return rpm
        if seconds:
            t_us += round(seconds * SECOND)
        return self.conditions.rpm_at(t_us, run.span.start_us, run.late, self.patient)


def _along_teeth(run: Run, t_us: int, rate_hz: float, cycle: ToothCycle) -> _Plan:
    start = run.cursor + (cycle.start_us - t_us) * rate_hz / SECOND
    length = max((cycle.end_us - cycle.start_us) * rate_hz / SECOND, run.cursor - start + MIN_SAMPLES)
    return _Plan(start, length, "angle" if cycle.phased else "cycle", cycle.rpm)
