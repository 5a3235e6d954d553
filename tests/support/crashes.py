"""A simulated fleet through a worker and a broker that are killed, restarted and changed at random."""

import heapq
import json
import random
import signal
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, suppress
from itertools import groupby
from types import SimpleNamespace

import numpy as np
import psutil

from crankwatch.common.errors import InputError
from crankwatch.fleet import Results, open_alerts
from crankwatch.fleet.actions import acknowledge
from crankwatch.lab.simulator.engine import SimulatedEngine
from crankwatch.schemas.messages import make_frame
from crankwatch.storage.checkpoints import load_checkpoint
from crankwatch.stream.publisher import publish
from crankwatch.stream.state.checkpoint import Checkpoint
from tests.support.harness import Mosquitto, Run, only_311, table, until
from tests.support.proxy import Proxy
from tests.support.receivers import webhook

START_US = 1_750_000_000_000_000
UPSETS = ("worker kill", "broker restart", "broker kill", "backlog", "change of workers")


def _simulated(number, fault, speed, seconds):
    engine = SimulatedEngine(f"engine-{number}", seed=number, start_us=START_US, speed=speed, rate_hz=6400)
    for share, rpm, condition in [(0.1, 1300, "healthy"), (0.6, 1600, "healthy"), (0.3, 1600, fault)]:
        yield from engine.run(share * seconds, rpm=rpm, condition=condition)


def _noisy(number, seconds):
    """Noise that grows fourfold at some time in the second half, which is a cheap way to an alert."""
    chance = np.random.default_rng(number)
    rise_s = chance.uniform(0.6, 0.8) * seconds
    for second in range(seconds):
        samples = chance.normal(0, 1 if second < rise_s else 4, 2000)
        yield make_frame(
            f"noisy-{number}", "x", START_US + second * 10**6, 2000, samples, index=second * 2000, rpm=600
        )


def fleet(seconds, noisy=0):
    """Three engines that change speed (one starts to misfire, one loses fuel), and `noisy` ones."""
    kinds = [("healthy", "rpm"), ("misfire", "teeth"), ("fuel_supply_25", "rpm")]
    streams = [_simulated(number, *kind, seconds) for number, kind in enumerate(kinds)]
    streams += [_noisy(number, seconds) for number in range(noisy)]
    # A list, as a simulator that stalls would look like engines that fall idle.
    return list(heapq.merge(*streams, key=lambda message: message.t_us))


