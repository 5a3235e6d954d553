"""train, evaluate, calibrate and inspect, on recordings from the simulator."""

import json
from collections import Counter

import numpy as np
import polars as pl
import pytest

from crankwatch.common.errors import InputError
from crankwatch.lab.training.examples import read_examples
from crankwatch.schemas.config.fleet_file import Fleet
from crankwatch.schemas.model import load_model
from crankwatch.schemas.tables.alerts import ActionRow, WaveformRow
from crankwatch.storage.parquet import append
from tests.support.commands import run

MARKUP = "<b>[red]$valve$"


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    out = tmp_path_factory.mktemp("models") / "recordings"
    conditions = ["--condition", "healthy", "--condition", "valve_clearance_widest"]
    run("simulate", "--out", out, "--engines", 4, "--duration", 2, *conditions)
    rows = pl.read_csv(out / "manifest.csv").with_columns(
        pl.col("label").replace("valve_clearance_widest", MARKUP)
    )
    rows[:6].write_csv(out / "train.csv")
    rows[6:].write_csv(out / "test.csv")
    text = run("train", out / "train.csv", "--out", out / "a.model")
    assert "simulated windows" in text
    assert "Speeds: about 1600 rpm." in text
    assert "In a trial on engines that were left out of training, " in text
    return out


def test_a_model_is_scored_as_json_text_and_a_page(folder, tmp_path):
    command = "evaluate", folder / "test.csv", "--model", folder / "a.model"
    scores, text = json.loads(run(*command, "--json")), run(*command, "--html", tmp_path / "page.html")
    page = (tmp_path / "page.html").read_text(encoding="utf-8")

    assert scores["accuracy"] > 0.9
    assert (scores["warnings"], scores["simulated"], list(scores["classes"])) == (
        [],
        True,
        [MARKUP, "healthy"],
    )
    assert all(part in text for part in (MARKUP, "(simulated)", "Precision", "Confusion", "margin_healthy"))
    assert "&lt;b&gt;[red]$valve$" in page
    assert MARKUP not in page


def test_train_says_when_no_label_is_healthy(folder, tmp_path, caplog):
    rows = pl.read_csv(folder / "test.csv")
    rows.with_columns(pl.col("label").replace("healthy", "as new")).write_csv(manifest := folder / "own.csv")
    for options, alerting in ([], False), (["--healthy", "as new"], True):
        caplog.clear()
        run("train", manifest, "--out", tmp_path / "model", "--centers", "1500,4000", *options)
        assert load_model(tmp_path / "model").alerting == alerting == ("raise no alert" not in caplog.text)


def test_scoring_on_the_training_data_is_called_a_leak(folder):
    assert "This score leaks" in run("evaluate", folder / "train.csv", "--model", folder / "a.model")


def test_a_method_is_scored_on_a_split(folder):
    scores = json.loads(run("evaluate", folder / "train.csv", "--split", "engine", "--reference", "--json"))
    assert (scores["split"], scores["reference"], len(scores["warnings"])) == ("engine", True, 1)
    assert scores["accuracy"] > 0.9


@pytest.mark.parametrize(
    ("options", "features"),
    [
        (["--method", "ivmd-rf", "--top", 15, "--centers", "150,1450,1950,2450,4950,7050"], 46),
        (["--method", "wavelet-mlp", "--by-level"], 5),
    ],
)
def test_the_papers_models_run_in_the_pipeline(folder, tmp_path, options, features):
    run("train", folder / "test.csv", "--out", model := tmp_path / "paper.model", *options)
    run("analyze", folder / "test.csv", "--model", model, "--out", tmp_path / "results")

    windows, kept = (
        pl.read_parquet(tmp_path / f"results/{table}/**/*.parquet") for table in ("windows", "features")
    )
    assert set(windows["model"]) == {load_model(model).id}
    assert {"healthy", MARKUP} <= set(windows["label"])
    assert set(kept["values"].list.len()) == {features}


