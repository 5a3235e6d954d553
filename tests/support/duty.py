"""Lives of simulated engines, each with a warm-up, a wander and a pattern of load of its own."""

import numpy as np

from crankwatch.lab.simulator import engine as simulator
from crankwatch.lab.simulator.designs import DESIGNS, DIESEL
from crankwatch.schemas.signals import SECOND, Crank, Frame

HOUR, DAY = 3600, 86_400
MODES = {  # seconds of signal, and from one piece's start to the next
    "stream": (60, 60),
    "2 s every 10 minutes": (2, 600),
    "1 s an hour": (1, HOUR),
    "standby": (60, 60),
}
LOADS = "steady", "steps", "daily", "walk"


class Life:
    """A genset: one speed with some droop, and a load that moves in one of four ways."""

    def __init__(self, seed, mode, design=None, speed=None, sends_load=None):
        self.rng = rng = np.random.default_rng(seed)
        self.mode, self.design = mode, design or rng.choice([DIESEL, DIESEL, *DESIGNS.values()])
        sensor, speed = (
            str(rng.choice(list(self.design.sensors))),
            speed or str(rng.choice(["rpm", "rpm", "cam"])),
        )
        self.engine = simulator.SimulatedEngine(
            "e", design=self.design, seed=seed, sensors=[sensor], speed=speed, cold=True
        )
        self.rpm, self.droop = (
            float(rng.choice(self.design.speeds_rpm[1:] or self.design.speeds_rpm)),
            rng.choice([0, 0.04]),
        )
        self.sends_load = rng.random() < 0.75 if sends_load is None else sends_load
        self.loading, self.load = str(rng.choice(LOADS)), rng.uniform(0.2, 1)
        self.warming_s, self.wander, self.wander_s = (
            120 * 15 ** rng.random(),
            rng.uniform(0.02, 0.08),
            120 * 700 ** rng.random(),
        )
        self.level, self.ran_s, self.left_s = rng.normal(), 0.0, 0.0

    def __str__(self):
        about = f"{self.design.name} {self.engine.sensors[0]} {self.engine.speed}, {self.loading} load"
        about += "" if self.sends_load else " (not sent)"
        return f"{about}, warms in {self.warming_s:.0f} s, wander {self.wander:.0%}"

    def run(self, hours, condition="healthy"):
        """The messages of so many running hours."""
        simulator.WARMING_S = self.warming_s
        (seconds, every_s), until_s = MODES[self.mode], self.ran_s + hours * HOUR
        while self.ran_s < until_s:
            if self.left_s <= 0:
                yield from self._rest()
            self._change_load(every_s)
            rpm = min(self.rpm * (1 + self.droop * (0.5 - self.load)), 1.19 * self.design.rated_rpm)
            yield from self._as_sent(
                self.engine.run(seconds, rpm=rpm, load=self.load, condition=condition), every_s
            )
            if every_s > seconds:
                self.engine.skip(every_s - seconds)
            self.ran_s, self.left_s = self.ran_s + every_s, self.left_s - every_s

    def _rest(self):
        """A stop between runs. A sensor that sends bursts sees neither the stop nor the start."""
        engine, rng, streams = self.engine, self.rng, MODES[self.mode][0] == MODES[self.mode][1]
        if streams and self.ran_s:
            yield from self._as_sent(engine.run(8, rpm=0), 0)
        if self.mode == "standby":
            engine.skip(7 * DAY, running=False)
            self.left_s, self.load = 60 * rng.integers(5, 21), rng.uniform(0.2, 1)
        else:
            engine.skip(300 * 288 ** rng.random(), running=False)
            self.left_s = rng.uniform(0.5, 3) * HOUR if streams else rng.uniform(4, 100) * HOUR
        if streams:
            yield from self._as_sent(engine.run(2, rpm=0), 0)
        else:
            engine.skip(rng.uniform(0, MODES[self.mode][1]), running=True)

    def _change_load(self, after_s):
        if self.loading == "steps" and self.rng.random() < min(after_s / 300, 0.4):
            self.load = self.rng.uniform(0.1, 1)
        elif self.loading == "daily":
            self.load = (
                0.6 + 0.3 * np.sin(2 * np.pi * self.engine.now_us / SECOND / DAY) + self.rng.normal(0, 0.02)
            )
        elif self.loading == "walk":
            self.load += self.rng.normal(0, 0.15 * np.sqrt(after_s / HOUR))
        self.load = float(np.clip(self.load, 0.1, 1))

    def _as_sent(self, messages, after_s):
        kept = np.exp(-after_s / self.wander_s)
        self.level = kept * self.level + np.sqrt(1 - kept**2) * self.rng.normal()
        for message in messages:
            if isinstance(message, Frame):
                message.samples *= np.float32(1 + self.wander * np.clip(self.level, -3, 3))
            elif isinstance(message, Crank) and not self.sends_load:
                message.load = None
            yield message
