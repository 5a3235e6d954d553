"""Simulated engines under the pipeline, and the causes that it gives for their `fault` alerts."""

import copy
import os
from pathlib import Path

import numpy as np
from msgspec.structs import asdict

from crankwatch.operators.events.alignment import align, lags
from crankwatch.operators.events.gates import find_gates
from crankwatch.operators.events.look import CYCLES, mode_energy
from crankwatch.operators.events.measuring import measure
from crankwatch.operators.pipeline import Pipeline
from crankwatch.schemas.config.engine import EngineType
from crankwatch.schemas.config.fleet_file import Engine, Fleet, TypeSettings
from crankwatch.schemas.signals import Crank
from crankwatch.schemas.tables.alerts import AlertRow, CauseRow

DIESEL_RATE_HZ = 10_000


def fleet_of(engine_type):
    return Fleet(types={"t": TypeSettings(**asdict(engine_type))}, engines={"e": Engine("t")})


class Watched:
    """An engine named "e", with default settings and no model."""

    def __init__(self, engine, sends_load=True):
        self.engine, self.sends_load, self.rows = engine, sends_load, []
        self.pipeline = Pipeline(fleet_of(engine.engine_type))

    def fork(self):
        """The same engine with the same history, and no rows yet."""
        other = Watched(copy.deepcopy(self.engine), self.sends_load)
        other.pipeline = Pipeline(self.pipeline.fleet, engines=copy.deepcopy(self.pipeline.engines))
        return other

    def feed(self, messages):
        for message in messages:
            if not self.sends_load and isinstance(message, Crank):
                message.load = None
            self.pipeline.push(message)
        self.rows += self.pipeline.process()
        return self

    def stream(self, seconds, **duty):
        return self.feed(self.engine.run(seconds, **duty))

    def bursts(self, count, **duty):
        """Of 2 s, every 10 minutes."""
        for _ in range(count):
            self.stream(2, **duty)
            self.engine.skip(598)
        return self

    def finish(self):
        self.rows += self.pipeline.finish()
        return self

    def alerts(self, event="raised"):
        return [r for r in self.rows if isinstance(r, AlertRow) and (r.kind, r.event) == ("fault", event)]

    def causes(self):
        """The cylinder, part and certainty of each."""
        faults = {row.id for row in self.rows if isinstance(row, AlertRow) and row.kind == "fault"}
        return {
            (r.cylinder, r.part, r.certain)
            for r in self.rows
            if isinstance(r, CauseRow) and r.alert in faults
        }


def diesel_cycles(rpm, channel):
    """The cycles of one of the real diesel's five accelerometers."""
    path = Path(os.environ["CRANKWATCH_DATA"], "diesel-vibration", f"{rpm}.csv")
    samples, size = (
        np.loadtxt(path, "f4", delimiter=",", skiprows=1, usecols=channel),
        120 / rpm * DIESEL_RATE_HZ,
    )
    return [samples[round(n * size) : round((n + 1) * size)] for n in range(int(len(samples) / size))]


def envelopes_of(cycles, rate_hz=DIESEL_RATE_HZ):
    return np.sqrt([mode_energy(cycle, rate_hz, rate_hz) for cycle in cycles])


def _with_impact_changed(cycle, angle_deg, later_deg, louder_db):
    """The signal within 40° of this angle from the start is moved and scaled, and fades into the rest."""
    size = len(cycle)
    apart_deg = (np.arange(size) * 720 / size - angle_deg + 360) % 720 - 360
    share = np.clip((40 - np.abs(apart_deg)) / 15, 0, 1)
    fine = np.fft.irfft(np.fft.rfft(cycle), 16 * size) * 16
    moved = fine[np.rint(16 * (np.arange(size) - share * later_deg * size / 720)).astype(int) % (16 * size)]
    return (moved * 10 ** (share * louder_db / 20)).astype("f4")


def _gates_and_template(envelopes):
    first = align(envelopes[:CYCLES])
    return find_gates(first, EngineType(), phased=False), first.mean(axis=0)


def halves(rpm, channel):
    """The events in the two halves of a real recording."""
    envelopes = envelopes_of(diesel_cycles(rpm, channel))
    gates, template = _gates_and_template(envelopes)
    return [measure(align(half, template), gates, 720) for half in np.array_split(envelopes, 2)]


def changed_impacts(rpm, later_deg, louder_db):
    """Change each impact of the first accelerometer in turn, in the second half. Gives what is measured."""
    cycles = diesel_cycles(rpm, 0)
    envelopes, half, changes = envelopes_of(cycles), len(cycles) // 2, []
    gates, template = _gates_and_template(envelopes)
    before, starts_deg = (
        measure(align(envelopes[:half], template), gates, 720),
        30 + 2 * lags(envelopes, template),
    )
    for n, gate in enumerate(gates):
        changed = [
            _with_impact_changed(cycle, start_deg + gate.angle_deg, later_deg, louder_db)
            for cycle, start_deg in zip(cycles[half:], starts_deg[half:], strict=True)
        ]
        after = measure(align(envelopes_of(changed), template), gates, 720)
        changes.append(
            (after.angle_deg[n] - before.angle_deg[n], after.strength_db[n] - before.strength_db[n])
        )
    return np.array(changes).T
