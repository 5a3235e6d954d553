"""The default method beside others: the best guess of each, and the CPU time that it takes to train.

The recordings come from the folder that CRANKWATCH_DATA names. MiniRocket and the networks are run by the
Python that PEER_PYTHON names, which needs aeon and PyTorch. Each method has its default settings.
The networks take about ten minutes, which is why only the highest speed is held out here.
"""

import json
import os
import subprocess
import time
from functools import cache, partial
from pathlib import Path
from typing import NamedTuple

import numpy as np
from scipy.signal import periodogram
from sklearn.ensemble import RandomForestClassifier

from crankwatch.lab.training.train import choose_features, train
from crankwatch.operators.diagnosis.diagnoser import Diagnoser
from crankwatch.operators.diagnosis.features import compute_features, levels
from tests.support.harness import run_parts, scratch
from tests.support.labelled_sets import ford, hold_out, real, simulated


class Run(NamedTuple):
    guesses: list
    training_s: float
    guessing_s: float = 0


def timed(call, *arguments, **options):
    started = time.process_time()
    return call(*arguments, **options), time.process_time() - started


def ours(known, held, method="hybrid"):
    model, training_s = timed(train, known.windows, known.labels, method=method)
    guesses, guessing_s = timed(Diagnoser(model).guess, held.windows)
    return Run([model.classes[best] for best in guesses.probabilities.argmax(axis=1)], training_s, guessing_s)


def band_forest(known, held):
    """63 logarithmically spaced band levels, and scikit-learn's default forest."""

    def band_levels(windows):
        rows = []
        for window in windows:
            frequencies, power = periodogram(window.samples.astype(float), window=("tukey", 0.1))
            edges = np.interp(np.geomspace(0.001, 0.5, 64), frequencies, power.cumsum() / len(power))
            rows.append(np.log(np.diff(edges) + 1e-20))
        return rows

    forest = RandomForestClassifier(random_state=0)
    _, training_s = timed(lambda: forest.fit(band_levels(known.windows), known.labels))
    return Run(forest.predict(band_levels(held.windows)).tolist(), training_s)


def outside(program, train_rows, labels, test_rows, *arguments):
    np.savez(path := scratch() / "rows.npz", train=train_rows, labels=labels, test=test_rows)
    command = [os.environ["PEER_PYTHON"], "-P", Path(__file__).with_name(program), path, *arguments]
    return Run(**json.loads(subprocess.check_output(command)))


def minirocket(known, held):
    """It needs windows of one length, so all are cut to the shortest."""
    size = min(len(window.samples) for window in known.windows + held.windows)
    train_rows, test_rows = ([window.samples[:size] for window in side.windows] for side in (known, held))
    return outside("minirocket.py", train_rows, known.labels, test_rows)


def network(name, known, held):
    """Its training time leaves out the features."""
    settings = choose_features(known.windows, "ivmd-rf")
    train_rows, test_rows = (levels(compute_features(settings, side.windows)) for side in (known, held))
    return outside("networks.py", train_rows, known.labels, test_rows, name)


@cache
def sets():
    def by(name, field, *values):
        return [hold_out(real(name), lambda w, _, held=held: getattr(w, field) == held) for held in values]

    return {
        "two-rigs, by rig": by("two-rigs", "engine", "self-built", "spectraquest"),
        "bearing-speeds, 1400 rpm": by("bearing-speeds", "rpm", 1400),
        "petrol-sound, 3000 rpm": by("petrol-sound", "rpm", 3000),
        "compressor": [(real("compressor", "train"), real("compressor", "test"))],
        "ford-a": [(ford("train"), ford("test"))],
        "simulated, other engines": [
            (simulated(range(6), [1600], 2.5), simulated(range(100, 104), [1600], 1))
        ],
    }


def compare(methods):
    print(
        "| Method |",
        *(f"{name} ({len(folds[0][0].labels):,} to train on) |" for name, folds in sets().items()),
    )
    for method, run in methods.items():
        print(f"| {method} |", end="")
        for folds in sets().values():
            runs = [run(*fold) for fold in folds]
            right = np.concatenate(
                [np.array(r.guesses) == held.labels for r, (_, held) in zip(runs, folds, strict=True)]
            )
            print(f" {right.mean():.1%}, {np.mean([r.training_s for r in runs]):.1f} s |", end="", flush=True)
        print()


def forests():
    ours(*sets()["two-rigs, by rig"][0])  # loads the compiled kernels
    compare({"hybrid": ours, "ivmd-rf": partial(ours, method="ivmd-rf"), "Forest on 63 bands": band_forest})


def rocket():
    compare({"MiniRocket": minirocket})


def networks():
    compare({name: partial(network, name) for name in ("1D CNN", "LSTM", "ResNet-18")})


if __name__ == "__main__":
    run_parts(__doc__, forests, rocket, networks)
