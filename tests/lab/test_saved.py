"""`analyze` and `inspect` on the records that a results folder has saved."""

import numpy as np
import polars as pl
import pytest

from crankwatch.common.errors import InputError
from crankwatch.lab import FaultClassifier
from crankwatch.schemas.model import save_model
from crankwatch.schemas.tables.alerts import WaveformRow
from crankwatch.schemas.tables.records import RecordRow
from crankwatch.storage import parquet
from tests.support.commands import run
from tests.support.harness import table

START_US, CYCLE_US, DAY_US = 1_772_352_000 * 10**6, 80_000, 86_400 * 10**6
NOISE = np.random.default_rng(0)


def cycle(tone_hz):
    return (np.sin(2 * np.pi * tone_hz * np.arange(512) / 6400) + NOISE.normal(0, 0.2, 512)).astype("f4")


@pytest.fixture(scope="module")
def results(tmp_path_factory):
    """Engine 007 has a record on each of two days, and changes between them. Engine 7 has one waveform."""
    folder, rows = tmp_path_factory.mktemp("results"), []
    for start_us, tone_hz in [(START_US, 400), (START_US + DAY_US, 1500)]:
        for n in range(15):
            t_us = start_us + n * CYCLE_US
            rows.append(
                RecordRow("007", "x", t_us, start_us, "routine", 6400, 1500, 0.5, "angle", cycle(tone_hz))
            )
    rows.append(WaveformRow("007", "x", START_US, "sample", None, 6400, 1500, 0.5, rows[0].samples, "angle"))
    rows.append(WaveformRow("7", "x", START_US, "sample", None, 6400, 1500, None, cycle(400)))
    parquet.create_tables(folder)
    parquet.append(folder, rows)
    return folder


def test_a_new_model_labels_each_saved_window_once(results, tmp_path):
    examples, labels = [cycle(hz) for hz in [400, 1500] * 20], ["healthy", "knock"] * 20
    save_model(FaultClassifier(rate=6400).fit(examples, labels).model_, tmp_path / "new.model")
    run("analyze", results, "--model", tmp_path / "new.model", "--out", tmp_path / "again")
    windows = table(tmp_path / "again", "windows").sort("engine", "start")
    assert windows["label"].to_list() == ["healthy"] * 15 + ["knock"] * 15 + ["healthy"]
    own, saved = windows.filter(engine="007"), table(results, "records").sort("start")
    assert own.select("start", "rpm", "load", "cut").equals(saved.select("start", "rpm", "load", "cut"))
    assert own["rms"].to_list() == pytest.approx(
        saved.select(pl.col("samples").list.std(0))["samples"], rel=1e-4
    )


def test_inspect_shows_the_last_record_against_the_first(results, tmp_path):
    shown = run("inspect", results, "--engine", "007", "--baseline", results, "--out", tmp_path / "a.svg")
    assert "007, channel x, from 2026-03-02 08:00:00 UTC, 1500 rpm" in shown
    assert "Against 007, from 2026-03-01 08:00:00 UTC" in shown
    shown = run("inspect", results, "--engine", "7", "--time", "2026-03-01", "--out", tmp_path / "a.svg")
    assert "7, channel x, from 2026-03-01 08:00:00 UTC" in shown


@pytest.mark.parametrize(
    ("command", "cause"),
    [
        ("analyze DIR --out OUT --engine 8", "no saved records of engine '8'"),
        ("analyze DIR --out OUT --rpm 900", "only --engine and --channel"),
        ("analyze DIR --out DIR", "choose another --out"),
        ("inspect DIR", "choose with --engine"),
        ("inspect DIR --engine 7 --time 2026-03-02", "no usable window of that channel from 2026-03-02"),
        ("check DIR", "is a results folder"),
    ],
)
def test_a_mistake_is_named(results, tmp_path, command, cause):
    with pytest.raises(InputError, match=cause):
        run(*({"DIR": results, "OUT": tmp_path}.get(word, word) for word in command.split()))
