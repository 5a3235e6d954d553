"""A simulated engine, as the messages that its sensors send."""

import math
from collections import deque
from collections.abc import Iterator, Sequence
from typing import Literal

import numpy as np

from ...common.errors import InputError
from ...schemas.signals import SECOND, Crank, Frame, Message
from .combustion import Point
from .conditions import Condition, parse_condition
from .designs import DIESEL, Design
from .machine import Machine, Trace

Speed = Literal["rpm", "teeth", "cam"]

FRAMES_PER_S = 10
START_US = 946_684_800 * SECOND  # 2000-01-01
WARMING_S, COOLING_S = 240, 1800
RAMP_S = 5  # from standstill to rated speed
CRANKING = 0.1  # of rated speed: the starter reaches it at once, and below it the engine stalls
LOAD_PER_S = 1


class SimulatedEngine:
    """An engine that carries on from call to call. The same seed and calls give the same messages.

    `seed` also fixes this engine's tolerances. `sensors` are names from the design, by default its first.
    `speed` is what crank messages hold: the mean, tooth times too, or tooth times and the cam mark.
    """

    def __init__(
        self,
        name: str,
        *,
        design: Design = DIESEL,
        seed: int = 0,
        rate_hz: float = 25_600,
        sensors: Sequence[str] | None = None,
        start_us: int = START_US,
        speed: Speed = "cam",
        cold: bool = False,
    ) -> None:
        self.sensors = list(design.sensors)[:1] if sensors is None else list(dict.fromkeys(sensors))
        if unknown := [sensor for sensor in self.sensors if sensor not in design.sensors]:
            raise InputError(
                f"the {design.name} has no sensor {unknown[0]!r}: use {', '.join(design.sensors)}"
            )
        if not 1000 <= rate_hz <= 200_000:
            raise InputError(f"can't simulate a rate of {rate_hz:g} Hz: give one from 1,000 to 200,000")
        self.name, self.design, self.engine_type, self.rate_hz = name, design, design.engine_type, rate_hz
        self.misfires: deque[tuple[int, int]] = deque(maxlen=100_000)  # top dead centre (µs), cylinder
        self._machine = Machine(design, self.sensors, rate_hz, seed)
        self._start_us, self.speed, self._cold = start_us, speed, float(cold)
        self._frame = 0
        self._rpm = self._load = 0.0
        self._watched = False

    @property
    def now_us(self) -> int:
        """The time of the next message."""
        return self._start_us + self._frame * SECOND // FRAMES_PER_S

    def run(
        self, seconds: float, *, rpm: float = 1600, load: float = 1.0, condition: str | Condition = "healthy"
    ) -> Iterator[Message]:
        """Run for a whole number of 100 ms frames, as the messages are taken.

        Speed and load ramp to their new values. The first run, and one after `skip`, finds them reached.
        """
        return self._run(round(seconds * FRAMES_PER_S), rpm, load, self.check(rpm, load, condition))

    def check(self, rpm: float, load: float, condition: str | Condition) -> Condition:
        """Refuse what this engine can't do."""
        lowest, highest = CRANKING * self.design.rated_rpm, 1.2 * self.design.rated_rpm
        if not (rpm == 0 or lowest <= rpm <= highest):
            raise InputError(
                f"the {self.design.name} can't run at {rpm:g} rpm: give 0, or {lowest:g} to {highest:g}"
            )
        if not 0 <= load <= 1:
            raise InputError(f"a load of {load:g} is out of range: give one from 0 to 1")
        if isinstance(condition, str):
            condition = parse_condition(condition, self.design.faults)
        for cylinder in np.atleast_1d(condition.cylinder):
            if not 1 <= cylinder <= len(self.engine_type.firing_order):
                raise InputError(f"the {self.design.name} has no cylinder {cylinder}")
        return condition

    def skip(self, seconds: float, *, running: bool | None = None) -> None:
        """Let time pass unrecorded, as between bursts, running or standing as before unless told."""
        self._pass(round(seconds * FRAMES_PER_S), self._rpm > 0 if running is None else running)
        self._watched = False

    def _run(self, frames: int, rpm: float, load: float, condition: Condition) -> Iterator[Message]:
        if not self._watched:
            self._rpm, self._load, self._watched = rpm, load, True
            self._machine.crankshaft.spin_at(rpm)
            self._advance(round(self.rate_hz), rpm, condition)  # let the speed controller settle
        while frames > 0:
            count = min(frames, FRAMES_PER_S) if (self._rpm, self._load) == (rpm, load) else 1
            bounds = np.round((self._frame + np.arange(count + 1)) * self.rate_hz / FRAMES_PER_S).astype(int)
            self._load = _toward(self._load, load, LOAD_PER_S / FRAMES_PER_S)
            messages = self._messages(self._advance(bounds[-1] - bounds[0], rpm, condition), bounds.tolist())
            self._pass(count, self._rpm > 0)
            frames -= count
            yield from messages

    def _advance(self, samples: int, rpm: float, condition: Condition) -> Trace:
        cranking = CRANKING * self.design.rated_rpm
        if rpm and not self._rpm:
            self._rpm = cranking
            self._machine.crankshaft.spin_at(cranking)
        before = self._rpm
        after = _toward(before, rpm, self.design.rated_rpm / RAMP_S / FRAMES_PER_S)
        self._rpm = after if after >= cranking else 0.0
        point = Point(max(self._rpm, cranking), self._load, self._cold, condition)
        return self._machine.advance(samples, point, before, self._rpm)

    def _pass(self, frames: int, running: bool) -> None:
        self._frame += frames
        kept = math.exp(-frames / FRAMES_PER_S / (WARMING_S if running else COOLING_S))
        self._cold = self._cold * kept if running else 1 - (1 - self._cold) * kept

    def _messages(self, trace: Trace, bounds: list[int]) -> list[Message]:
        times_us = [self._start_us + round(index / self.rate_hz * SECOND) for index in bounds]
        self.misfires.extend((times_us[0] + round(s * SECOND), number) for s, number in trace.misfires)
        places = np.array(bounds) - bounds[0]
        starts_s = places / self.rate_hz
        rpms = (np.diff(trace.angle_deg[places]) / np.diff(starts_s) / 6).tolist()
        teeth, cam = (np.split(s, np.searchsorted(s, starts_s[1:-1])) for s in (trace.teeth_s, trace.cam_s))
        messages: list[Message] = []
        for n, rpm in enumerate(rpms):
            crank = Crank(self.name, times_us[n], rpm, self._load if rpm else 0.0)
            if self.speed != "rpm" and len(teeth[n]):
                crank.teeth_s = np.maximum(teeth[n] - starts_s[n], 0)
                crank.cam_s = np.maximum(cam[n] - starts_s[n], 0) if self.speed == "cam" else None
            messages.append(crank)
            for sensor, vibration in zip(self.sensors, trace.vibration, strict=True):
                samples = vibration[places[n] : places[n + 1]].astype(np.float32)
                messages.append(
                    Frame(self.name, sensor, times_us[n], self.rate_hz, samples, bounds[n], simulated=True)
                )
        return messages


def _toward(value: float, target: float, step: float) -> float:
    return target if abs(target - value) <= step else value + math.copysign(step, target - value)
