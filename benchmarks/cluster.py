"""The same simulated fleet through one worker, several, and a two-node Ray cluster whose nodes fail.

Ray contacts outside addresses by itself, so this runs again inside a network namespace with only loopback.
"""

import heapq
import signal
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import nullcontext
from functools import cache
from itertools import chain

import numpy as np
import psutil

from crankwatch.lab.simulator.engine import SimulatedEngine
from crankwatch.stream.publisher import publish
from tests.support.harness import CRANKWATCH, Mosquitto, Run, count, run_parts, scratch, table, until
from tests.support.isolation import can_isolate, is_isolated, isolated, two_nodes
from tests.support.load import Load, Wire, model_file


@cache
def fleet(seconds=60):
    """Six engines, of which two fail."""
    streams = []
    for number, fault in enumerate(["healthy", "misfire", "healthy", "healthy", "fuel_supply_25", "healthy"]):
        engine = SimulatedEngine(
            f"engine-{number}", seed=number, start_us=1_750_000_000_000_000, speed="teeth"
        )
        streams.append(
            chain(engine.run(0.7 * seconds, rpm=1600), engine.run(0.3 * seconds, rpm=1600, condition=fault))
        )
    return list(heapq.merge(*streams, key=lambda message: message.t_us))


def lose_node(raylet, results, how):
    """Signal the node and all on it. Gives the seconds until a successor of each worker has committed."""
    folders = lambda: set(results.glob(".crankwatch/state/*/staging-*"))  # noqa: E731
    processes, before, began = [raylet, *raylet.children(recursive=True)], folders(), time.monotonic()
    for process in processes:
        process.send_signal(how)
    (successor, *_) = until(lambda: folders() - before)
    checkpoint, taken_ns = successor.with_name("checkpoint"), time.time_ns()
    until(lambda: checkpoint.stat().st_mtime_ns > taken_ns)
    recovery_s = time.monotonic() - began
    for process in processes if how == signal.SIGSTOP else ():
        process.send_signal(signal.SIGCONT)
    return recovery_s


def run(workers, *, ray=False, upset=None):
    """Windows and alerts. With several counts of workers, each takes its share of the stream in turn."""
    folder, messages = scratch(), fleet()
    results, note = folder / "results", ""
    with (
        Mosquitto(folder) as broker,
        two_nodes() if ray else nullcontext((None, None)) as (address, raylet),
        ThreadPoolExecutor() as pool,
    ):
        publishing = None
        for turn, number in enumerate(workers, 1):
            with Run(
                broker.url, results, "--workers", number, *(["--ray", address] if ray else [])
            ) as worker:
                publishing = publishing or pool.submit(
                    publish, messages, broker.url, 6 if upset or len(workers) > 1 else 0
                )
                until(lambda: count(results, "windows"))
                if upset:
                    note = f", working again after {lose_node(raylet, results, upset):.1f} s"
                if turn == len(workers):
                    publishing.result()
                assert worker.stop() == 0, worker.log.read_text()
    return (
        table(results, "windows").sort("engine", "start"),
        table(results, "alerts").sort("engine", "time", "id"),
        note,
    )


@cache
def of_one_worker():
    windows, alerts, _ = run([1])
    assert len(windows) and len(alerts)
    return windows, alerts


def compare(name, workers, **how):
    (windows, alerts), (other_windows, other_alerts, note) = of_one_worker(), run(workers, **how)
    assert other_windows.equals(windows) and other_alerts.equals(alerts), name
    print(f"{name}: the same {len(windows):,} windows and {len(alerts)} alerts as one worker{note}")


def workers():
    compare("Three workers", [3])
    compare("Two workers, then three", [2, 3])


def ray():
    compare("Two Ray nodes", [2], ray=True)


def killed():
    compare("A Ray node killed", [2], ray=True, upset=signal.SIGKILL)


def frozen():
    compare("A Ray node frozen and thawed", [2], ray=True, upset=signal.SIGSTOP)


def batch():
    """`train` and `analyze` give the same here, on two cores and on Ray."""
    folder, found = scratch(), []

    def crankwatch(words):
        subprocess.run([CRANKWATCH, *words.split()], cwd=folder, check=True, stdout=subprocess.DEVNULL)

    crankwatch("simulate --out in --engines 2 --duration 3 --condition healthy --condition misfire")
    with two_nodes() as (address, _):
        for name, options in {"here": "", "cores": "--workers 2", "ray": f"--ray {address}"}.items():
            crankwatch(f"train in/manifest.csv --out {name}.model {options}")
            crankwatch(f"analyze in/manifest.csv --out {name} --model here.model {options}")
            windows = table(folder / name, "windows").sort("engine", "start").rows()
            found.append(((folder / f"{name}.model").read_bytes(), windows))
    assert found[0][1] and found[0] == found[1] == found[2]
    print("train and analyze give the same model and windows here, on two cores and on Ray")


def cost_s(workers, ray, engines=400):
    """CPU for an engine-second, of every process but the broker and the load's, Ray's own among them."""
    folder, load = scratch(), Load(engines)
    (folder / "fleet.toml").write_text("".join(f"[engines.genset-{number}]\n" for number in range(engines)))
    options = ["--model", model_file(), "--config", folder / "fleet.toml", "--workers", workers]
    with (
        Mosquitto(folder, persistent=False) as broker,
        two_nodes() if ray else nullcontext((None, None)) as (address, _),
        Run(broker.url, folder / "r", *options, *(["--ray", address] if ray else [])) as worker,
    ):
        load.play(wire := Wire(broker.port), 20)
        processes = set(psutil.Process().children(recursive=True)) - {psutil.Process(broker.process.pid)}
        before_s = sum(sum(one.cpu_times()[:2]) for one in processes)
        load.play(wire, 30)
        spent_s = sum(sum(one.cpu_times()[:2]) for one in processes) - before_s
        assert worker.stop() == 0
    assert count(folder / "r", "windows") > load.cycles - 2 * engines, "it fell behind"
    return spent_s / 30 / engines


def costs():
    """The cases take turns, as the machine's pace drifts."""
    cases = {"one worker": (1, False), "8 workers": (8, False), "2 on Ray": (2, True), "8 on Ray": (8, True)}
    rounds = np.array([[cost_s(*case) for case in cases.values()] for _ in range(5)])
    for name, own, ratios in zip(cases, rounds.T, np.sort(rounds.T / rounds[:, 0]), strict=True):
        print(
            f"{name}, 400 engines: {1000 * np.median(own):.2f} ms of CPU for each engine-second, "
            f"{np.median(ratios):.2f} times one worker's ({ratios[0]:.2f} to {ratios[-1]:.2f})"
        )


if __name__ == "__main__":
    if not is_isolated():
        sys.exit(
            isolated("benchmarks.cluster", *sys.argv[1:])
            if can_isolate()
            else "no network namespace can be made: run it as root"
        )
    run_parts(__doc__, workers, ray, killed, frozen, batch, costs)
