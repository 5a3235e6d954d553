"""How often the default method is right, wrong and `unknown`, and what its features add.

The recordings come from the folder that CRANKWATCH_DATA names. peers.py has the other methods.
"""

from collections import Counter
from functools import cache, partial
from operator import itemgetter
from unittest.mock import patch

import numpy as np
from msgspec.structs import replace
from sklearn.ensemble import RandomForestClassifier

from benchmarks.peers import timed
from crankwatch.common.batches import grouped
from crankwatch.lab.evaluation.evaluate import evaluate_model, evaluate_split
from crankwatch.lab.evaluation.splits import folds
from crankwatch.lab.simulator.designs import DIESEL, PETROL, V16
from crankwatch.lab.training.train import train
from crankwatch.operators.diagnosis import hybrid_features
from crankwatch.operators.diagnosis.diagnoser import Diagnoser
from crankwatch.operators.diagnosis.features import compute_features
from crankwatch.operators.diagnosis.verdict import SURE
from crankwatch.schemas.model import PaperFeatures, is_fault
from tests.support.harness import run_parts
from tests.support.labelled_sets import ford, hold_out, in_turn, real, simulated

PAPER = PaperFeatures(25_600, (150, 1450, 1950, 2450, 4950, 7050), 6800)
FEW_LABELS = ("healthy", "misfire", "valve_clearance_widest")


def fitted(examples, **options):
    return train(examples.windows, examples.labels, **options)


def on_parts(known, held, **options):
    return evaluate_model(held, fitted(known), **options)


@cache
def cases():
    """Each is a function that gives the evaluation."""
    rigs, bearing, petrol = map(real, ("two-rigs", "bearing-speeds", "petrol-sound"))
    diesels = simulated(range(6), [1600], 2.5), simulated(range(100, 104), [1600], 1)
    return {
        "two-rigs, by rig": partial(evaluate_split, rigs, "engine"),
        "bearing-speeds, by speed": partial(evaluate_split, bearing, "speed"),
        "petrol-sound, by speed": partial(evaluate_split, petrol, "speed"),
        "petrol-sound, by speed, with reference": partial(evaluate_split, petrol, "speed", reference=True),
        "petrol-sound, by time": partial(evaluate_split, petrol, "time"),
        "compressor": partial(on_parts, real("compressor", "train"), real("compressor", "test")),
        "ford-a": partial(on_parts, ford("train"), ford("test")),
        "simulated, other engines": partial(on_parts, *diesels),
    }


def show(name, e):
    print(f"| {name} | {e.accuracy:.1%} | {e.unknown:.1%} | {e.wrong:.1%} |")


def accuracy():
    print("| Set and split | Best guess right | Unknown | Wrong |")
    for name, run in cases().items():
        show(name, run())
    for name in ("two-rigs, by rig", "bearing-speeds, by speed"):
        show(f"{name}, with reference", cases()[name](reference=True))
    show("petrol-sound, by recording", evaluate_split(real("petrol-sound"), "recording"))
    complete, _ = hold_out(real("petrol-sound"), lambda window, _: window.rpm in (1200, 2000))
    show(
        "petrol-sound, its three complete speeds, with reference",
        evaluate_split(complete, "speed", reference=True),
    )


def ablation():
    """Features are taken out by holding them constant, in training and in scoring."""
    compute = hybrid_features.compute

    def only(kept, settings, windows):
        return np.where(
            list(map(kept, hybrid_features.names(settings))), compute(settings, windows), np.float32(1)
        )

    choices = {
        "All but the modes": lambda name: not name.startswith("mode"),
        "Only levels of bands and orders": lambda name: not name.startswith(("mode", "above")),
        "Only the modes": lambda name: name.startswith("mode"),
    }
    print("| Set and split |", *(f"{choice} |" for choice in choices))
    for name, run in cases().items():
        cells = []
        for kept in choices.values():
            with patch.object(hybrid_features, "compute", partial(only, kept)):
                cells.append(f"{run().accuracy:.1%} |")
        print(f"| {name} |", *cells)


