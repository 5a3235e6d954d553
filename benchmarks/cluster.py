"""The same simulated fleet through one worker, several, and a two-node Ray cluster whose nodes fail.

Ray contacts outside addresses by itself, so this runs again inside a network namespace with only loopback.
"""

import argparse
import heapq
import os
import signal
import subprocess
import sys
import tempfile
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, nullcontext
from itertools import chain
from pathlib import Path

import psutil
from harness import CRANKWATCH, Mosquitto, Run, count, table, until
from load import Load, Wire, trained_model

from crankwatch.lab.simulator.engine import SimulatedEngine
from crankwatch.schemas.model import save_model
from crankwatch.stream.publisher import publish

ISOLATE = ["unshare", "-n", "sh", "-c", 'ip link set lo up && exec "$@"', "sh"]
QUICK_HEALTH_CHECKS = {
    "health_check_period_ms": 500,
    "health_check_timeout_ms": 1000,
    "health_check_failure_threshold": 3,
    "health_check_initial_delay_ms": 0,
}


def can_isolate():
    try:
        return subprocess.run([*ISOLATE, "true"], capture_output=True).returncode == 0
    except FileNotFoundError:
        return False


def isolated(*arguments):
    with tempfile.TemporaryDirectory() as home:
        Path(home, "ray_bootstrap_config.yaml").write_text("{}")
        settings = {
            "HOME": home,
            "RAY_TMPDIR": home,
            "RAY_USAGE_STATS_ENABLED": "0",
            "RAY_USAGE_STATS_REPORT_URL": "http://127.0.0.1:9",
            "RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER": "0",
        }
        command = [*ISOLATE, sys.executable, __file__, "--inside", *arguments]
        return subprocess.run(command, env=os.environ | settings).returncode


@contextmanager
def two_nodes():
    assert list(psutil.net_if_addrs()) == ["lo"], "Ray may run only where there is nothing but loopback"
    from ray.cluster_utils import Cluster

    node = {"num_cpus": 1, "object_store_memory": 10**8}
    head = node | {"include_dashboard": False, "_system_config": QUICK_HEALTH_CHECKS}
    cluster = Cluster(initialize_head=True, head_node_args=head)
    try:
        second = cluster.add_node(**node)
        yield cluster.address, psutil.Process(second.all_processes["raylet"][0].process.pid)
    finally:
        cluster.shutdown()


def fleet(seconds):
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


def run(folder, messages, workers, *, ray=False, upset=None):
    """Windows and alerts. With several counts of workers, each takes its share of the stream in turn."""
    folder.mkdir()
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


CASES = {
    "three-workers": {"workers": [3]},
    "two-then-three": {"workers": [2, 3]},
    "ray": {"workers": [2], "ray": True},
    "ray-node-killed": {"workers": [2], "ray": True, "upset": signal.SIGKILL},
    "ray-node-frozen": {"workers": [2], "ray": True, "upset": signal.SIGSTOP},
}


def sameness(folder, names):
    messages = fleet(60)
    windows, alerts, _ = run(folder / "one", messages, [1])
    assert len(windows) and len(alerts)
    for name in names:
        other_windows, other_alerts, note = run(folder / name, messages, **CASES[name])
        assert other_windows.equals(windows) and other_alerts.equals(alerts), name
        print(
            f"{name}: the same {len(windows):,} windows and {len(alerts)} alerts as one worker{note}",
            flush=True,
        )


