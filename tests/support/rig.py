"""A machine that makes noise, and one engine's operators to listen to it."""

from itertools import zip_longest

import numpy as np
from scipy.signal import lfilter

from crankwatch.operators.crank.witness import NO_WITNESS
from crankwatch.operators.engine_state import EngineSettings, EngineState
from crankwatch.schemas.config.fleet_file import Fleet
from crankwatch.schemas.signals import SECOND, Diagnosis, Stopped, Window
from crankwatch.schemas.tables.alerts import ActionRow, AlertRow, StatusRow
from crankwatch.schemas.tables.signal import WindowRow

RAISED, WORSE = ("drift", "raised", "warning"), ("drift", "escalated", "critical")
HOUR, DAY = 3600, 86_400


class Rig:
    """Its cycles are long, to keep the tests quick."""

    RATE = 12_800.0

    def __init__(self, seed=0, fleet=None):
        self.state, self.fleet, self.rows = EngineState.new("g1"), fleet or Fleet(), []
        self.rng, self.now_us = np.random.default_rng(seed), 1_800_000_000 * SECOND

    @property
    def monitor(self):
        return self.state.monitor

    def windows(
        self,
        seconds,
        gain=1.0,
        rpm=600,
        load=0.8,
        channels="x",
        shape=None,
        quality="ok",
        every_s=0,
        cycles=1,
    ):
        """`gain` and `load` are numbers, or the ends of a ramp. `every_s` spaces bursts of `cycles`."""
        rpm = rpm and float(rpm)
        size = round(self.RATE * (120 / rpm if rpm else 0.1))
        step_us, cycles = round(size / self.RATE * SECOND), cycles if every_s else 1
        count, windows = round(seconds / (every_s or step_us / SECOND)), []
        loads = [None] * count if load is None else np.linspace(*np.broadcast_to(load, 2), count).tolist()
        for scale, load in zip(np.linspace(*np.broadcast_to(gain, 2), count), loads, strict=True):
            for start_us in range(self.now_us, self.now_us + cycles * step_us, step_us):
                for channel in channels:
                    samples = lfilter([scale], [1, -0.6], self.rng.standard_normal(size))
                    samples = (shape(samples) if shape else samples).astype(np.float32)
                    cut, rms = (
                        "cycle" if rpm else "fixed",
                        None if quality == "invalid" else float(samples.std()),
                    )
                    windows.append(
                        Window("g1", channel, start_us, self.RATE, samples, rpm, load, cut, rms, quality)
                    )
            self.now_us += round(every_s * SECOND) or step_us
        return windows

    def feed(self, events, diagnoses=(), cycles=()):
        """Give the rows of the windows."""
        pairs, settings = list(zip_longest(events, diagnoses)), EngineSettings(self.fleet, "g1")
        watched = self.state.watch(pairs, [(cycle, None, NO_WITNESS) for cycle in cycles], [], settings)
        watched.rows += self.state.record(watched)
        self.rows, self.kept = self.rows + watched.rows, [window for window, _ in watched.kept]
        return [row for row in watched.rows if type(row) is WindowRow]

    def run(self, seconds, *args, labels=None, model="m1", simulated=False, **options):
        """`labels` are what a model says of the windows, in rotation."""
        windows = self.windows(seconds, *args, **options)
        said = [labels[n % len(labels)] for n in range(len(windows))] if labels else []
        certainty = {"unknown": (None, "untrained speed")}
        return self.feed(
            windows,
            [Diagnosis(one, *certainty.get(one, (0.9, None)), None, model, simulated) for one in said],
        )

    def stand(self, seconds):
        self.feed([Stopped("g1", self.now_us), Stopped("g1", self.now_us + seconds * SECOND)])
        self.now_us += seconds * SECOND

    def act(self, action, **fields):
        alert = self.alerts[-1].id if self.alerts else None
        self.rows += self.state.apply(ActionRow("g1", self.now_us, "a", action, alert, **fields))

    def table(self, kind):
        return [row for row in self.rows if isinstance(row, kind)]

    @property
    def alerts(self):
        """All events but those that only renew an alert's figures."""
        return [row for row in self.table(AlertRow) if row.event != "updated"]

    @property
    def events(self):
        return [(row.kind, row.event, row.severity) for row in self.alerts]

    @property
    def open(self):
        """The severity of each open alert, by kind and cause."""
        latest = {row.id: row for row in sorted(self.table(AlertRow), key=lambda row: row.time)}
        return {f"{row.kind}/{row.cause}": row.severity for row in latest.values() if row.event != "cleared"}

    @property
    def status(self):
        return max(self.table(StatusRow), key=lambda row: row.time)

    @property
    def states(self):
        states = [row.state for row in self.table(StatusRow)]
        return [state for state, last in zip(states, [None, *states], strict=False) if state != last]
