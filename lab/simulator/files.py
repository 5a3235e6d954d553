"""Labelled recordings of simulated engines, with their manifest."""

import csv
from collections.abc import Iterable, Sequence
from contextlib import ExitStack
from itertools import product
from pathlib import Path

import numpy as np
import soundfile

from ...common.errors import InputError
from ...common.progress import OnProgress, silent
from ...schemas.signals import SECOND, SIMULATOR, Crank, Frame
from .engine import SimulatedEngine
from .fleets import Duty, write_fleet_file

PAUSE_S = 60  # between one engine's recordings
PULSE_S = 1e-5  # length of a tooth or cam pulse in a capture
COLUMNS = ("path", "label", "engine", "channel", "rpm", "load", "unit", "start", "crank", "simulated")


def write_recordings(
    engines: Sequence[SimulatedEngine],
    duties: Sequence[Duty],
    seconds: float,
    folder: Path,
    progress: OnProgress = silent,
) -> Path:
    """Record each engine at each duty, and return the manifest. Beside it is fleet.toml."""
    for duty in duties:
        engines[0].check(*duty)
    if folder.exists() and any(folder.iterdir()):
        raise InputError(
            f"{folder} is not empty, and simulated recordings must not mix in: choose a new folder"
        )
    rows, runs = [], list(product(engines, dict.fromkeys(duties)))
    for done, (engine, duty) in enumerate(runs):
        (folder / engine.name).mkdir(parents=True, exist_ok=True)
        stem = f"{engine.name}/{duty.condition}_{duty.rpm:g}rpm_{duty.load:g}load"
        waves = {sensor: f"{stem}_{sensor}.wav" for sensor in engine.sensors}
        capture = f"{stem}_crank.csv" if engine.speed != "rpm" and duty.rpm else ""
        start_us = engine.now_us
        with ExitStack() as stack:
            files = {
                sensor: stack.enter_context(
                    soundfile.SoundFile(folder / name, "w", round(engine.rate_hz), 1, "FLOAT")
                )
                for sensor, name in waves.items()
            }
            for file in files.values():
                file.software = SIMULATOR
            edges = stack.enter_context((folder / capture).open("w")) if capture else None
            if edges:
                edges.write("time,crank,cam\n0,0,0\n")
            for message in engine.run(seconds, rpm=duty.rpm, load=duty.load, condition=duty.condition):
                after_s = (message.t_us - start_us) / SECOND
                if isinstance(message, Frame):
                    files[message.channel].write(message.samples)
                elif edges and isinstance(message, Crank):
                    edges.writelines(_level_changes(message, after_s))
                progress("Simulating", (done + after_s / seconds) / len(runs))
        engine.skip(PAUSE_S)
        start = f"{np.datetime64(start_us, 'us')}Z"
        rows += [
            (name, duty.condition, engine.name, sensor, duty.rpm, duty.load, "m/s2", start, capture, "true")
            for sensor, name in waves.items()
        ]
    write_fleet_file(engines, folder / "fleet.toml")
    with (folder / "manifest.csv").open("w", newline="", encoding="utf-8") as file:
        csv.writer(file).writerows([COLUMNS, *rows])
    return folder / "manifest.csv"


def _level_changes(crank: Crank, after_s: float) -> Iterable[str]:
    """A logic analyser's rows. Each pulse ends before the next of either input begins."""
    rises = [(s, "1,0") for s in ([] if crank.teeth_s is None else crank.teeth_s.tolist())]
    rises += [(s, "0,1") for s in ([] if crank.cam_s is None else crank.cam_s.tolist())]
    return (f"{after_s + s:.9f},{levels}\n{after_s + s + PULSE_S:.9f},0,0\n" for s, levels in sorted(rises))
