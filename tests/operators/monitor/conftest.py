from itertools import zip_longest

import numpy as np
import pytest
from scipy.signal import lfilter

from crankwatch.operators.monitor.monitor import Monitor
from crankwatch.schemas.config.fleet_file import Fleet
from crankwatch.schemas.signals import SECOND, Diagnosis, Window
from crankwatch.schemas.tables.alerts import AlertRow, StatusRow


class Rig:
    """A monitor, and a machine that makes noise for it. Its cycles are long, to keep the tests quick."""

    RATE = 12_800

    def __init__(self, seed=0, fleet=None):
        self.monitor, self.fleet, self.rows = Monitor("g1"), fleet or Fleet(), []
        self.rng, self.now_us, self.start_us = np.random.default_rng(seed), *[1_800_000_000 * SECOND] * 2
        self.noise = lfilter([1], [1, -0.6], self.rng.standard_normal(2**18)).astype(np.float32)

    def windows(
        self, seconds, gain=1.0, rpm=600, load=0.8, channels="x", shape=None, quality="ok", every_s=0
    ):
        """`gain` is a number, or the two ends of a ramp. `every_s` makes each window a snapshot."""
        size = round(self.RATE * (120 / rpm if rpm else 0.1))
        step_s = every_s or size / self.RATE
        windows = []
        for scale in np.linspace(*np.broadcast_to(gain, 2), round(seconds / step_s)):
            for channel in channels:
                samples = self.noise[self.rng.integers(len(self.noise) - size) :][:size] * np.float32(scale)
                samples = shape(samples).astype(np.float32) if shape else samples
                cut = "cycle" if rpm else "fixed"
                windows.append(
                    Window("g1", channel, self.now_us, self.RATE, samples, rpm, load, cut, 1, quality)
                )
            self.now_us += round(step_s * SECOND)
        return windows

    def feed(self, windows, diagnoses=()):
        settings, pairs = self.fleet.type_of("g1"), zip_longest(windows, diagnoses)
        assessments = [self.monitor.add(*pair, settings, self.rows) for pair in pairs]
        self.monitor.settle(self.rows)
        return assessments

    def run(self, seconds, *args, labels=None, model="m1", simulated=False, **options):
        """`labels` are what a model says of the windows, in rotation."""
        windows = self.windows(seconds, *args, **options)
        said = [labels[n % len(labels)] for n in range(len(windows))] if labels else []
        return self.feed(
            windows,
            [
                Diagnosis(
                    label,
                    *((None, "untrained speed") if label == "unknown" else (0.9, None)),
                    None,
                    model,
                    simulated,
                )
                for label in said
            ],
        )

    def stand(self, seconds):
        self.monitor.stopped(self.now_us, self.rows)
        self.now_us += seconds * SECOND
        self.monitor.stopped(self.now_us, self.rows)

    def table(self, kind):
        return [row for row in self.rows if isinstance(row, kind)]

    @property
    def alerts(self):
        return self.table(AlertRow)

    @property
    def events(self):
        return [(row.kind, row.event, row.severity) for row in self.alerts]

    @property
    def status(self):
        return self.table(StatusRow)[-1]

    @property
    def states(self):
        return [row.state for row in self.table(StatusRow)]


@pytest.fixture
def rig():
    return Rig()


@pytest.fixture(scope="session")
def new_rig():
    return Rig
