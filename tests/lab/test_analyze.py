"""`analyze` into a folder that has results already, or that another is writing to."""

import os
import re
import shutil
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import httpx
import numpy as np
import pytest
import soundfile

from crankwatch import fleet
from crankwatch.common.errors import InputError
from crankwatch.common.parallel import HERE
from crankwatch.common.progress import silent
from crankwatch.fleet import actions
from crankwatch.fleet.queries.engines import engines
from crankwatch.lab.analysis.analyze import analyze
from crankwatch.lab.recordings.inputs import open_recordings
from crankwatch.schemas.config.fleet_file import Fleet
from tests.support.harness import count, table

WINDOWS = 1200  # in a week's recording


def week(folder, number, level=1):
    samples = np.random.default_rng(number).normal(0, level, 500 * WINDOWS)
    soundfile.write(folder / f"{number}.wav", samples, 5000, "FLOAT")
    manifest = folder / f"{number}.csv"
    manifest.write_text(f"path,engine,rpm,start\n{number}.wav,e,1200,2025-03-{7 * number:02}T08:00:00Z\n")
    return manifest


def run(manifest, results):
    return analyze(open_recordings([manifest]), results, Fleet(), None, HERE, silent)


def events(results):
    return table(results, "alerts").filter(kind="drift").sort("time")["event"].to_list()


def test_it_says_when_nothing_was_compared_with_a_baseline(tmp_path):
    noise = np.random.default_rng(0).normal(0, 1, 5000 * 90)
    for name, samples in ("faint", noise / 100), ("short", 10 * noise[:20_000]), ("long", 10 * noise):
        soundfile.write(tmp_path / f"{name}.wav", samples, 5000, "FLOAT")
    recordings = open_recordings(sorted(tmp_path.glob("*.wav")))
    lines = analyze(recordings, tmp_path / "results", Fleet(), None, HERE, silent)
    faint, short = (line for line in lines if "nothing was compared" in line)
    assert re.search("faint.wav.*no running engine", faint)
    assert re.search("short.wav.*A baseline takes more", short)
    assert "long.wav" not in faint + short


def test_a_later_call_goes_on_from_the_saved_state_and_obeys_the_user(tmp_path):
    run(week(tmp_path, 1), results := tmp_path / "results")
    assert events(results) == []
    run(week(tmp_path, 2, level=4), results)
    (alert,) = fleet.open_alerts(fleet.Results(results)).filter(kind="drift").to_dicts()
    assert alert["severity"] == "critical"

    actions.acknowledge(fleet.Results(results), alert["id"])
    actions.reset_baseline(fleet.Results(results), "e")
    run(week(tmp_path, 3, level=4), results)
    assert fleet.open_alerts(fleet.Results(results)).is_empty()
    assert events(results).count("acknowledged") == 1
    run(week(tmp_path, 4, level=16), results)
    assert len(fleet.open_alerts(fleet.Results(results)).filter(kind="drift")) == 1
    assert count(results, "windows") == 4 * WINDOWS


def test_a_forgotten_engine_leaves_the_pages_and_comes_back_with_no_baseline(tmp_path):
    run(week(tmp_path, 1), results := tmp_path / "results")
    run(week(tmp_path, 2, level=4), results)
    actions.forget_engines(fleet.Results(results), ["e"])
    assert engines(fleet.Results(results)).is_empty()
    assert fleet.open_alerts(fleet.Results(results)).is_empty()
    run(week(tmp_path, 3, level=4), results)
    assert engines(fleet.Results(results))["state"].to_list() == ["healthy"]
    assert fleet.open_alerts(fleet.Results(results)).is_empty()


def test_a_folder_that_was_emptied_but_for_hidden_files_starts_afresh(tmp_path):
    run(manifest := week(tmp_path, 1), results := tmp_path / "results")
    for folder in results.glob("[!.]*"):
        shutil.rmtree(folder)
    run(manifest, results)
    assert count(results, "windows") == WINDOWS


def test_two_at_once_add_the_rows_once(tmp_path):
    manifest, results = week(tmp_path, 1), tmp_path / "results"
    with ThreadPoolExecutor() as pool:
        errors = [task.exception() for task in [pool.submit(run, manifest, results) for _ in range(2)]]
    (refusal,) = filter(None, errors)
    assert "counted twice" in str(refusal)
    assert count(results, "windows") == WINDOWS


def test_a_kill_at_any_rename_is_made_good_by_running_again(tmp_path, monkeypatch):
    """The folder is copied before each rename, which is how a kill would leave it."""
    manifest, results, copies = week(tmp_path, 1), tmp_path / "results", []

    def copying(move):
        def copy_first(source, target):
            if "empty" not in str(source):
                copies.append(shutil.copytree(results, tmp_path / f"killed-{len(copies)}"))
            move(source, target)

        return copy_first

    with monkeypatch.context() as patch:
        for name in ("rename", "replace"):
            patch.setattr(os, name, copying(getattr(os, name)))
        overview = run(manifest, results)
    assert len(copies) > 6
    for copy in copies:
        assert run(manifest, copy) == overview
        assert (count(copy, "windows"), count(copy, "minutes")) == (WINDOWS, count(results, "minutes"))
    with pytest.raises(InputError, match="counted twice"):
        run(manifest, copies[-1])


WITHOUT_FCNTL = """
import sys
sys.modules["fcntl"] = None
from crankwatch.cli.main import app
for command in sys.argv[1:]:
    app(command.split(), standalone_mode=False)
"""


def test_the_file_commands_and_the_dashboard_need_no_fcntl(tmp_path):
    """Windows has no such module."""
    week(tmp_path, 1)
    commands = ["analyze 1.csv --out r", "reset r e", "report r --out r.html", "serve r --port 0"]
    program = [sys.executable, "-u", "-c", WITHOUT_FCNTL, *commands]
    with subprocess.Popen(program, cwd=tmp_path, stdout=subprocess.PIPE, text=True) as process:
        try:
            url = next(found[0] for line in process.stdout if (found := re.search(r"http://[\d.:]+", line)))
            assert httpx.get(url, trust_env=False, timeout=120).status_code == 200
        finally:
            process.kill()
    assert (tmp_path / "r.html").exists()
