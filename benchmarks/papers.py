"""The two papers' experiments, rerun on simulated engines, beside the published figures.

"Same engine" is the first paper's protocol: each condition's 200 cycles are split 4:1 at random, which leaks.
"Other engine" scores the same models on a second engine of the design, which neither paper did.
"""

import time
import warnings
from collections import namedtuple
from itertools import product

import msgspec
import numpy as np
from sklearn.exceptions import ConvergenceWarning
from sklearn.model_selection import train_test_split
from sklearn.neural_network import MLPClassifier
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import MinMaxScaler, StandardScaler
from sklearn.svm import SVC

from crankwatch.common.progress import silent
from crankwatch.lab.simulator.designs import DIESEL, PETROL, TWIN
from crankwatch.lab.simulator.engine import SimulatedEngine
from crankwatch.lab.training import forest
from crankwatch.lab.training.train import choose_features, train
from crankwatch.operators.diagnosis.diagnoser import Diagnoser
from crankwatch.operators.diagnosis.features import compute_features, levels
from crankwatch.operators.windowing.windower import cut_windows
from crankwatch.schemas.config.fleet_file import Engine, Fleet, TypeSettings
from crankwatch.schemas.signals import Frame, Window

Table = namedtuple("Table", "windows rpms labels features")

CYCLES, OTHER_CYCLES = 200, 40
RUNNING = (1300, 1600, 2000, 2300)
# Name, sensor, speeds, published accuracy of IVMD-RF, SVM and MLP (tables 6, 8 and 11, figures 11 and 14).
DIESEL_EXPERIMENTS = [
    ("Single speed, 1H, 2000 rpm", "1H", (2000,), (98.75, 99.06, 97.81), {}),
    ("Single speed, 1H, 2300 rpm", "1H", (2300,), (99.38, 97.50, 98.13), {}),
    ("Single speed, 1B, 2300 rpm", "1B", (2300,), (92.91, 93.75, 92.36), {}),
    ("Single speed, 3H, 2300 rpm", "3H", (2300,), (93.54, 92.91, 92.71), {}),
    ("Multi-speed, 1H, 56 classes", "1H", DIESEL.speeds_rpm, (97.32, 92.59, 96.79), {"by_speed": True}),
    ("Cross-speed, 1H", "1H", RUNNING, (97, 81, 92), {}),
    ("Cross-speed, 1B", "1B", RUNNING, (92, 81, 89), {}),
    ("Cross-speed, 3H", "3H", RUNNING, (94, 65, 75), {}),
    ("Cross-speed, 1H, train:test 1", "1H", RUNNING, (None, None, None), {"ratio": 1}),
    ("Cross-speed, 1H, train:test 0.25", "1H", RUNNING, (None, None, None), {"ratio": 0.25}),
    ("Cross-speed, 1H, train:test 0.1", "1H", RUNNING, (88.77, None, None), {"ratio": 0.1}),
    ("Cross-speed, 1H, top 15 features", "1H", RUNNING, (97, None, None), {"top": 15}),
]
TWIN_EXPERIMENTS = [
    ("Two-stroke twin, 1Y", "1Y", TWIN.speeds_rpm, (85, 67, 75), {}),
    ("Two-stroke twin, 2X", "2X", TWIN.speeds_rpm, (79, 72, 74), {}),
]


def record(design, seed, cycles, labels):
    """Windows by sensor, speed and label. The papers had a once-a-turn speed sensor and no cam mark."""
    fleet = Fleet(types={"t": TypeSettings(design.engine_type.strokes)}, engines={"e": Engine("t")})
    engine = SimulatedEngine("e", design=design, seed=seed, sensors=list(design.sensors), speed="rpm")
    found = {}
    for rpm in design.speeds_rpm:
        for label in (label for label in design.labels_at(rpm) if label in labels):
            seconds = (cycles + 2) * 60 * design.engine_type.turns / rpm + 0.2
            windows = list(cut_windows(engine.run(seconds, rpm=rpm, condition=label), fleet))
            engine.skip(60)
            for sensor in design.sensors:
                found[sensor, rpm, label] = [w for w in windows if w.channel == sensor][:cycles]
    return found


def table(found, sensor, settings):
    """One sensor's windows, and the speed, label and the paper's features of each."""
    rows = [(w, rpm, label) for (name, rpm, label), ws in found.items() if name == sensor for w in ws]
    windows, rpms, labels = zip(*rows, strict=True)
    return Table(windows, np.array(rpms), np.array(labels), levels(compute_features(settings, windows)))


def best_guesses(model, windows):
    return np.array(model.classes)[Diagnoser(model).guess(windows).probabilities.argmax(axis=1)]


def peers():
    """With the first paper's C, gamma and layers. The MLP is trained by Adam: plain steps fit it worse."""
    mlp = MLPClassifier((30, 30), learning_rate_init=0.003, random_state=0)
    return [make_pipeline(MinMaxScaler((-1, 1)), SVC(C=1, gamma=0.1)), make_pipeline(StandardScaler(), mlp)]


