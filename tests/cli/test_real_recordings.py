"""Real recordings, the whole way, through the commands."""

import json

import polars as pl
import pytest
import soundfile

from crankwatch.common.errors import InputError
from tests.support.commands import run
from tests.support.harness import Run, table

KEY = ["engine", "channel", "start"]


def live(crankwatch, broker, manifest, results, *options):
    with Run(broker.url, results, *options) as worker:
        crankwatch("replay", manifest, "--broker", broker.url, "--speed", 0)
        assert worker.stop() == 0
    assert worker.log.read_text() == ""
    return table(results, "windows").sort(KEY)


def test_petrol_faults_are_diagnosed_live_as_they_are_from_files(data, mosquitto, crankwatch, tmp_path):
    recordings = pl.read_csv(data / "petrol-sound/recordings.csv")
    for part, (begin, end) in {"train": (0, 0.7), "test": (0.75, 1)}.items():
        (tmp_path / part).mkdir()
        recordings.write_csv(tmp_path / part / "manifest.csv")
        for path in recordings["path"]:
            samples, rate = soundfile.read(data / "petrol-sound" / path)
            soundfile.write(
                tmp_path / part / path,
                samples[int(begin * len(samples)) : int(end * len(samples))],
                rate,
                "FLOAT",
            )
    model, manifest = tmp_path / "petrol.model", tmp_path / "test/manifest.csv"
    run("train", tmp_path / "train/manifest.csv", "--out", model)
    run("analyze", manifest, "--model", model, "--out", tmp_path / "files")

    windows = live(crankwatch, mosquitto, manifest, tmp_path / "live", "--model", model)

    assert windows.equals(table(tmp_path / "files", "windows").sort(KEY))
    judged = windows.join(recordings, on="engine", suffix="_true")
    right = (judged["label"] == judged["label_true"]).mean()
    complete = judged.filter(~pl.col("rpm_true").is_in([1200, 2000]))  # those two speeds lack labels
    assert (complete["label"] == complete["label_true"]).mean() >= 0.9
    assert json.loads(run("evaluate", manifest, "--model", model, "--json"))["accuracy"] >= right


def test_diesel_recordings_give_one_row_for_each_cycle(data, mosquitto, crankwatch, tmp_path):
    manifest = data / "diesel-vibration/recordings.csv"
    run("analyze", manifest, "--out", tmp_path / "files")

    windows = live(crankwatch, mosquitto, manifest, tmp_path / "live")

    assert windows.equals(table(tmp_path / "files", "windows").sort(KEY))
    for path, engine, rpm, rate, _ in pl.read_csv(manifest).rows():
        cycles = pl.read_csv(manifest.with_name(path)).height * rpm // (120 * rate)
        assert windows.filter(engine=engine, rpm=rpm, cut="cycle").height == cycles
    features = table(tmp_path / "files", "features")
    assert (features.height, set(features["values"].list.len())) == (windows.height, {30})
    with pytest.raises(InputError, match="counted twice"):
        run("analyze", manifest, "--out", tmp_path / "files")
