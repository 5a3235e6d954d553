from itertools import product

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from msgspec.structs import replace

from crankwatch.lab.simulator.engine import SimulatedEngine
from crankwatch.lab.training.train import train
from crankwatch.operators.diagnosis.diagnoser import Diagnoser
from crankwatch.operators.diagnosis.survey import Survey
from crankwatch.operators.diagnosis.transfer import Transferred
from crankwatch.operators.windowing.windower import cut_windows
from crankwatch.schemas.config.fleet_file import Fleet
from crankwatch.schemas.packing import pack
from crankwatch.schemas.signals import Window

LABELS = ("healthy", "misfire", "valve_clearance_widest", "misfire+valve_clearance_widest")


def record(seed, condition="healthy", rpm=1600, load=1.0, rate_hz=25_600, seconds=1.0):
    engine = SimulatedEngine(str(seed), seed=seed, speed="rpm", rate_hz=rate_hz)
    return list(cut_windows(engine.run(seconds, rpm=rpm, load=load, condition=condition), Fleet()))


@pytest.fixture(scope="module")
def examples():
    runs = product(range(5), LABELS, (1600, 2300))
    pairs = [(window, label) for seed, label, rpm in runs for window in record(seed, label, rpm)]
    return tuple(zip(*pairs, strict=True))


@pytest.fixture(scope="module")
def diagnoser(examples):
    return Diagnoser(train(*examples, simulated=True))


@pytest.fixture(scope="module")
def diagnosers(examples, diagnoser):
    few = [column[::9] for column in examples]
    return [diagnoser, Diagnoser(train(*few, method="ivmd-rf")), Diagnoser(train(*few, method="wavelet-mlp"))]


def share(diagnoser, windows, label):
    return np.mean([diagnosis.label == label for diagnosis in diagnoser.diagnose(windows)])


@pytest.mark.parametrize("label", LABELS)
@pytest.mark.parametrize("rpm", [1600, 1630, 2300])
def test_faults_are_named_alone_and_together_on_new_engines(diagnoser, label, rpm):
    windows = [window for seed in (50, 51, 52) for window in record(seed, label, rpm)]
    right, unknown = share(diagnoser, windows, label), share(diagnoser, windows, "unknown")
    assert right > 0.7
    assert right + unknown > 0.9


@pytest.mark.parametrize(("healthy", "label"), [(0.35, "unknown"), (0.1, "misfire")])
def test_away_from_its_speeds_the_main_forest_cannot_make_a_doubtful_fault_sure(
    diagnoser, monkeypatch, healthy, label
):
    shares = [{"healthy": healthy, "misfire": 1 - healthy}.get(name, 0) for name in diagnoser.model.classes]
    carried = Transferred(np.float32([shares]), np.array([True]))
    monkeypatch.setattr("crankwatch.operators.diagnosis.diagnoser.carry_over", lambda *_: carried)
    assert share(diagnoser, [replace(record(0, "misfire")[3], rpm=1900)], label) == 1


@pytest.mark.parametrize("gain", [0.88, 1.12])
def test_a_sensors_tolerance_changes_no_label(diagnoser, gain):
    windows = [replace(w, samples=w.samples * np.float32(gain)) for w in record(0, "misfire", seconds=3)]
    assert share(diagnoser, windows, "misfire") > 0.9


def test_a_higher_sample_rate_is_converted(diagnoser):
    assert share(diagnoser, record(50, LABELS[2], rate_hz=51_200, seconds=3), LABELS[2]) > 0.85


def test_a_clipped_window_is_still_analysed(diagnoser):
    window = record(0)[0]
    assert diagnoser.diagnose([replace(window, quality="clipped")])[0].label == "healthy"


