"""Drift alerts beside river's stock detectors: real runs to failure, and simulated engines.

    python -m benchmarks.drift [failures] [faults] [bursts] [streams] [cost] [--scale 0.1]

`failures` needs CRANKWATCH_DATA. Every part feeds whole waveforms to the pipeline, with default settings.
"""

import argparse
import copy
import os
import time
from pathlib import Path

import msgspec
import numpy as np
from river.drift import ADWIN, PageHinkley

from crankwatch.lab.simulator.designs import DESIGNS, DIESEL
from crankwatch.lab.simulator.engine import SimulatedEngine
from crankwatch.lab.training.train import train
from crankwatch.operators.monitor.monitor import Monitor
from crankwatch.operators.pipeline import Pipeline
from crankwatch.operators.windowing.windower import cut_windows
from crankwatch.schemas.config.fleet_file import Engine, Fleet, TypeSettings
from crankwatch.schemas.packing import pack
from crankwatch.schemas.signals import GRAVITY, SECOND, Frame, Window
from crankwatch.schemas.tables.alerts import AlertRow
from crankwatch.schemas.tables.signal import WindowRow

RUNS_RPM = {"1": 1800, "2": 1650, "3": 1500}
START_US = 946_684_800 * SECOND


class Watched:
    """One engine's pipeline, and stock detectors on each channel's RMS in dB."""

    def __init__(self, design=None, model=None):
        kind = TypeSettings(**msgspec.structs.asdict(design.engine_type)) if design else TypeSettings()
        self.pipeline = Pipeline(Fleet(types={"t": kind}, engines={"e": Engine("t")}), model)
        self.alerts, self.detectors = [], {}
        self.stock = {"ADWIN": [], "PageHinkley": []}
        self.windows = self.judged = 0

    def feed(self, messages):
        for count, message in enumerate(messages):
            self.pipeline.push(message)
            if count % 200 == 199:
                self._take(self.pipeline.process())
        self._take(self.pipeline.process())
        return self

    def finish(self):
        self._take(self.pipeline.finish())
        return self

    def _take(self, rows):
        for row in rows:
            if isinstance(row, AlertRow) and row.event != "cleared":
                self.alerts.append(row)
            elif isinstance(row, WindowRow) and row.rms:
                self.windows += 1
                self.judged += row.health is not None
                if row.channel not in self.detectors:
                    self.detectors[row.channel] = ADWIN(), PageHinkley()
                for detector, times in zip(self.detectors[row.channel], self.stock.values(), strict=True):
                    detector.update(20 * np.log10(row.rms))
                    if detector.drift_detected:
                        times.append(row.start)


