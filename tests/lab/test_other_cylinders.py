"""A fault that was recorded on one cylinder, on the others."""

from functools import cache

import numpy as np
import pytest
from msgspec.structs import asdict, replace

from crankwatch.common.errors import InputError
from crankwatch.lab import FaultClassifier
from crankwatch.lab.evaluation.evaluate import evaluate_model
from crankwatch.lab.simulator.designs import DIESEL, V12
from crankwatch.lab.training.cylinder_count import cylinders_of
from crankwatch.lab.training.other_cylinders import cylinder_warning, on_other_cylinders
from crankwatch.lab.training.train import train
from crankwatch.schemas.config.fleet_file import Engine, Fleet, TypeSettings
from crankwatch.schemas.signals import Window
from tests.support.labelled_sets import in_turn

LABELS = ["healthy", "misfire", "valve_clearance_widest"]


@cache
def recorded(label):
    return in_turn([1], 2.5, ["healthy", label])


def moves(windows, labels, cylinders=6):
    y = np.array([label != "healthy" for label in labels], int)
    return {made.move for made in on_other_cylinders(windows, y, np.array([True, False]), cylinders, seed=0)}


def knocking(cylinders, shaking=0.0):
    """Cycles that start at any angle. Each cylinder's knock rings, and is fainter far from the sensor."""
    rng, ringing = np.random.default_rng(cylinders), np.sin(np.arange(60) * 1.1) * 0.9 ** np.arange(60)
    knocks = np.zeros(1920)
    knocks[np.arange(cylinders) * 1920 // cylinders] = 0.85 ** np.arange(cylinders)
    cycle = np.convolve(knocks, ringing)[:1920] + shaking * np.sin(np.arange(1920) * 2 * np.pi / 1920)
    cycles = (np.roll(cycle, rng.integers(1920)) + rng.normal(0, 0.01, 1920) for _ in range(20))
    return [Window("e", "x", 0, 25_600, samples.astype("f4"), rpm=1600, cut="cycle") for samples in cycles]


@pytest.mark.parametrize(
    ("speed", "cylinders", "labels"), [("rpm", 6, LABELS), ("cam", 6, LABELS), ("rpm", None, LABELS[:2])]
)
def test_faults_that_were_recorded_on_one_cylinder_are_named_on_others(speed, cylinders, labels):
    known = in_turn(range(4), 2.5, labels, speed=speed)
    model = train(known.windows, known.labels, cylinders=cylinders)
    scores = evaluate_model(in_turn([8, 9], 0.6, labels, [2, 3, 4], speed=speed), model)

    assert min(score.recall for score in scores.classes.values()) > 0.75
    assert sum(model.training.windows.values()) == len(known.windows)


@pytest.mark.parametrize(
    ("label", "expected"), [("valve_clearance_tight", {1, 2, 3, 4, 5}), ("injection_late_2", set())]
)
def test_only_a_fault_of_one_cylinder_is_moved(label, expected):
    assert moves(*recorded(label)[:2]) == expected
    assert not moves(*recorded(label)[:2], cylinders=None)


@pytest.mark.parametrize("cylinders", [1, 2, 3, 4, 5, 6, 8, 12])
def test_the_signal_shows_the_number_of_cylinders_unless_it_repeats_only_with_each_turn(cylinders):
    windows, labels = knocking(cylinders) + knocking(cylinders, 0.1), ["healthy"] * 20 + ["weak"] * 20
    assert moves(windows, labels, None) == set(range(1, cylinders) if cylinders > 2 else ())


def test_a_label_that_changes_nothing_is_not_moved_nor_is_one_without_healthy_cycles():
    windows = recorded("healthy").windows
    assert not moves(windows, ["healthy" if i < len(windows) / 2 else "fault" for i in range(len(windows))])
    windows, labels, *_ = recorded("misfire")
    assert not moves([replace(w, engine=label) for w, label in zip(windows, labels, strict=True)], labels)


def test_the_user_is_told_what_keeps_a_fault_from_being_moved():
    windows, labels, *_ = recorded("misfire")
    apart = [replace(window, engine=label) for window, label in zip(windows, labels, strict=True)]

    assert cylinder_warning(windows, labels, 6) is cylinder_warning(apart, labels, 1) is None
    assert "number of `cylinders`" in cylinder_warning(windows, labels, None)
    assert "another: 'misfire'." in cylinder_warning(apart, labels, 6)


@pytest.mark.parametrize(("design", "count"), [(DIESEL, 6), (V12, 6)])
def test_with_uneven_firing_a_fault_is_moved_within_its_bank(design, count):
    fleet = Fleet(types={"t": TypeSettings(**asdict(design.engine_type))}, engines={"1": Engine("t")})
    assert cylinders_of(recorded("misfire"), fleet) == count


def test_the_estimator_takes_cylinders_only_for_cycles():
    windows, labels, *_ = recorded("misfire")
    rows = [window.samples for window in windows]
    elsewhere = [window.samples for window in in_turn([1], 0.5, ["misfire"], range(2, 7)).windows]
    guesses = FaultClassifier(cycles=True, cylinders=6).fit(rows, labels).predict(elsewhere)

    assert np.mean(guesses == "misfire") > 0.8
    with pytest.raises(InputError, match="needs cycles=True"):
        FaultClassifier(cylinders=6).fit(rows, labels)
