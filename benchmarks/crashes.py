"""Kill workers and brokers under a simulated fleet, and compare the results with an undisturbed run's."""

import argparse
import heapq
import random
import signal
import sys
import tempfile
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import nullcontext
from itertools import chain
from pathlib import Path

from crankwatch.lab.simulator.engine import SimulatedEngine
from crankwatch.stream.publisher import publish
from tests.support.harness import Mosquitto, Run, only_311, table

START_US = 1_750_000_000_000_000


def fleet(seconds):
    """Three engines that change speed. One starts to misfire, and one loses fuel."""
    streams = []
    for number, (fault, speed) in enumerate(
        [("healthy", "rpm"), ("misfire", "teeth"), ("fuel_supply_25", "rpm")]
    ):
        engine = SimulatedEngine(f"engine-{number}", seed=number, start_us=START_US, speed=speed)
        steps = [(0.1, 1300, "healthy"), (0.6, 1600, "healthy"), (0.3, 1600, fault)]
        streams.append(
            chain.from_iterable(engine.run(share * seconds, rpm=rpm, condition=c) for share, rpm, c in steps)
        )
    return heapq.merge(*streams, key=lambda message: message.t_us)


def paced(messages, seconds, done, total):
    """Spread the stream over the upsets, so that each one meets messages on their way."""
    for message in messages:
        ahead = (message.t_us - START_US) / 1e6 / seconds * total - len(done)
        if len(done) < total:
            time.sleep(0.002 if ahead < 0.5 else 0.1)
        yield message


def committing(results):
    return any((results / ".crankwatch/state").glob("*/staging-*/*.parquet"))


def await_commit(results):
    deadline = time.monotonic() + 4
    while not committing(results) and time.monotonic() < deadline:
        time.sleep(0.0005)


def run(folder, seconds, upsets=(), *, old_broker=False, seed=0):
    """The windows and alerts, and how many kills landed inside a commit."""
    folder.mkdir()
    results, chance, inside, done = folder / "results", random.Random(seed), 0, []
    with (
        Mosquitto(folder) as broker,
        only_311(broker) if old_broker else nullcontext(broker.url) as url,
        Run(url, results) as worker,
        ThreadPoolExecutor() as pool,
    ):
        publishing = pool.submit(publish, paced(fleet(seconds), seconds, done, len(upsets)), broker.url, 0)
        for kind in upsets:
            time.sleep(chance.uniform(0.1, 2.5))
            if kind == "worker kill":
                if chance.random() < 0.5:
                    await_commit(results)
                    time.sleep(chance.uniform(0, 0.008))
                worker.stop(signal.SIGKILL)
                inside += committing(results)
                worker.start()
            else:
                broker.stop(signal.SIGKILL if kind == "broker kill" else signal.SIGTERM)
                time.sleep(chance.uniform(0, 1))
                broker.start()
            done.append(kind)
        publishing.result()
        assert worker.stop() == 0
    windows = table(results, "windows").sort("engine", "channel", "start")
    return windows, table(results, "alerts").sort("engine", "time", "id"), inside


def compare(folder, seconds, upsets, *, old_broker=False):
    """Whether windows and alerts equal an undisturbed run's, and a line that says what was compared."""
    windows, alerts, _ = run(folder / "calm", seconds)
    upset_windows, upset_alerts, inside = run(folder / "upset", seconds, upsets, old_broker=old_broker)
    same = windows.equals(upset_windows) and alerts.equals(upset_alerts)
    return same, (
        f"{len(upset_windows):,} of {len(windows):,} windows and {len(upset_alerts)} of {len(alerts)} alerts "
        f"(simulated), {'identical' if same else 'DIFFERENT'}; {inside} kills were inside a commit"
    )


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--worker-kills", type=int, default=200)
    parser.add_argument("--broker-restarts", type=int, default=20)
    parser.add_argument("--broker-kills", type=int, default=20)
    parser.add_argument("--old-broker", action="store_true", help="MQTT 3.1.1, with 20 messages in flight")
    given = parser.parse_args()
    upsets = (
        ["worker kill"] * given.worker_kills
        + ["broker restart"] * given.broker_restarts
        + ["broker kill"] * given.broker_kills
    )
    random.Random(0).shuffle(upsets)
    with tempfile.TemporaryDirectory() as folder:
        same, line = compare(Path(folder), max(200, 10 * len(upsets)), upsets, old_broker=given.old_broker)
    print(f"{len(upsets)} upsets: {line}")
    sys.exit(not same)
