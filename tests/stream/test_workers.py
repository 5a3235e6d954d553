"""Several workers, through the installed command."""

import os
import signal
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from itertools import takewhile
from pathlib import Path

import numpy as np
from harness import Run, count, table, until
from load import Wire

from crankwatch.schemas.messages import encode, make_frame
from crankwatch.stream.publisher import publish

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
