"""The healthy reference in the pipeline, on a louder machine than its model was trained on."""

from functools import cache

import numpy as np
import pytest
from msgspec.structs import replace

from crankwatch.lab.training.train import train
from crankwatch.operators.diagnosis import reference
from crankwatch.operators.engine_state import EngineState
from crankwatch.operators.pipeline import Pipeline
from crankwatch.schemas.config.fleet_file import Fleet
from crankwatch.schemas.model import Decomposition
from crankwatch.schemas.packing import pack, unpack
from crankwatch.schemas.signals import SECOND, Frame, Window
from crankwatch.schemas.tables.alerts import ActionRow
from crankwatch.schemas.tables.signal import WindowRow

RATE, SIZE, RPM = 10_000.0, 2000, 600.0


def cycles(seed, count, knock):
    envelope = 1 + knock * np.cos(2 * np.pi * 5 * np.arange(SIZE) / SIZE)
    return (np.random.default_rng(seed).normal(size=(count, SIZE)) * envelope).astype(np.float32)


@cache
def model(centers_hz=(1000, 3000)):
    windows = [Window("old", "x", 0, RATE, x, RPM) for x in [*cycles(0, 60, 0), *cycles(1, 60, 0.8)]]
    labels = ["healthy"] * 60 + ["knock"] * 60
    return train(windows, labels, decomposition=Decomposition(RATE, centers_hz, 6800))


def play(pipeline, signal, first=0, every=10**6):
    rows = []
    for n, samples in enumerate(signal, first):
        pipeline.push(Frame("new", "x", 10**15 + n * SECOND // 5, RATE, 5 * samples, n * SIZE, RPM))
        rows += pipeline.process() if n % every == 0 else []
    return rows + pipeline.process()


def labels(rows):
    return [row.label for row in rows if type(row) is WindowRow]


@pytest.fixture
def learned():
    play(pipeline := Pipeline(Fleet(), model()), cycles(2, 150, 0))
    return pipeline


def test_labels_come_once_the_reference_is_learned_whatever_the_batches():
    signal = [*cycles(2, 150, 0), *cycles(3, 110, 0.8)]
    rows, *others = (play(Pipeline(Fleet(), model()), signal, every=every) for every in (10**6, 1, 37))
    said = labels(rows)

    assert set(said[:10]) == {"unknown"}
    assert said[100:145].count("healthy") > 40
    assert said[-50:].count("knock") > 45
    assert any(row.table == "alerts" and (row.kind, row.cause) == ("fault", "knock") for row in rows)
    windows = [[row for row in run if type(row) is WindowRow] for run in (rows, *others)]
    assert windows[0] == windows[1] == windows[2]


def test_a_fault_that_the_model_names_is_not_learned_while_the_monitor_has_no_baseline():
    said = labels(play(Pipeline(Fleet(), model()), [*cycles(2, 35, 0), *cycles(3, 100, 0.8)]))
    assert said[-50:].count("knock") > 45


def test_a_reference_outlives_a_restart_and_its_model(learned):
    engines = {"new": unpack(pack(learned.engines["new"]), EngineState)}
    later = Pipeline(Fleet(), model((500, 2000, 4000)), engines)
    assert labels(play(later, cycles(3, 10, 0.8), 150))[-5:] == ["knock"] * 5


@pytest.mark.parametrize(("channel", "label"), [(None, "unknown"), ("x", "unknown"), ("y", "knock")])
def test_a_reset_erases_it(learned, channel, label):
    learned.apply(ActionRow("new", 0, "a", "reset", label=channel))
    assert labels(play(learned, cycles(3, 5, 0.8), 150))[-1] == label


def test_a_model_with_no_healthy_label_gives_verdicts_but_no_alert():
    unconfirmed = replace(model(), classes=["as new", "knock"], alerting=False)
    rows = play(Pipeline(Fleet(), unconfirmed), cycles(2, 100, 0) / 5)
    (*_, status), alerts = ([row for row in rows if row.table == name] for name in ("status", "alerts"))
    assert (status.verdict, alerts) == ("as new", [])
    assert "raises no alert" in status.evidence


def test_its_size_is_bounded_and_what_is_in_use_stays(monkeypatch):
    monkeypatch.setattr(reference, "MAX_MEANS", 3)
    own, windows = reference.Reference(), [Window("e", "x", 0, 1, np.zeros(2**n)) for n in range(9)]
    for window in windows[:1] * 8 + windows:
        own.learn(window, np.ones(4, np.float32))
    assert len(own.means) <= 3
    assert own.at(windows[0]).tolist() == [1] * 4
