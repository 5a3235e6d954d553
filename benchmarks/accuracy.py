"""Accuracy on real recordings beside two peers, how often the label is `unknown`, and training time.

The recordings come from the folder that CRANKWATCH_DATA names. MiniRocket is run by the Python that
AEON_PYTHON names, and left out without it. Every method has its default settings on all data.
"""

import json
import os
import subprocess
import tempfile
import time
from itertools import compress, product
from pathlib import Path

import numpy as np
from msgspec.structs import replace
from scipy.signal import periodogram
from sklearn.ensemble import RandomForestClassifier

from crankwatch.lab.evaluation.evaluate import evaluate_model, evaluate_split
from crankwatch.lab.evaluation.splits import folds
from crankwatch.lab.simulator.designs import DIESEL
from crankwatch.lab.simulator.engine import SimulatedEngine
from crankwatch.lab.training.examples import Examples, read_examples
from crankwatch.lab.training.train import train
from crankwatch.operators.diagnosis.diagnoser import Diagnoser
from crankwatch.operators.diagnosis.features import compute_features
from crankwatch.operators.windowing.windower import cut_windows
from crankwatch.schemas.config.fleet_file import Fleet
from crankwatch.schemas.model import PaperFeatures
from crankwatch.schemas.signals import Window
from tests.support.harness import run_parts

PAPER = PaperFeatures(25_600, (150, 1450, 1950, 2450, 4950, 7050), 6800)


def data(name):
    return Path(os.environ["CRANKWATCH_DATA"], name)


def timed(call, *arguments):
    started = time.process_time()
    return call(*arguments), time.process_time() - started


def sides(examples, fold):
    return [Examples(*(list(compress(column, mask)) for column in examples[:3]), False) for mask in fold]


def petrol():
    return read_examples([data("petrol-sound/recordings.csv")], Fleet())


def ford(part):
    """The set states no sample rate. No method's result depends on it."""
    arrays = np.load(data(f"ford-a/{part}.npz"))
    windows = [Window(part, "", 0, 10_000, row.astype(np.float32), cut="fixed") for row in arrays["windows"]]
    return Examples(windows, [str(label) for label in arrays["labels"]], [part] * len(windows), False)


def ours(method):
    def run(known, held):
        model = train(known.windows, known.labels, method=method)
        diagnoser = Diagnoser(model)
        diagnoser.guess(held.windows[:2])
        guesses, seconds = timed(diagnoser.guess, held.windows)
        return np.array(model.classes)[guesses.probabilities.argmax(axis=1)], seconds

    return run


def band_forest(known, held):
    """63 logarithmically spaced band levels, and scikit-learn's default forest."""

    def levels(windows):
        rows = []
        for window in windows:
            frequencies, power = periodogram(window.samples.astype(float), window=("tukey", 0.1))
            edges = np.interp(np.geomspace(0.001, 0.5, 64), frequencies, power.cumsum() / len(power))
            rows.append(np.log(np.diff(edges) + 1e-20))
        return rows

    forest = RandomForestClassifier(random_state=0).fit(levels(known.windows), known.labels)
    return timed(lambda: forest.predict(levels(held.windows)))


def minirocket(known, held):
    """It needs windows of one length, so all are cut to the shortest."""
    size = min(len(window.samples) for window in known.windows + held.windows)
    rows = [np.array([window.samples[:size] for window in side.windows]) for side in (known, held)]
    with tempfile.TemporaryDirectory() as folder:
        np.savez(path := Path(folder, "windows.npz"), train=rows[0], labels=known.labels, test=rows[1])
        command = [os.environ["AEON_PYTHON"], "-P", Path(__file__).with_name("minirocket.py"), path]
        answer = json.loads(subprocess.check_output(command))
    return np.array(answer["guesses"]), answer["seconds"]


def accuracy():
    methods = {"hybrid": ours("hybrid"), "ivmd-rf": ours("ivmd-rf"), "band-energy forest": band_forest}
    if "AEON_PYTHON" in os.environ:
        methods["MiniRocket"] = minirocket
    else:
        print("MiniRocket is left out: set AEON_PYTHON to a Python that has aeon.")
    sound = petrol()
    sets = {
        "petrol-sound, by time": sides(sound, folds(sound, "time")[0]),
        "compressor": [
            read_examples([data(f"compressor/{part}.csv")], Fleet()) for part in ("train", "test")
        ],
        "ford-a": [ford("train"), ford("test")],
    }
    for name, (known, held) in sets.items():
        print(f"{name}: {len(known.windows)} windows to train on, {len(held.windows)} to test")
        for method, run in methods.items():
            guesses, seconds = run(known, held)
            right = np.mean(guesses == held.labels)
            print(f"  {method:<20}{right:>7.1%}{1e6 * seconds / len(guesses):>8.0f} µs a window", flush=True)


def unknown():
    def show(name, e):
        print(f"  {name:<62}{e.accuracy:>7.1%}{e.unknown:>9.1%}{e.wrong:>7.1%}", flush=True)

    print(f"{'':<58}best guess right  unknown  wrong")
    sound = petrol()
    show("petrol-sound, by time", evaluate_split(sound, "time"))
    show("petrol-sound, each speed held out", evaluate_split(sound, "speed"))
    size = min(len(window.samples) for window in sound.windows)
    blind = [
        replace(window, samples=window.samples[:size], rpm=None, cut="fixed") for window in sound.windows
    ]
    for fold in folds(sound, "speed"):
        known, held = sides(sound._replace(windows=blind), fold)
        name = f"  {sound.windows[fold.test.argmax()].rpm:.0f} rpm held out, and no speed given to the model"
        show(name, evaluate_model(held, train(known.windows, known.labels)))
    known, held = sides(sound, folds(sound, "time")[0])
    model = train(known.windows, known.labels)
    for gain in (0.87, 1.15, 2):
        windows = [replace(window, samples=window.samples * np.float32(gain)) for window in held.windows]
        show(
            f"petrol-sound, by time, at {gain} times the gain",
            evaluate_model(held._replace(windows=windows), model),
        )

    known = simulated(range(6), 1600, 2.5)
    model = train(known.windows, known.labels)
    for rpm in (1600, 1630, 1680, 1800):
        show(
            f"simulated, trained on 6 engines at 1600 rpm, 4 others at {rpm}",
            evaluate_model(simulated(range(100, 104), rpm, 1), model),
        )


def simulated(seeds, rpm, seconds):
    windows, labels = [], []
    for seed, label in product(seeds, DIESEL.labels):
        engine = SimulatedEngine(str(seed), seed=seed, speed="rpm")
        cut = list(cut_windows(engine.run(seconds, rpm=rpm, condition=label), Fleet()))
        windows += cut
        labels += [label] * len(cut)
    return Examples(windows, labels, [window.engine for window in windows], True)


def training():
    windows, labels, *_ = simulated(range(8), 1600, 7.5)
    windows, labels = windows[:10_000], labels[:10_000]
    train(windows[::20], labels[::20])  # loads the compiled kernels
    _, whole_s = timed(train, windows, labels)
    _, forest_s = timed(RandomForestClassifier(random_state=0).fit, compute_features(PAPER, windows), labels)
    print(
        f"Training on {len(windows):,} simulated windows: {whole_s:.1f} s with calibration and features. "
        f"scikit-learn's forest alone on the paper's 46: {forest_s:.1f} s. Ratio {whole_s / forest_s:.2f}."
    )


if __name__ == "__main__":
    run_parts(__doc__, accuracy, unknown, training)
