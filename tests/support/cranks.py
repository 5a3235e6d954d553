"""Crank messages, and the cycles that a tracker finds in them."""

import numpy as np

from crankwatch.lab.simulator.designs import DIESEL
from crankwatch.lab.simulator.engine import SimulatedEngine
from crankwatch.operators.crank.tracker import CrankTracker
from crankwatch.schemas.signals import SECOND, Crank


def track(cranks, engine_type):
    tracker = CrankTracker()
    rows = [row for crank in cranks if crank.teeth_s is not None for row in tracker.push(crank, engine_type)]
    return rows + tracker.finish("e", engine_type)


def messages(teeth, cam=(), every_s=0.1, rpm=None):
    starts = np.arange(teeth[0] // every_s, teeth[-1] // every_s + 1) * every_s
    parts = (np.split(np.asarray(s, float), np.searchsorted(s, starts[1:])) for s in (teeth, cam))
    return [
        Crank("e", round(t * SECOND), rpm, None, a - round(t, 6), b - round(t, 6))
        for t, a, b in zip(starts, *parts, strict=True)
    ]


def simulate(steps, design=DIESEL, seed=3, **settings):
    engine = SimulatedEngine("e", design=design, seed=seed, sensors=[], start_us=0, **settings)
    return [crank for seconds, duty in steps for crank in engine.run(seconds, **duty)], list(engine.misfires)
