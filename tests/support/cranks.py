"""Crank messages, and the cycles that a tracker finds in them."""

import numpy as np
from msgspec.structs import replace

from crankwatch.lab.recordings.inputs import open_recordings
from crankwatch.lab.simulator.designs import DIESEL
from crankwatch.lab.simulator.engine import SimulatedEngine
from crankwatch.operators.crank.tracker import CrankTracker
from crankwatch.schemas.config.engine import EngineType
from crankwatch.schemas.config.fleet_file import Fleet
from crankwatch.schemas.signals import SECOND, Crank


def track(cranks, engine_type, tracker=None):
    tracker = tracker or CrankTracker()
    found = [one for crank in cranks if crank.teeth_s is not None for one in tracker.push(crank, engine_type)]
    return [counted.judged()[0] for counted in found + tracker.finish("e", engine_type)]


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


def with_firing(design, order, angles_deg=()):
    """An engine with the same cylinders, but as many as fire in this order."""
    scale = len(order) / len(design.engine_type.firing_order)
    kind = replace(design.engine_type, cylinders=None, firing_order=order, firing_angles_deg=angles_deg)
    inertia_kgm2 = design.inertia_kgm2 * max(scale, 0.7)
    return replace(design, engine_type=kind, litres=design.litres * scale, inertia_kgm2=inertia_kgm2)


def single_cylinder_cycles(paths):
    """The cycles in clips of the real single-cylinder engine, taken as bursts 10 minutes apart."""
    recordings = (
        open_recordings([path], fleet=Fleet(), channel=["1"], tacho="2", pulses=60)[0] for path in paths
    )
    cranks = [
        replace(message, t_us=message.t_us + 600 * n * SECOND)
        for n, recording in enumerate(recordings)
        for message in recording.messages()
        if isinstance(message, Crank)
    ]
    return track(cranks, EngineType(cylinders=1))