def _paced(messages, seconds, done, total):
    """Spread the stream over the upsets, so that each one meets messages on their way."""
    for tenths, own in groupby(messages, lambda message: (message.t_us - START_US) // 10**5):
        if len(done) < total:
            time.sleep(0.005 if tenths / 10 / seconds * total - len(done) < 0.5 else 0.4)
        yield from own


def _committing(results):
    return any((results / ".crankwatch/state").glob("*/staging-*/*.parquet"))


def _has_rows_ahead(results):
    files = results.glob(".crankwatch/state/*/checkpoint")
    return any(load_checkpoint(file.parent, Checkpoint).ahead for file in files)


def _kill(process):
    """With its workers, which would otherwise commit and stop in good order."""
    for one in [*psutil.Process(process.pid).children(), process]:
        with suppress(psutil.NoSuchProcess):
            one.kill()
    process.wait()


def _acknowledge_all(results, seen):
    for alert in set(open_alerts(Results(results))["id"]) - seen:
        with suppress(InputError):  # it has just cleared
            acknowledge(Results(results), alert)
            seen.add(alert)


class _Upsets:
    def __init__(self, broker, worker, results, seed, pace):
        self.pace = pace  # below 1 for a worker with short timers
        self.broker, self.worker, self.results, self.chance = broker, worker, results, random.Random(seed)
        self.inside_commits = self.inside_changes = self.with_rows_ahead = 0

    def cause(self, kind):
        time.sleep(self.pace * self.chance.uniform(0.1, 2.5))
        if kind.startswith("broker"):
            self.broker.stop(signal.SIGKILL if kind == "broker kill" else signal.SIGTERM)
            time.sleep(self.pace * self.chance.uniform(0, 1))
            self.broker.start()
            return
        if self.chance.random() < 0.5:
            with suppress(TimeoutError):
                _within(4, lambda: _committing(self.results))
        _kill(self.worker.process)
        self.inside_commits += _committing(self.results)
        self.with_rows_ahead += _has_rows_ahead(self.results)
        if kind == "backlog":
            time.sleep(5)
        if kind == "change of workers":
            self._change_workers()
        self.worker.start()

    def _change_workers(self):
        """Half of the changes are killed too."""
        self.worker.command[-1] = self.chance.choice(sorted({"1", "2", "3"} - {self.worker.command[-1]}))
        if self.chance.random() < 0.5:
            before = set(self.results.glob(".crankwatch/state/cw-*"))
            with psutil.Popen(self.worker.command) as change:
                _within(120, lambda: set(self.results.glob(".crankwatch/state/cw-*")) - before)
                time.sleep(self.chance.choice([0, 0.1, 2]))
                _kill(change)
            self.inside_changes += 1


def _within(seconds, condition):
    deadline = time.monotonic() + seconds
    while not condition():
        if time.monotonic() > deadline:
            raise TimeoutError
        time.sleep(0.0005)


def rows_of(results):
    alerts = table(results, "alerts").sort("engine", "time", "id", "event")
    return SimpleNamespace(
        windows=table(results, "windows").sort("engine", "channel", "start"),
        alerts=alerts.filter(alerts["event"] != "acknowledged"),
        cycles=table(results, "cycles").sort("engine", "start"),
    )


def run(folder, messages, upsets=(), *, link="direct", seed=0, kind=Run):
    """The windows and alerts. It asserts that a webhook got each alert, and that each action counted once.

    `link` is "direct", "slow" (10 Mbit/s and 20 ms each way) or "old" (MQTT 3.1.1, with 20 in flight).
    Another `kind` than `Run` has short timers, so the upsets and the link are then three times as quick.
    """
    folder.mkdir()
    seconds, pace = (messages[-1].t_us - START_US) / 10**6, 1 if kind is Run else 0.3
    results, done, acknowledged, finished = folder / "results", [], set(), threading.Event()

    def user():
        while not finished.wait(2 * pace):
            _acknowledge_all(results, acknowledged)

    with ExitStack() as stack:
        broker, hook, pool = map(stack.enter_context, (Mosquitto(folder), webhook(), ThreadPoolExecutor()))
        stack.callback(finished.set)
        stack.callback(done.extend, upsets)  # after an error, the stream need not wait for them
        if link == "slow":
            url = stack.enter_context(Proxy(broker.port, 10e6 / 8 / pace, 0.02)).url
        else:
            url = stack.enter_context(only_311(broker)) if link == "old" else broker.url
        (folder / "fleet.toml").write_text(f'[notify]\nwebhooks = ["{hook.url}"]\n')
        worker = stack.enter_context(kind(url, results, "--config", folder / "fleet.toml", "--workers", 1))
        trouble, using = _Upsets(broker, worker, results, seed, pace), pool.submit(user)
        publishing = pool.submit(publish, _paced(messages, seconds, done, len(upsets)), broker.url, 0)
        for kind in upsets:
            trouble.cause(kind)
            done.append(kind)
        publishing.result()
        finished.set()
        using.result()
        raised = set(table(results, "alerts").filter(event="raised")["id"])
        until(lambda: raised <= {json.loads(post.body)["id"] for post in hook.posts})
        assert worker.stop() == 0
    alerts = table(results, "alerts")
    by_user = alerts.filter(event="acknowledged")["id"]
    changed = set(alerts.filter(alerts["event"].is_in(["escalated", "cleared"]))["id"])
    assert by_user.is_unique().all()
    assert acknowledged - changed <= set(by_user) <= acknowledged  # a user may have seen an older state
    return SimpleNamespace(
        **vars(rows_of(results)),
        actions=len(by_user),
        with_rows_ahead=trouble.with_rows_ahead,
        inside_commits=trouble.inside_commits,
        inside_changes=trouble.inside_changes,
    )