def experiment(own, other, settings, speeds, *, by_speed=False, ratio=4, top=None):
    """For IVMD-RF, SVM, MLP and the default method: accuracy on the same engine, and on the other."""
    labels, strange_labels = (
        np.char.add(t.labels, t.rpms.astype(str)) if by_speed else t.labels for t in (own, other)
    )
    chosen, strange = (np.flatnonzero(np.isin(t.rpms, speeds)) for t in (own, other))
    parts = train_test_split(chosen, train_size=ratio / (1 + ratio), stratify=labels[chosen], random_state=0)
    fitted, tested = map(np.sort, parts)
    x, y, asked = (
        own.features[fitted],
        labels[fitted],
        np.vstack([own.features[tested], other.features[strange]]),
    )
    classes, numbers = np.unique(y, return_inverse=True)
    grown = forest.grow(x, numbers, 0, silent)
    if top:
        best = np.argsort(-grown.feature_importances_)[:top]
        guesses = [classes[forest.grow(x[:, best], numbers, 0, silent).predict(asked[:, best])]]
    else:
        with warnings.catch_warnings(action="ignore", category=ConvergenceWarning):
            guesses = [classes[grown.predict(asked)], *(peer.fit(x, y).predict(asked) for peer in peers())]
        hybrid = train([own.windows[n] for n in fitted], y.tolist(), decomposition=settings, simulated=True)
        guesses.append(
            best_guesses(hybrid, [own.windows[n] for n in tested] + [other.windows[n] for n in strange])
        )
    right = np.array(guesses) == np.concatenate([labels[tested], strange_labels[strange]])
    return [100 * part.mean(axis=1) for part in np.split(right, [len(tested)], axis=1)]


def cells(values, count, style):
    values = [*values, *[None] * count][:count]
    return " / ".join("–" if value is None else format(value, style) for value in values)


def first_paper(design, experiments, labels):
    own, other = record(design, 1, CYCLES, labels), record(design, 2, OTHER_CYCLES, labels)
    # As in the paper, one calibration over all conditions and speeds serves every experiment.
    first = next(iter(design.sensors))
    settings = choose_features([w for (name, *_), ws in own.items() if name == first for w in ws], "ivmd-rf")
    print(f"{design.name}: centres {[round(hz) for hz in settings.centers_hz]} Hz, alpha {settings.alpha:g}")
    tables = {sensor: [table(found, sensor, settings) for found in (own, other)] for sensor in design.sensors}
    for name, sensor, speeds, published, options in experiments:
        same, strange = experiment(*tables[sensor], settings, speeds, **options)
        print(
            f"| {name} | {cells(published, 3, 'g')} | {cells(same, 4, '.1f')} | {cells(strange, 4, '.1f')} |",
            flush=True,
        )


def stretches(seed, count, seconds):
    """Of each of the second paper's eight conditions, at its 1500 rpm."""
    engine = SimulatedEngine("e", design=PETROL, seed=seed, speed="rpm")
    windows, labels = [], []
    for label, _ in product(PETROL.labels, range(count)):
        frames = [m for m in engine.run(seconds, rpm=1500, condition=label) if isinstance(m, Frame)]
        engine.skip(1)
        samples = np.concatenate([frame.samples for frame in frames])
        windows.append(Window("e", frames[0].channel, frames[0].t_us, engine.rate_hz, samples, 1500))
        labels.append(label)
    return windows, labels


def second_paper():
    """It had 32 samples, of unstated length. Here they last 4 s; then 50 single cycles of each condition."""
    for name, count, seconds in (("32 samples of 4 s", 4, 4), ("400 single cycles", 50, 0.1)):
        sets = [stretches(seed, count, seconds) for seed in (1, 2)]
        if seconds < 1:
            sets = [([msgspec.structs.replace(w, samples=w.samples[:2048]) for w in s], y) for s, y in sets]
        (windows, labels), (strange, truth) = sets
        for by_level in (False, True):
            model = train(windows, labels, method="wavelet-mlp", by_level=by_level, simulated=True)
            figures, other = model.training.figures, np.mean(best_guesses(model, strange) == truth)
            print(
                f"| {name} | {'by level' if by_level else 'one energy'} | {figures['hidden_units']:.0f} "
                f"| {figures['test_accuracy']:.1%} of {figures['test_windows']:.0f} "
                f"| {figures['test_mse']:.3f} | {other:.1%} |",
                flush=True,
            )


def simulation_speed():
    for design in (DIESEL, TWIN, PETROL):
        engine, rpm = SimulatedEngine("e", design=design), design.speeds_rpm[-1]
        list(engine.run(1, rpm=rpm))
        start = time.process_time()
        list(engine.run(60, rpm=rpm))
        print(f"{design.name}: simulated at {60 / (time.process_time() - start):.0f} times real time")


def main():
    simulation_speed()
    print("All measured figures are from simulated engines. Accuracy in %: IVMD-RF / SVM / MLP / hybrid")
    print("| Experiment | Published | Same engine | Other engine |")
    first_paper(DIESEL, DIESEL_EXPERIMENTS, set(DIESEL.labels) - {"misfire"})
    first_paper(TWIN, TWIN_EXPERIMENTS, TWIN.labels)
    print("\nWavelet energy and MLP. Published: 43 hidden units, 100% of 5 test samples")
    print("| Data | Input | Hidden units | Test accuracy | Test MSE | Other engine |")
    second_paper()
    print(f"\nCPU time: {time.process_time():.0f} s")


if __name__ == "__main__":
    main()
