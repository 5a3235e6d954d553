"""Models on engines and speeds that they were not trained on."""

from functools import cache

import numpy as np
import pytest
from msgspec.structs import replace

from crankwatch.lab.evaluation.evaluate import evaluate_model
from crankwatch.lab.training.groups import validation_folds
from crankwatch.lab.training.train import train
from crankwatch.schemas.signals import Window
from tests.support.labelled_sets import hold_out, real, simulated


@cache
def without_rig(rig):
    known, held = hold_out(real("two-rigs"), lambda window, _: window.engine == rig)
    return train(known.windows, known.labels), held


@pytest.mark.parametrize("rig", ["self-built", "spectraquest"])
def test_a_fault_of_one_rig_is_named_on_another_once_its_healthy_signal_is_recognised(data, rig):
    model, held = without_rig(rig)
    alone, referenced = evaluate_model(held, model), evaluate_model(held, model, reference=True)

    assert min(alone.accuracy, referenced.accuracy) >= 0.95
    assert max(alone.wrong, referenced.wrong) <= 0.05
    assert referenced.unknown <= 0.25 < alone.unknown
    assert referenced.windows < alone.windows


def test_a_reference_that_holds_a_fault_does_not_make_that_fault_healthy(data):
    model, held = without_rig("self-built")
    _, faulty = hold_out(held, lambda _, label: label == "inner_race")
    scores = evaluate_model(faulty._replace(labels=["healthy"] * len(faulty.labels)), model, reference=True)
    assert (scores.accuracy, scores.unknown) == (0, 1)


def test_an_engine_is_unknown_to_a_model_of_bearings_even_beside_its_own_reference(data):
    model, _ = without_rig("self-built")
    diesel = simulated([0], [1600], 3, ["healthy", "misfire"])
    played_faster = [replace(window, rate_hz=51_200, rpm=2 * window.rpm) for window in diesel.windows]
    scores = evaluate_model(diesel._replace(windows=played_faster), model, reference=True)
    assert scores.unknown_reasons == {"the model was not trained at this speed": scores.windows}


def test_a_model_that_validation_carried_across_speeds_answers_at_a_new_one_but_not_for_another_machine(data):
    known, held = hold_out(real("bearing-speeds"), lambda window, _: window.rpm == 800)
    model = train(known.windows, known.labels)
    scores = evaluate_model(held, model)

    assert scores.unknown <= 0.25
    assert scores.wrong <= 0.02
    assert evaluate_model(real("petrol-sound"), model).unknown >= 0.99


def test_a_model_that_validation_did_not_carry_is_rarely_wrong_and_guesses_better_with_a_reference(data):
    known, held = hold_out(real("petrol-sound"), lambda window, _: window.rpm == 1500)
    model = train(known.windows, known.labels)
    alone, referenced = evaluate_model(held, model), evaluate_model(held, model, reference=True)

    assert max(alone.wrong, referenced.wrong) <= 0.1
    assert referenced.accuracy >= 0.5 > alone.accuracy


def test_a_label_that_was_never_recorded_at_a_speed_is_not_taken_for_another(data):
    known, held = hold_out(
        real("petrol-sound"), lambda window, label: (window.rpm, label) == (2500, "normal")
    )
    scores = evaluate_model(held, train(known.windows, known.labels))

    assert scores.wrong <= 0.1
    assert "no recording of 'normal' at this speed" in next(iter(scores.unknown_reasons))


@pytest.mark.parametrize(
    ("runs", "across"),
    [
        ("a:1500:1:x b:1500:1:x a:1800:1:x b:1800:1:x", "speeds"),
        ("a:1500:1:x b:1500:1:x a:1500:.5:x b:1500:.5:x a:1800:1:x", "loads"),
        ("a:1500:1:x b:1500:1:x a:1500:1:y b:1500:1:y a:1800:1:x", "engines"),
        ("a:1500:1:x a:1500:1:y a:1800:.5:z b:1500:1:x", None),
    ],
)
def test_validation_holds_out_the_hardest_thing_of_which_every_label_has_two(runs, across):
    rows = [run.split(":") for run in runs.split() for _ in range(4)]
    windows = [Window(e, "c", 0, 1000, np.zeros(80), float(rpm), float(load)) for _, rpm, load, e in rows]
    y = np.array([label == "b" for label, *_ in rows], int)

    found, folds = validation_folds(windows, y)

    assert found == across
    assert all(set(y[folds != fold]) == {0, 1} for fold in folds)
