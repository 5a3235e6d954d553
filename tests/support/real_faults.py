"""Real recordings as the monitor would meet them: faults spliced onto healthy signal, and runs to failure."""

from itertools import pairwise

import numpy as np
import soundfile

from crankwatch.operators.pipeline import Pipeline
from crankwatch.schemas.config.fleet_file import Fleet
from crankwatch.schemas.signals import GRAVITY, SECOND, Frame
from crankwatch.schemas.tables.alerts import AlertRow

START_US = 946_684_800 * SECOND
FAULT_BURSTS = 30
RUNS = {
    "run-to-failure": (10, ["Bearing1_2", "Bearing2_1", "Bearing2_2", "Bearing3_1"]),
    "run-in": (20, ["Bearing1_7", "Bearing2_5", "Bearing3_2"]),
}
HEALTHY_FIRST_HALF = ["Bearing1_2", "Bearing3_1", "Bearing1_7", "Bearing2_5", "Bearing3_2"]


def alerts_of(messages, fleet=None):
    pipeline, rows = Pipeline(fleet or Fleet()), []
    for count, message in enumerate(messages):
        pipeline.push(message)
        rows += [row for row in pipeline.process() if type(row) is AlertRow] if count % 50 == 0 else []
    return rows + [row for row in pipeline.finish() if type(row) is AlertRow]


def _bursts(paths, seconds):
    parts = [soundfile.read(path, dtype="float32") for path in paths]
    signal, rate_hz = np.concatenate([samples for samples, _ in parts]), parts[0][1]
    size = round(seconds * rate_hz)
    return signal[: len(signal) // size * size].reshape(-1, size), rate_hz


def _pairs(data):
    for rpm in 1500, 2500, 3000:
        files = {
            name: [data / f"petrol-sound/{name}_{rpm}rpm.wav"]
            for name in ("normal", "lean", "rich", "spark_retard")
        }
        yield "petrol-sound", files, 0.25, {"rpm": rpm}
    for rpm in 800, 1000, 1200, 1400:
        names = "healthy", "ball", "inner_race", "outer_race"
        yield (
            "bearing-speeds",
            {name: [data / f"bearing-speeds/{name}_{rpm}.flac"] for name in names},
            0.5,
            {"rpm": rpm},
        )
    names = "Healthy", "Bearing", "Flywheel", "LIV", "LOV", "NRV", "Piston", "Riderbelt"
    files = {name: sorted((data / "compressor" / name).glob("*.wav")) for name in names}
    yield "compressor", files, 1.3, {"window_s": 0.4263}


def splices(data, matched):
    """The set, the fault, bursts 10 minutes apart, and the time of the first faulty one."""
    for source, files, seconds, speed in _pairs(data):
        (healthy, rate_hz), *faults = (_bursts(paths, seconds) for paths in files.values())
        for name, (faulty, _) in zip(list(files)[1:], faults, strict=True):
            gain = healthy.std() / faulty.std() if matched else np.float32(1)
            frames = [
                Frame("e", "x", START_US + n * 600 * SECOND, rate_hz, samples, **speed)
                for n, samples in enumerate([*healthy, *(gain * faulty[:FAULT_BURSTS])])
            ]
            yield source, name, frames, frames[len(healthy)].t_us


def runs_to_failure(data):
    """The name, the frames of both axes, and the times of the snapshots."""
    for folder, (every_s, names) in RUNS.items():
        for name in names:
            snapshots = (np.load(data / folder / f"{name}.npz")["acc_mg"] * (GRAVITY / 1000)).astype(
                np.float32
            )
            times_us = (START_US + np.arange(len(snapshots)) * every_s * SECOND).tolist()
            rpm = {"1": 1800, "2": 1650, "3": 1500}[name[7]]
            frames = [
                Frame("e", axis, t_us, 25_600, samples.copy(), rpm=rpm)
                for t_us, snapshot in zip(times_us, snapshots, strict=True)
                for axis, samples in zip("hv", snapshot.T, strict=True)
            ]
            yield name, frames, times_us


def severities(alerts, times_us):
    """After each snapshot: 0 with no alert open, 1 with a warning, and 2 with a critical one."""
    levels, found, alerts = {}, [], sorted(alerts, key=lambda row: row.time)
    for _, next_us in pairwise([*times_us, np.inf]):
        while alerts and alerts[0].time < next_us:
            row = alerts.pop(0)
            levels[row.id] = 0 if row.event == "cleared" else 1 + (row.severity == "critical")
        found.append(max(levels.values(), default=0))
    return np.array(found)