@pytest.mark.parametrize(
    ("recorded", "change", "reason", "has_features"),
    [
        ({"rpm": 1000}, lambda _: {}, "this speed", True),
        ({"load": 0.5}, lambda _: {}, "this load", True),
        ({"rate_hz": 12_800}, lambda _: {}, "sample rate is too low", True),
        ({}, lambda _: {"rpm": None, "cut": "fixed"}, "no speed", True),
        ({}, lambda x: {"samples": x[: len(x) // 2]}, "another length", True),
        ({}, lambda x: {"samples": x / np.float32(9.81)}, "unlike any", True),
        ({}, lambda x: {"samples": np.random.default_rng(0).permutation(x)}, "unlike any", True),
        ({}, lambda x: {"samples": x * np.float32(1e30)}, "too large", False),
        ({}, lambda x: {"samples": x[:5]}, "under 32 samples", False),
        ({}, lambda x: {"samples": x * 0, "quality": "flat"}, "flat", False),
        ({}, lambda x: {"samples": x * np.nan, "quality": "invalid"}, "NaN", False),
    ],
)
def test_outside_its_training_it_says_why_it_cannot_tell(diagnoser, recorded, change, reason, has_features):
    windows = [replace(window, **change(window.samples)) for window in record(50, **recorded)]
    diagnoses = diagnoser.diagnose(windows)
    assert len(diagnoses) == len(windows) > 5
    for diagnosis in diagnoses:
        assert (diagnosis.label, diagnosis.confidence) == ("unknown", None)
        assert reason in diagnosis.reason
        assert (diagnosis.features is not None) == has_features


def test_a_fault_that_cannot_be_told_from_health_is_rarely_named():
    windows = record(0, seconds=30)
    labels = np.random.default_rng(0).choice(["healthy", "imagined"], 300).tolist()
    diagnoser = Diagnoser(train(windows[:300], labels))

    assert 0.2 < diagnoser.guess(windows[300:]).probabilities.argmax(axis=1).mean() < 0.8
    assert share(diagnoser, windows[300:], "imagined") < 0.05


@pytest.fixture(scope="module")
def mixed():
    windows = [
        w for rpm, hz in product((700, 1600, 2300), (12_800, 25_600)) for w in record(9, rpm=rpm, rate_hz=hz)
    ]
    huge = replace(windows[20], samples=windows[20].samples * np.float32(1e30))
    return [replace(windows[0], quality="flat"), huge, *windows]


@settings(max_examples=8)
@given(st.integers(0, 1000), st.integers(0, 70))
def test_a_diagnosis_does_not_depend_on_its_batch(diagnosers, mixed, seed, size):
    batch = [mixed[i] for i in np.random.default_rng(seed).integers(len(mixed), size=size)]

    def reference_of(window):
        return diagnosers[0].model.transfer.means[0] if len(window.samples) % 2 else None

    for diagnoser in diagnosers:
        alone = [diagnoser.diagnose([window], reference_of)[0] for window in batch]
        assert pack(diagnoser.diagnose(batch, reference_of)) == pack(alone)


def test_windows_are_left_as_they_were(diagnosers, mixed):
    before = pack(mixed)
    for diagnoser in diagnosers:
        diagnoser.diagnose(mixed)
    assert pack(mixed) == before


def test_a_model_from_simulation_says_so(diagnoser):
    diagnosis, row = diagnoser.diagnose(record(0))[0], diagnoser.describe(0)
    assert (diagnosis.simulated, row.simulated, "simulated" in diagnosis.model) == (True, True, True)
    assert len(row.features) == len(diagnosis.features)


def test_without_a_model_there_are_features_of_six_modes(mixed):
    survey = Survey()
    tone = Window("e", "x", 0, 12_000, np.sin(2 * np.pi * 2100 * np.arange(1000) / 12_000).astype("f4"))
    flat, huge, *rows = survey.features([*mixed, tone])
    names = survey.describe(0).features
    assert (flat, huge) == (None, None)
    assert {len(row) for row in rows} == {len(names)} == {30}
    found = dict(zip(names, rows[-1], strict=True))
    strongest = max(range(1, 7), key=lambda mode: found[f"mode{mode}_energy"])
    assert found[f"mode{strongest}_center_hz"] == pytest.approx(2100, abs=15)
