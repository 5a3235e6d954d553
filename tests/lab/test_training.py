import numpy as np
import pytest
from msgspec.structs import replace

from crankwatch.common.errors import InputError
from crankwatch.lab.evaluation.evaluate import evaluate_model, evaluate_split
from crankwatch.lab.training import examples
from crankwatch.lab.training.examples import read_examples
from crankwatch.lab.training.train import train
from crankwatch.operators.diagnosis.diagnoser import Diagnoser
from crankwatch.schemas.config.fleet_file import Fleet
from crankwatch.schemas.model import Decomposition
from crankwatch.schemas.signals import Window
from tests.support.labelled_sets import ford, real

PRESET = Decomposition(25_600, (150, 1450, 1950, 2450, 4950, 7050), 6800)


def noisy_tones(*hz, count=20):
    rng, t = np.random.default_rng(0), np.arange(800) / 25_600
    signals = [np.sin(2 * np.pi * f * t) + rng.normal(0, 0.3, len(t)) for f in np.repeat(hz, count)]
    return [Window("e", "c", 0, 25_600.0, signal.astype(np.float32), cut="fixed") for signal in signals]


def test_petrol_faults_are_told_apart_within_their_recordings(data):
    by_time = evaluate_split(real("petrol-sound"), "time")
    assert by_time.accuracy >= 0.91
    assert (
        sum(count for reason, count in by_time.unknown_reasons.items() if "no recording" not in reason) < 40
    )


def test_compressor_faults_are_told_apart(data):
    known, held = real("compressor", "train"), real("compressor", "test")
    assert evaluate_model(held, train(known.windows, known.labels)).accuracy >= 0.972


def test_ford_symptoms_are_told_apart(data):
    known = ford("train")
    assert evaluate_model(ford("test"), train(known.windows, known.labels)).accuracy >= 0.979


def test_unstated_speeds_are_learnt_one_by_one_and_a_new_one_is_unknown():
    """Each recording is an engine of its own at one speed, and nothing says which."""
    tones = {"a": (500, 2000, 3500), "b": (700, 2200, 3700)}
    windows = noisy_tones(*tones["a"], *tones["b"], count=32)
    windows = [replace(window, engine=str(i // 32)) for i, window in enumerate(windows)]
    diagnoser = Diagnoser(train(windows, ["a"] * 96 + ["b"] * 96))

    labels = [diagnosis.label for diagnosis in diagnoser.diagnose(noisy_tones(2000, 3700, 6000, count=3))]

    assert labels == ["a"] * 3 + ["b"] * 3 + ["unknown"] * 3


def test_the_same_data_gives_the_same_model():
    windows, labels = noisy_tones(1000, 5000), ["a"] * 20 + ["b"] * 20
    assert train(windows, labels).id == train(windows, labels).id != train(windows, labels, seed=1).id


def test_the_papers_method_ranks_its_46_features_and_keeps_the_top():
    windows, labels = noisy_tones(4950, 7050), ["a"] * 20 + ["b"] * 20
    every, top = (train(windows, labels, method="ivmd-rf", decomposition=PRESET, top=n) for n in (None, 15))

    assert len(every.training.importances) == 46
    assert set(top.training.importances) == set(list(every.training.importances)[:15])
    assert all(name.startswith(("mode5", "mode6", "signal")) for name in list(top.training.importances)[:5])
    assert len(set(top.classifier.columns)) <= 15


def test_parts_of_a_label_may_come_in_any_order_and_flat_windows_are_left_out():
    windows = noisy_tones(1000, 5000)
    windows[0] = replace(windows[0], quality="flat")
    model = train(windows, ["a"] * 20 + ["b + a", "a+b"] * 10)
    assert model.training.windows == {"a": 19, "a+b": 20}


@pytest.mark.parametrize(
    ("label", "options", "known_as", "alerting"),
    [
        ("OK", {}, "OK", True),
        ("As new", {"healthy_names": ["as NEW"]}, "healthy", True),
        ("as new", {}, "as new", False),
        ("as new", {"all_faults": True}, "as new", True),
    ],
)
def test_a_model_raises_alerts_only_if_it_knows_which_labels_are_faults(label, options, known_as, alerting):
    windows, labels = noisy_tones(1000, 5000, count=4), [label] * 4 + ["whine"] * 4
    model = train(windows, labels, decomposition=PRESET, **options)
    diagnosis = Diagnoser(model).diagnose(windows)[0]

    assert (diagnosis.label, diagnosis.alerting) == (known_as, alerting)
    assert evaluate_model(examples.Examples(windows, labels, labels, False), model).accuracy == 1


def test_all_labels_that_mean_a_healthy_engine_are_one_class_in_training_and_in_scoring():
    windows, faults = noisy_tones(1000, 5000, count=4), ["whine"] * 4
    model = train(
        windows, ["ok", "Good", "fine", "ok", *faults], healthy_names=["fine"], decomposition=PRESET
    )
    assert model.training.windows == {"healthy": 4, "whine": 4}

    labels = ["normal"] * 4 + faults
    for trained in model, train(windows, ["ok"] * 4 + faults, decomposition=PRESET):
        scores = evaluate_model(examples.Examples(windows, labels, labels, False), trained)
        assert scores.accuracy == 1
        assert not any("lacked" in warning for warning in scores.warnings)


def test_one_window_of_each_label_is_enough_to_train():
    assert train(noisy_tones(1000, 5000, count=1), ["a", "b"]).classes == ["a", "b"]


@pytest.mark.parametrize(
    ("labels", "options", "message"),
    [
        (["a"] * 4, {}, "different labels"),
        (["a", "a", "Unknown", "Unknown"], {}, "can't be a label"),
        (["a", "a", "healthy+a", "healthy+a"], {}, "can't be a label"),
        (["a", "a", "fine", "fine"], {"healthy_names": ["fin"]}, "did you mean 'fine'"),
        (["a", "a", "b", "b"], {"top": 3}, "ivmd-rf only"),
        (["a", "a", "b", "b"], {"top": 99, "method": "ivmd-rf"}, "from 1 to that many"),
        (["a", "a", "b", "b"], {"method": "svm"}, "choose from"),
        (["a", "a", "b", "b"], {"method": "wavelet-mlp"}, "at least 4 windows"),
    ],
)
def test_bad_training_input_is_named(labels, options, message):
    with pytest.raises(InputError, match=message):
        train(noisy_tones(1000, 5000, count=2), labels, **options)


def test_recordings_too_long_for_memory_are_thinned(tmp_path, monkeypatch):
    (tmp_path / "healthy").mkdir()
    np.save(tmp_path / "healthy/a.npy", np.random.default_rng(0).normal(size=100_000))
    monkeypatch.setattr(examples, "MAX_SAMPLES", 25_000)

    windows = read_examples([tmp_path], Fleet(), rate_hz=10_000, rpm=1200).windows

    assert np.diff([window.start_us for window in windows]).tolist() == [400_000] * 24