def doubled_for_good(snapshots):
    """The snapshot from which RMS stays above twice that of the first tenth of life, by medians of 5."""
    rms = snapshots.std(axis=1)
    smooth = np.median(np.lib.stride_tricks.sliding_window_view(np.pad(rms, 2, "edge"), 5), axis=1)
    return int(np.flatnonzero(smooth < 2 * np.median(rms[: len(rms) // 10]))[-1]) + 1


def failures(_):
    print("| Run | Axes | rpm | Snapshots | Doubled | Alerts | Warning | Critical | ADWIN | PageHinkley |")
    for path in sorted(Path(os.environ["CRANKWATCH_DATA"], "run-to-failure").glob("*.npz")):
        snapshots = (np.load(path)["acc_mg"] * (GRAVITY / 1000)).astype(np.float32)
        for axes in [0], [1], [0, 1]:
            for rpm in RUNS_RPM[path.stem[7]], None:
                frames = (
                    Frame(
                        "e", str(axis), START_US + n * 10 * SECOND, 25_600, snapshot[:, axis].copy(), rpm=rpm
                    )
                    for n, snapshot in enumerate(snapshots)
                    for axis in axes
                )
                seen = Watched().feed(frames).finish()
                warnings, criticals = (
                    ", ".join(
                        str((a.time - START_US) // (10 * SECOND)) for a in seen.alerts if a.severity == s
                    )
                    for s in ("warning", "critical")
                )
                doubled = min(doubled_for_good(snapshots[..., axis]) for axis in axes)
                cells = [path.stem, "+".join("HV"[axis] for axis in axes), rpm, len(snapshots), doubled]
                cells += [
                    len({a.id for a in seen.alerts}),
                    warnings,
                    criticals,
                    *map(len, seen.stock.values()),
                ]
                print("|", " | ".join(map(str, cells)), "|", flush=True)


def wandering(messages, rng):
    """Scale the level by a slow wander: 5% standard deviation, held within 15%, over minutes to hours."""
    memory_s, level, last_us = 120 * 60 ** rng.random(), rng.normal(), None
    for message in messages:
        if isinstance(message, Frame):
            kept = np.exp(-(message.t_us - (last_us or message.t_us)) / SECOND / memory_s)
            level, last_us = kept * level + np.sqrt(1 - kept**2) * rng.normal(), message.t_us
            message.samples *= np.float32(1 + 0.05 * np.clip(level, -3, 3))
        yield message


def some_engine(seed, rng):
    design = rng.choice([DIESEL, DIESEL, *DESIGNS.values()])
    sensor, speed = rng.choice(list(design.sensors)), rng.choice(["rpm", "rpm", "teeth", "cam"])
    engine = SimulatedEngine(
        "e", design=design, seed=seed, sensors=[str(sensor)], speed=str(speed), cold=True
    )
    speeds = rng.choice(design.speeds_rpm, 2)
    return engine, lambda: {"rpm": rng.choice(speeds) * rng.normal(1, 0.007), "load": rng.uniform(0.2, 1)}


def streaming(engine, duty, rng, hours):
    """Cold starts, a new speed or load every few minutes, and stops of 5 minutes to a day."""
    for _ in range(round(2 * hours)):
        for seconds in rng.dirichlet([2] * 10) * 1800:
            yield from engine.run(seconds, **duty())
        yield from engine.run(8, rpm=0)
        engine.skip(300 * 288 ** rng.random(), running=False)
        yield from engine.run(1, rpm=0)


def bursting(engine, duty, rng, hours):
    """Two seconds every ten minutes, in shifts of about 8 running hours with unseen starts between them."""
    point = duty()
    for _ in range(6 * hours):
        if rng.random() < 1 / 48:
            engine.skip(rng.uniform(3600, 57_600), running=False)
            engine.skip(rng.uniform(0, 600), running=True)
        point = duty() if rng.random() < 1 / 3 else point
        yield from engine.run(2, **point)
        engine.skip(598)


def healthy(life, engines, hours, first_seed):
    alerts, adwin, hinkley, windows, judged = np.zeros(5, int)
    for seed in range(first_seed, first_seed + engines):
        rng = np.random.default_rng(seed)
        engine, duty = some_engine(seed, rng)
        seen = Watched(engine.design).feed(wandering(life(engine, duty, rng, hours), rng)).finish()
        print(f"  {engine.design.name} {seed}:", *[a.message for a in seen.alerts] or ["quiet"], flush=True)
        alerts += len({alert.id for alert in seen.alerts})
        adwin, hinkley = adwin + len(seen.stock["ADWIN"]), hinkley + len(seen.stock["PageHinkley"])
        windows, judged = windows + seen.windows, judged + seen.judged
    print(f"{engines} simulated engines, {engines * hours} running hours, {windows:,} windows", end=", ")
    print(f"{judged / windows:.0%} with a baseline. Alerts: {alerts}; ADWIN {adwin}; PageHinkley {hinkley}")


def bursts(scale):
    healthy(bursting, max(1, round(20 * scale)), 150, 1000)


def streams(scale):
    healthy(streaming, max(1, round(10 * scale)), 2, 2000)


def points_of(design):
    speeds = design.speeds_rpm[1:-1] or design.speeds_rpm
    return [{"rpm": speeds[n % len(speeds)], "load": load} for n, load in enumerate([1.0, 0.5, 0.75])]


def trained(design):
    windows, labels = [], []
    for seed in range(100, 104):
        for point in points_of(design):
            for label in design.labels:
                engine = SimulatedEngine(str(seed), design=design, seed=seed, speed="rpm")
                list(engine.run(1, condition=label, **point))
                cycles = list(cut_windows(engine.run(3, condition=label, **point), Fleet()))
                windows, labels = windows + cycles, labels + [label] * len(cycles)
    return train(windows, labels, simulated=True)


def delays(design, speed, model, seed):
    """Seconds from each fault's onset to its first alert, after five healthy minutes from a cold start."""
    point = points_of(design)[seed % 3]
    engine = SimulatedEngine("e", design=design, seed=seed, speed=speed, cold=True)
    before = Watched(design, model).feed(engine.run(300, **point))
    found = {}
    for label in design.labels:
        seen, later = Watched(design, model), copy.deepcopy(engine)
        seen.pipeline = Pipeline(seen.pipeline.fleet, model, copy.deepcopy(before.pipeline.engines))
        while not seen.alerts and later.now_us < engine.now_us + 60 * SECOND:
            seen.feed(later.run(10, condition=label, **point))
        found[label] = [(alert.time - engine.now_us) / SECOND for alert in seen.alerts[:1]]
    found["healthy"] += [0.0] * len(before.alerts)
    return found


def faults(scale):
    seeds = range(3000, 3000 + max(1, round(6 * scale)))
    for design in DESIGNS.values():
        setups = [("rpm", None), ("cam", None), ("rpm", trained(design))]
        runs = [[delays(design, *setup, seed) for seed in seeds] for setup in setups]
        print(
            f"| Simulated {design.name}, {len(seeds)} engines | rpm only | Teeth and cam | rpm and a model |"
        )
        for label in runs[0][0]:
            found = [[delay for run in setup for delay in run[label]] for setup in runs]
            cells = [f"{len(s)}, in {np.median(s):.0f} s (at most {max(s):.0f})" if s else "0" for s in found]
            if label == "healthy":
                cells = [f"{len(false)} false alerts" for false in found]
            print(f"| {label} |", " | ".join(cells), "|", flush=True)


def cost(_):
    engine = SimulatedEngine("e", speed="rpm")
    signal = np.concatenate([m.samples for m in engine.run(60) if isinstance(m, Frame)])
    for size in 523, 1920, 1931, 4391:
        cycles = signal[: len(signal) // size * size].reshape(-1, size)
        windows = [
            Window(
                "e",
                "x",
                round(n * size / 25_600 * SECOND),
                25_600.0,
                cycles[n % len(cycles)],
                120 * 25_600 / size,
                1.0,
            )
            for n in range(8000)
        ]
        took_s = []
        for _ in range(4):
            monitor, settings, began_s = Monitor("e"), TypeSettings(), time.process_time()
            for window in windows:
                monitor.add(window, None, settings, [])
                monitor.settle([])
            took_s.append(time.process_time() - began_s)
        print(f"{size} samples: {min(took_s) / 8000 * 1e6:.1f} µs a window, {len(pack(monitor)):,} bytes")


if __name__ == "__main__":
    parts = {part.__name__: part for part in (failures, faults, bursts, streams, cost)}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("parts", nargs="*", help=", ".join(parts))
    parser.add_argument("--scale", type=float, default=1.0, help="of the number of simulated engines")
    arguments = parser.parse_args()
    for name in arguments.parts or parts:
        print(f"\n## {name}")
        parts[name](arguments.scale)
