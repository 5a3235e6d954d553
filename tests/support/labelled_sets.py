"""Labelled windows for tests and benchmarks: the real sets that CRANKWATCH_DATA holds, and simulated ones."""

import os
from functools import cache
from itertools import product
from pathlib import Path

import numpy as np
from msgspec.structs import asdict, replace

from crankwatch.lab.simulator.conditions import parse_condition
from crankwatch.lab.simulator.designs import DIESEL
from crankwatch.lab.simulator.engine import SimulatedEngine
from crankwatch.lab.training.examples import Examples, read_examples
from crankwatch.operators.windowing.windower import cut_windows
from crankwatch.schemas.config.fleet_file import Engine, Fleet, TypeSettings
from crankwatch.schemas.signals import Window


def data_path(name):
    return Path(os.environ["CRANKWATCH_DATA"], name)


@cache
def real(name, manifest="recordings"):
    return read_examples([data_path(f"{name}/{manifest}.csv")], Fleet())


def ford(part):
    """The set states no sample rate. No method's result depends on it."""
    arrays = np.load(data_path(f"ford-a/{part}.npz"))
    windows = [Window(part, "", 0, 10_000, row.astype(np.float32), cut="fixed") for row in arrays["windows"]]
    return Examples(windows, [str(label) for label in arrays["labels"]], [part] * len(windows), False)


def simulated(seeds, rpms, seconds, labels=DIESEL.labels, cylinders=(1,)):
    """Diesels with a sensor on cylinder 1's head. A cylinder's fault is on each of `cylinders` in turn."""
    examples = Examples([], [], [], True)
    for run in product(seeds, rpms, labels, cylinders):
        seed, rpm, label, cylinder = run
        condition = replace(parse_condition(label, DIESEL.faults), cylinder=cylinder)
        messages = SimulatedEngine(str(seed), seed=seed, speed="rpm").run(
            seconds, rpm=rpm, condition=condition
        )
        windows = list(cut_windows(messages, Fleet()))
        examples.windows.extend(windows)
        examples.labels.extend([label] * len(windows))
        examples.recordings.extend([str(run)] * len(windows))
    return examples


def in_turn(seeds, seconds, labels, cylinders=(1,), design=DIESEL, rpm=1600, speed="rpm"):
    """Each engine runs on from one condition to the next, so that no two recordings share their noise."""
    examples = Examples([], [], [], True)
    for seed in seeds:
        engine = SimulatedEngine(str(seed), design=design, seed=seed, speed=speed)
        fleet = Fleet(
            types={"t": TypeSettings(**asdict(design.engine_type))}, engines={engine.name: Engine("t")}
        )
        for label, cylinder in product(labels, cylinders):
            condition = replace(parse_condition(label, design.faults), cylinder=cylinder)
            engine.skip(1)
            windows = list(cut_windows(engine.run(seconds, rpm=rpm, condition=condition), fleet))
            examples.windows.extend(windows)
            examples.labels.extend([label] * len(windows))
            examples.recordings.extend([str((seed, label, cylinder))] * len(windows))
    return examples


def hold_out(examples, test):
    """The examples to train on and those to test on, by a test of each window and its label."""
    held = np.array(list(map(test, examples.windows, examples.labels)))
    return examples.chosen(~held), examples.chosen(held)
