"""Labelled recordings of simulated engines, with their manifest."""

import csv
from collections.abc import Sequence
from contextlib import ExitStack
from itertools import product
from pathlib import Path
from typing import TextIO

import numpy as np
import soundfile

from ...common.errors import InputError
from ...common.progress import OnProgress, silent
from ...schemas.signals import SECOND, SIMULATOR, Crank, Frame
from .engine import SimulatedEngine
from .fleets import Duty, write_fleet_file

PAUSE_S = 60  # between one engine's recordings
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
        start_us, last_edge_s = engine.now_us, 0.0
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
                    last_edge_s = _write_edges(edges, message, after_s, last_edge_s)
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


def _write_edges(file: TextIO, crank: Crank, after_s: float, last_s: float) -> float:
    """Write a logic analyser's rows, and give the time of the last. A pulse ends halfway to the next."""
    rises = [(after_s + s, "1,0") for s in ([] if crank.teeth_s is None else crank.teeth_s.tolist())]
    rises += [(after_s + s, "0,1") for s in ([] if crank.cam_s is None else crank.cam_s.tolist())]
    for rise_s, levels in sorted(rises):
        fall_s, last_s = max((last_s + rise_s) / 2, last_s), max(rise_s, last_s)
        file.write(f"{fall_s:.9f},0,0\n{last_s:.9f},{levels}\n")
    return last_s
