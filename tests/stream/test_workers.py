"""Several workers."""

import multiprocessing
import os
import signal
import threading
import time
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import psutil
import pytest
from msgspec.structs import replace

from crankwatch.common.errors import InputError
from crankwatch.schemas.broker import Broker
from crankwatch.schemas.config.fleet_file import Engine, Fleet, load_fleet
from crankwatch.schemas.messages import encode, make_frame
from crankwatch.storage.backup import back_up
from crankwatch.storage.checkpoints import load_checkpoint
from crankwatch.stream import worker
from crankwatch.stream.mqtt.connection import connect
from crankwatch.stream.publisher import publish
from crankwatch.stream.scaling import processes
from crankwatch.stream.scaling.resharding import reshard
from crankwatch.stream.scaling.sharding import shards_of
from crankwatch.stream.state.checkpoint import Checkpoint
from crankwatch.stream.worker import Worker
from tests.support.forked import FORKS
from tests.support.harness import CRANKWATCH, Mosquitto, Run, count, table, until
from tests.support.load import Wire, write_wav
from tests.support.working import running, send

ENGINES = ["007", "7", "Süd 1", "a/b", "e", "f"]
NOISE = np.random.default_rng(0).normal(0, 1, (2000, 500))


@pytest.fixture(autouse=True)
def forked_workers(monkeypatch):
    """For a `run_fleet` in this process. The installed command starts its workers afresh."""
    monkeypatch.setattr(processes, "_SPAWN", FORKS)


def frames(numbers, engines=ENGINES):
    """Each holds one cycle."""
    return [
        make_frame(engine, "x", 17 * 10**14 + n * 10**5, 5000, NOISE[n % len(NOISE)], index=n * 500, rpm=1200)
        for n in numbers
        for engine in engines
    ]


def test_the_number_of_workers_changes_with_nothing_lost(mosquitto, tmp_path):
    results, wire = tmp_path / "results", Wire(mosquitto.port)
    for turn, workers in enumerate([1, 2, 3]):
        with running(Fleet(broker=Broker(mosquitto.url)), results, workers=workers):
            publish(frames(range(400 * turn, 400 * turn + 300)), mosquitto.url, 0)
        if workers < 3:  # these wait at the broker, in the sessions of the workers that have stopped
            wire.send(map(encode, frames(range(400 * turn + 300, 400 * turn + 400))))
    windows = table(results, "windows").sort("start")
    assert windows.height == windows.unique(["engine", "start"]).height == 1100 * len(ENGINES)
    assert count(results, "gaps") == count(results, "rejects") == 0
    learned = windows.filter(windows["start"] >= windows["start"][600 * len(ENGINES)])
    assert learned["health"].null_count() == 0  # the baselines came along


def test_unlisted_engines_lose_nothing_and_a_killed_worker_comes_back(mosquitto, tmp_path):
    results, wire = tmp_path / "results", Wire(mosquitto.port)
    (tmp_path / "fleet.toml").write_text("[engines]\n" + "".join(f'"{name}" = {{}}\n' for name in ENGINES))
    with running(
        replace(load_fleet(tmp_path / "fleet.toml"), broker=Broker(mosquitto.url)), results, workers=2
    ):
        wire.send(map(encode, frames(range(20), ["one burst"])))
    run = Run(mosquitto.url, results, "--workers", 2, "--config", tmp_path / "fleet.toml")
    wire.send(map(encode, frames(range(20), ["while stopped"])))
    with run, ThreadPoolExecutor() as pool:
        publishing = pool.submit(publish, frames(range(100)), mosquitto.url, 5)
        time.sleep(1)
        psutil.Process(run.process.pid).children()[-1].kill()
        publishing.result()
        until(lambda: count(results, "windows") == 100 * len(ENGINES) + 40)
        assert run.stop() == 0
    assert count(results, "gaps") == 0
    assert "starting it again" in run.log.read_text()


def test_a_change_of_workers_that_is_cut_short_is_finished_though_the_queue_is_full(has_mosquitto, tmp_path):
    broker, results, stop = Mosquitto(tmp_path), tmp_path / "results", threading.Event()
    broker.config.write_text(broker.config.read_text().replace("messages 0", "messages 60"))
    fleet = Fleet(broker=Broker(broker.url))
    with broker:
        with running(fleet, results):
            pass
        send(broker.url, map(encode, frames(range(100), ["e"])))
        with shards_of(fleet, results) as shards:
            reshard(shards, 2, lambda _: stop.set(), stop)
        sessions = [path.name for path in results.glob(".crankwatch/state/cw-*")]
        send(broker.url, map(encode, frames(range(10), ["f"])))
        with running(fleet, results):
            until(lambda: count(results, "windows") == 70)
        assert len(sessions) == 3
        for session in sessions:
            with connect(fleet.broker, session=session) as client:
                assert not client.terms.session_present


def test_a_worker_that_falls_behind_with_unlisted_engines_has_them_divided(mosquitto, tmp_path, monkeypatch):
    monkeypatch.setattr(worker, "_OVERLOADED_S", 0)
    fleet, stop = Fleet(broker=Broker(mosquitto.url)), threading.Event()

    names = [f"genset-{number}" for number in range(8)]

    def drain(retiring):
        for shard in retiring:
            with Worker(shard) as one:
                one.run(drained := threading.Event(), drained.set)

    with shards_of(fleet, tmp_path, count=2) as shards:
        with Worker(shards[0]) as first:
            first.run(stop, lambda: (send(mosquitto.url, map(encode, frames(range(10), names))), stop.set()))
        shards = reshard(shards, 2, drain, threading.Event())
    held = [set(load_checkpoint(shard.folder, Checkpoint).engines) for shard in shards]
    assert all(held)
    assert sorted(held[0] | held[1]) == names
    assert all(shard.owns(name) for shard, own in zip(shards, held, strict=True) for name in own)


def test_a_copy_of_a_folder_takes_messages_only_when_told_to(mosquitto, tmp_path):
    results, copy, fleet = tmp_path / "results", tmp_path / "copy", Fleet(broker=Broker(mosquitto.url))
    with running(fleet, results):
        back_up(results, copy)
        with (
            pytest.raises(InputError, match="is running on this broker"),
            running(fleet, copy, take_over=True),
        ):
            pass
    send(mosquitto.url, map(encode, frames(range(20), ["e"])))
    with pytest.raises(InputError, match="--take-over"), running(fleet, copy):
        pass
    with running(fleet, results := results.rename(tmp_path / "moved")):
        until(lambda: count(results, "windows") == 20)
    send(mosquitto.url, map(encode, frames(range(20, 30), ["e"])))
    with running(fleet, copy, take_over=True):
        until(lambda: count(copy, "windows") == 10)


def test_a_frozen_worker_is_replaced(mosquitto, tmp_path, monkeypatch, caplog):
    monkeypatch.setattr(processes, "FROZEN_S", 2)
    fleet = Fleet(broker=Broker(mosquitto.url), engines=dict.fromkeys(ENGINES, Engine()))
    with running(fleet, tmp_path, workers=2):
        os.kill(multiprocessing.active_children()[0].pid, signal.SIGSTOP)
        Wire(mosquitto.port).send(map(encode, frames(range(50))))
        until(lambda: count(tmp_path, "windows") == 50 * len(ENGINES))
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
