"""Several workers, through the installed command."""

import multiprocessing
import os
import shutil
import signal
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from itertools import takewhile
from pathlib import Path

import numpy as np
import psutil

from crankwatch.schemas.broker import Broker
from crankwatch.schemas.config.fleet_file import Engine, Fleet
from crankwatch.schemas.messages import encode, make_frame
from crankwatch.stream.publisher import publish
from crankwatch.stream.run import run_fleet
from crankwatch.stream.scaling import processes
from tests.support.harness import CRANKWATCH, Run, count, table, until
from tests.support.load import Wire, write_wav

ENGINES = ["007", "7", "Süd 1", "a/b", "e", "f"]
NOISE = np.random.default_rng(0).normal(0, 1, (50, 500))


def frames(numbers, engines=ENGINES):
    """Each holds one cycle."""
    return [
        make_frame(engine, "x", 17 * 10**14 + n * 10**5, 5000, NOISE[n % 50], index=n * 500, rpm=1200)
        for n in numbers
        for engine in engines
    ]


def test_the_number_of_workers_changes_with_nothing_lost(mosquitto, tmp_path):
    results, wire = tmp_path / "results", Wire(mosquitto.port)
    for turn, workers in enumerate([2, 3, 1]):
        with Run(mosquitto.url, results, "--workers", workers) as run:
            publish(frames(range(400 * turn, 400 * turn + 300)), mosquitto.url, 0)
            assert run.stop() == 0
        if workers > 1:  # these wait at the broker, in the sessions of the workers that have stopped
            wire.send(map(encode, frames(range(400 * turn + 300, 400 * turn + 400))))
    windows = table(results, "windows").sort("start")
    assert windows.height == windows.unique(["engine", "start"]).height == 1100 * len(ENGINES)
    assert count(results, "gaps") == count(results, "rejects") == 0
    learned = windows.filter(windows["start"] >= windows["start"][600 * len(ENGINES)])
    assert learned["health"].null_count() == 0  # the baselines came along


def test_an_unlisted_engine_is_discovered_and_a_killed_worker_comes_back(mosquitto, tmp_path):
    results, wire = tmp_path / "results", Wire(mosquitto.port)
    with Run(mosquitto.url, results, "--workers", 2) as run, ThreadPoolExecutor() as pool:
        for frame in frames(range(100), ["plain"]):
            wire.send([encode(frame)])
            time.sleep(0.02)
        until(lambda: count(results, "windows"))
        publishing = pool.submit(publish, frames(range(100)), mosquitto.url, 5)
        time.sleep(1)
        children = Path(f"/proc/{run.process.pid}/task/{run.process.pid}/children").read_text().split()
        os.kill(int(children[-1]), signal.SIGKILL)
        publishing.result()
        assert run.stop() == 0
    windows = table(results, "windows")
    ((engine, start, end),) = table(results, "gaps").select("engine", "start", "end").rows()
    assert engine == "plain"
    assert windows.filter(engine="plain").height + round((end - start).total_seconds() * 10) == 100
    assert windows.filter(windows["engine"] != "plain").height == 100 * len(ENGINES)
    assert "starting it again" in run.log.read_text()


def test_an_engine_that_began_while_the_workers_were_stopped_shows_the_gap(mosquitto, tmp_path):
    results, wire, done = tmp_path / "results", Wire(mosquitto.port), threading.Event()

    def stream():
        for number in takewhile(lambda _: not done.wait(0.1), range(10_000)):
            wire.send(map(encode, frames([number], ["new"])))

    with Run(mosquitto.url, results, "--workers", 2) as run:
        assert run.stop() == 0
    threading.Thread(target=stream, daemon=True).start()
    with Run(mosquitto.url, results, "--workers", 2):
        until(lambda: count(results, "windows"))
        done.set()
    assert table(results, "gaps")["start"].dt.epoch("us").to_list() == [17 * 10**14]


def test_a_copy_of_a_running_folder_takes_none_of_its_messages(mosquitto, tmp_path, crankwatch):
    results, copy = tmp_path / "results", tmp_path / "copy"
    with Run(mosquitto.url, results) as run, ThreadPoolExecutor() as pool:
        shutil.copytree(results, copy)
        wire, sent = Wire(mosquitto.port), frames(range(150), ["e"])
        sending = pool.submit(lambda: [time.sleep(0.02) or wire.send([encode(frame)]) for frame in sent])
        assert "is a copy" in crankwatch("run", "--broker", mosquitto.url, "--out", copy, fails=True).stderr
        sending.result()
        until(lambda: count(results, "windows") == 150)
        assert run.stop() == 0
    with Run(mosquitto.url, results.rename(tmp_path / "moved")) as run:
        assert run.stop() == 0


def test_a_frozen_worker_is_replaced(mosquitto, tmp_path, monkeypatch, caplog):
    monkeypatch.setattr(processes, "FROZEN_S", 3)
    fleet = Fleet(broker=Broker(mosquitto.url), engines=dict.fromkeys(ENGINES, Engine()))
    stop, ready = threading.Event(), threading.Event()
    with ThreadPoolExecutor() as pool:
        running = pool.submit(run_fleet, fleet, tmp_path, stop, ready.set, workers=2)
        try:
            assert ready.wait(60)
            os.kill(multiprocessing.active_children()[0].pid, signal.SIGSTOP)
            Wire(mosquitto.port).send(map(encode, frames(range(50))))
            until(lambda: count(tmp_path, "windows") == 50 * len(ENGINES))
        finally:
            stop.set()
    running.result()
    assert "frozen" in caplog.text


def test_a_terminated_analysis_leaves_no_process_and_no_file(tmp_path):
    files = [write_wav(tmp_path / f"{name}.wav", 0.2) for name in range(2)]
    manifest = tmp_path / "manifest.csv"
    manifest.write_text("path,engine\n" + "".join(f"{path.name},{path.stem}\n" for path in files) * 300)
    command = [CRANKWATCH, "analyze", manifest, "--rpm", "1600", "--workers", "2", "--out", tmp_path / "r"]
    with psutil.Popen(command) as analysis:
        until(lambda: any(tmp_path.glob("r/.crankwatch/analysis/staging-*")))
        children = analysis.children()
        analysis.terminate()
    assert len(children) > 1
    until(lambda: not any(child.is_running() and child.status() != "zombie" for child in children), 10)
    assert not [*tmp_path.glob("r/.crankwatch/analysis/staging-*"), *tmp_path.glob("r/**/*.parquet")]