def unknown():
    print("| Case | Best guess right | Unknown | Wrong |")
    petrol = real("petrol-sound")
    known, held = (petrol.chosen(mask) for mask in folds(petrol, "time")[0])
    model = fitted(known)
    for gain in (0.87, 1.15, 2):
        windows = [replace(window, samples=window.samples * np.float32(gain)) for window in held.windows]
        show(
            f"petrol-sound, by time, at {gain} times the gain",
            evaluate_model(held._replace(windows=windows), model),
        )

    diesel, bearing = fitted(simulated(range(6), [1600], 2.5)), fitted(real("bearing-speeds"))
    for rpm in (1630, 1680, 1800):
        show(
            f"simulated, trained at 1600 rpm, others at {rpm}",
            evaluate_model(simulated(range(100, 104), [rpm], 1), diesel),
        )
    speeds = simulated(range(3), [1300, 1600, 2000, 2300], 1.5, FEW_LABELS)
    for reference in (False, True):
        show(
            f"simulated, 3 labels, by speed, {reference=}",
            evaluate_split(speeds, "speed", reference=reference),
        )

    print("| Model | Other machine | Unknown | With its reference |")
    for name, model in {"simulated diesel": diesel, "bearing-speeds": bearing}.items():
        for other in ("petrol-sound", "two-rigs"):
            shares = (evaluate_model(real(other), model, reference=given).unknown for given in (False, True))
            print(f"| {name} | {other} |", *(f"{share:.1%} |" for share in shares))


def cylinders():
    """Simulated: trained on cylinder 1 of six engines, and tested on the other cylinders of eight more."""
    print(
        "| Engine | Labels | Cylinders given | Condition | Right | Other fault | Unknown | Healthy | Sure |"
    )
    for design, rpm, speed, labels in (
        (DIESEL, 1600, "rpm", FEW_LABELS),
        (DIESEL, 1600, "rpm", DIESEL.labels),
        (DIESEL, 2000, "cam", FEW_LABELS),
        (PETROL, 1500, "rpm", FEW_LABELS[:2]),
        (V16, 1500, "rpm", FEW_LABELS),
    ):
        record = partial(in_turn, design=design, rpm=rpm, speed=speed)
        count = design.engine_type.cylinder_count
        known, held = (
            record(range(6), 2.5, labels),
            record(range(300, 308), 0.6, FEW_LABELS[: len(labels)], range(2, count + 1)),
        )
        for given in (None, count):
            diagnoses = Diagnoser(fitted(known, cylinders=given)).diagnose(held.windows)
            for label, own in grouped(zip(held.labels, diagnoses, strict=True), itemgetter(0)).items():
                said = Counter(diagnosis.label for _, diagnosis in own)
                others = sum(n for name, n in said.items() if name != label and is_fault(name))
                sure = sum(d.label == "healthy" and d.confidence >= SURE for _, d in own)
                cells = (
                    f"{n / len(own):.0%} |"
                    for n in (said[label], others, said["unknown"], said["healthy"], sure)
                )
                print(
                    f"| {design.name}, {rpm}, {speed} | {len(labels)} | {given} | {label} |",
                    *cells,
                    flush=True,
                )


def training():
    windows, labels, *_ = simulated(range(8), [1600], 7.5)
    windows, labels = windows[:10_000], labels[:10_000]
    train(windows[::20], labels[::20])  # loads the compiled kernels
    _, whole_s = timed(train, windows, labels)
    _, forest_s = timed(RandomForestClassifier(random_state=0).fit, compute_features(PAPER, windows), labels)
    print(
        f"Training on {len(windows):,} simulated windows: {whole_s:.1f} s with calibration and features. "
        f"scikit-learn's forest alone on the paper's 46: {forest_s:.1f} s. Ratio {whole_s / forest_s:.2f}."
    )


if __name__ == "__main__":
    run_parts(__doc__, accuracy, ablation, unknown, cylinders, training)