def test_train_learns_from_the_findings_in_a_results_folder(folder, tmp_path):
    windows, labels, *_ = read_examples([folder / "test.csv"], Fleet())
    for w, label in zip(windows[::4], labels[::4], strict=True):
        kept = WaveformRow(
            w.engine, w.channel, w.start_us, "sample", None, w.rate_hz, w.rpm, w.load, w.samples
        )
        finding = ActionRow(w.engine, 1, label, "finding", start=w.start_us, end=w.start_us, label=label)
        append(tmp_path / "results", [kept, finding])

    run("train", tmp_path / "results", "--out", tmp_path / "found.model", "--simulated")

    training = load_model(tmp_path / "found.model").training
    assert (training.windows, training.simulated) == (Counter(labels[::4]), True)


def test_results_know_that_a_file_was_simulated_and_so_does_a_model_from_their_findings(folder, tmp_path):
    results = tmp_path / "results"
    run("analyze", *sorted(folder.glob("*001/*.wav")), "--rpm", 1600, "--out", results)
    engines = pl.read_parquet(results / "simulated/**/*.parquet")["engine"].sort()
    samples = np.random.default_rng(0).standard_normal((2, 500), np.float32)
    for engine, label, own in zip(engines, ("healthy", "valve"), samples, strict=True):
        finding = ActionRow(engine, 1, label, "finding", start=0, end=9, label=label)
        append(results, [WaveformRow(engine, "1", 5, "sample", None, 6400.0, 1600.0, None, own), finding])

    run("train", results, "--out", tmp_path / "found.model")

    assert load_model(tmp_path / "found.model").training.simulated


def test_calibrate_finds_what_train_uses(folder, tmp_path):
    found = json.loads(run("calibrate", folder / "train.csv", "--json", "--out", tmp_path / "plots.svg"))
    used = load_model(folder / "a.model").features

    assert (tuple(found["centers_hz"]), found["alpha"]) == (used.centers_hz, used.alpha)
    assert found["ivmd"]["iterations"] < found["vmd"]["iterations"]
    assert "Mean unit-bandwidth energy" in (tmp_path / "plots.svg").read_text(encoding="utf-8")


def test_inspect_places_a_change_at_its_cylinder(folder, tmp_path):
    before, after = (folder / path for path in pl.read_csv(folder / "test.csv")["path"])
    described = (
        "--manifest",
        folder / "test.csv",
        "--config",
        folder / "fleet.toml",
        "--model",
        folder / "a.model",
    )

    text = run("inspect", after, "--baseline", before, *described, "--out", tmp_path / "look.svg")

    assert "cylinder 1, " in text
    assert "valve closing" in text
    assert "energy by crank angle" in (tmp_path / "look.svg").read_text(encoding="utf-8")


def test_inspect_needs_no_speed(folder, tmp_path):
    assert "no speed" in run("inspect", next(folder.glob("*/*.wav")), "--out", tmp_path / "look.png")
    assert (tmp_path / "look.png").read_bytes().startswith(b"\x89PNG")


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("train WAV --out m", "has no label"),
        ("train train.csv --out m --centers 150,20000", "below 12800 Hz"),
        ("train train.csv --out m --alpha 2000", "goes with --centers"),
        ("evaluate test.csv --model test.csv", "not a model"),
        ("evaluate test.csv --model a.model --top 3", "add --split"),
        ("evaluate test.csv --split recording", "fold 1 of the split by recording"),
        ("calibrate test.csv --out plots.txt", r"\.png"),
        ("inspect test.csv", "several recordings"),
        ("inspect WAV --at 60", "from 60 s on"),
    ],
)
def test_mistakes_are_named(folder, monkeypatch, arguments, message):
    monkeypatch.chdir(folder)
    with pytest.raises(InputError, match=message):
        run(*(next(folder.glob("*/*.wav")) if word == "WAV" else word for word in arguments.split()))