def batch(folder):
    """`train` and `analyze` give the same here, on two cores and on Ray."""
    simulate = [
        "--out",
        "in",
        "--engines",
        "2",
        "--duration",
        "3",
        "--rpm",
        "1600",
        "--condition",
        "healthy",
        "--condition",
        "misfire",
    ]
    found = []
    with two_nodes() as (address, _):
        subprocess.run([CRANKWATCH, "simulate", *simulate], cwd=folder, check=True, stdout=subprocess.DEVNULL)
        for name, options in {"here": [], "cores": ["--workers", "2"], "ray": ["--ray", address]}.items():
            for command in (
                ["train", "--out", f"{name}.model"],
                ["analyze", "--out", name, "--model", "here.model"],
            ):
                subprocess.run(
                    [CRANKWATCH, *command, "in/manifest.csv", *options],
                    cwd=folder,
                    check=True,
                    stdout=subprocess.DEVNULL,
                )
            found.append(
                (
                    (folder / f"{name}.model").read_bytes(),
                    table(folder / name, "windows").sort("engine", "start").rows(),
                )
            )
    assert found[0][1] and found[0] == found[1] == found[2]
    print("train and analyze give the same model and windows here, on two cores and on Ray")


def costs(folder, engines=400):
    """CPU of every process but the broker and the load's, Ray's own among them."""
    save_model(trained_model(), model := folder / "model")
    (folder / "fleet.toml").write_text("".join(f"[engines.genset-{number}]\n" for number in range(engines)))
    first = None
    for name, number, ray in [
        ("one worker", 1, False),
        ("8 workers", 8, False),
        ("one worker on Ray", 1, True),
    ]:
        with (
            Mosquitto(folder, persistent=False) as broker,
            two_nodes() if ray else nullcontext((None, None)) as (address, _),
        ):
            options = [
                "--model",
                model,
                "--config",
                folder / "fleet.toml",
                "--workers",
                number,
                *(["--ray", address] if ray else []),
            ]
            with Run(broker.url, folder / name, *options) as worker:
                load, wire = Load(engines), Wire(broker.port)
                load.play(wire, 10)
                processes = [
                    one for one in psutil.Process().children(recursive=True) if one.pid != broker.process.pid
                ]
                spent = lambda processes=processes: sum(sum(one.cpu_times()[:2]) for one in processes)  # noqa: E731
                before = spent()
                load.play(wire, 40)
                cost = (spent() - before) / 40 / engines
                assert worker.stop() == 0
        assert count(folder / name, "windows") > load.cycles - 2 * engines, "it fell behind"
        first = first or cost
        print(
            f"{name}, {engines} engines: {1000 * cost:.2f} ms of CPU for each engine-second, "
            f"{cost / first:.2f} times one worker's",
            flush=True,
        )


def analysis(folder):
    simulate = [
        CRANKWATCH,
        "simulate",
        "--out",
        folder / "in",
        "--engines",
        "2",
        "--duration",
        "600",
        "--rpm",
        "1600",
    ]
    subprocess.run(simulate, check=True, capture_output=True)
    save_model(trained_model(), model := folder / "model")
    seconds = {}
    for workers in (1, 2):
        began = time.monotonic()
        options = ["--out", folder / f"analysed-{workers}", "--model", model, "--workers", str(workers)]
        subprocess.run(
            [CRANKWATCH, "analyze", folder / "in/manifest.csv", *options], check=True, capture_output=True
        )
        seconds[workers] = time.monotonic() - began
    one, two = (
        table(folder / f"analysed-{workers}", "windows").sort("engine", "start") for workers in seconds
    )
    assert one.equals(two)
    print(
        f"analyze, {len(one):,} windows: {seconds[1]:.1f} s on one core, "
        f"{seconds[1] / seconds[2]:.2f} times as fast on two"
    )


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument(
        "parts", nargs="*", metavar="PART", help=", ".join([*CASES, "batch", "costs", "analysis"])
    )
    parser.add_argument("--inside", action="store_true", help=argparse.SUPPRESS)
    given = parser.parse_args()
    parts = given.parts or [*CASES, "batch", "costs", "analysis"]
    if not given.inside:
        sys.exit(
            isolated(*parts) if can_isolate() else "no network namespace can be made here: run it as root"
        )
    with tempfile.TemporaryDirectory() as name:
        if cases := [part for part in parts if part in CASES]:
            sameness(Path(name), cases)
        for measure in (batch, costs, analysis):
            if measure.__name__ in parts:
                measure(Path(name))
