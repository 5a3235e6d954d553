"""The same simulated fleet through one worker, several, and a two-node Ray cluster whose nodes fail.

Ray contacts outside addresses by itself, so run this only through `isolation.isolated`.
"""

import heapq
import signal
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import chdir, nullcontext, redirect_stdout
from functools import cache
from itertools import chain

from crankwatch.cli.main import app
from crankwatch.lab.simulator.engine import SimulatedEngine
from crankwatch.schemas.messages import encode
from crankwatch.stream.publisher import publish
from tests.support.harness import Mosquitto, Run, count, scratch, table, until
from tests.support.isolation import two_nodes
from tests.support.working import calm_results


@cache
def fleet(seconds=60):
    """Six engines, of which two fail."""
    streams = []
    for number, fault in enumerate(["healthy", "misfire", "healthy", "healthy", "fuel_supply_25", "healthy"]):
        engine = SimulatedEngine(
            f"engine-{number}", seed=number, start_us=1_750_000_000_000_000, speed="teeth", rate_hz=6400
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
    checkpoint, taken_ns = successor.with_name("checkpoint"), time.time_ns()  # a first commit writes it
    until(lambda: checkpoint.stat().st_mtime_ns > taken_ns)
    recovery_s = time.monotonic() - began
    for process in processes if how == signal.SIGSTOP else ():
        process.send_signal(signal.SIGCONT)
    return recovery_s


def run(workers, *, ray=False, upset=None, cluster=None):
    """Windows and alerts. With several counts of workers, each takes its share of the stream in turn."""
    folder, messages = scratch(), fleet()
    results, note = folder / "results", ""
    with (
        Mosquitto(folder) as broker,
        two_nodes() if ray and not cluster else nullcontext(cluster or (None, None)) as (address, raylet),
        ThreadPoolExecutor() as pool,
    ):
        publishing = None
        (folder / "fleet.toml").write_text("".join(f"[engines.engine-{number}]\n" for number in range(6)))
        options = ["--config", folder / "fleet.toml", *(["--ray", address] if ray else [])]
        for turn, number in enumerate(workers, 1):
            with Run(broker.url, results, "--workers", number, *options) as worker:
                publishing = publishing or pool.submit(
                    publish, messages, broker.url, 6 if upset or len(workers) > 1 else 0
                )
                until(lambda: count(results, "windows"))
                if upset:
                    note = f", working again after {lose_node(raylet, results, upset):.1f} s"
                if turn == len(workers):
                    publishing.result()
                assert worker.stop() == 0, worker.log.read_text()
    return *rows_of(results), note


def rows_of(results):
    return table(results, "windows").sort("engine", "start"), table(results, "alerts").sort(
        "engine", "time", "id"
    )


@cache
def undisturbed():
    windows, alerts = rows_of(calm_results(scratch(), map(encode, fleet())))
    assert len(windows) and len(alerts)
    return windows, alerts


def compare(name, workers, **how):
    (windows, alerts), (other_windows, other_alerts, note) = undisturbed(), run(workers, **how)
    assert other_windows.equals(windows) and other_alerts.equals(alerts), name
    print(f"{name}: the same {len(windows):,} windows and {len(alerts)} alerts as the pipeline alone{note}")


def frozen(cluster=None):
    compare("A Ray node frozen and thawed", [2], ray=True, upset=signal.SIGSTOP, cluster=cluster)


def batch(cluster=None):
    """`train` and `analyze` give the same here, on two cores and on Ray."""
    folder, found = scratch(), []

    def crankwatch(words):
        with chdir(folder), redirect_stdout(None):
            assert not app(words.split(), standalone_mode=False)

    crankwatch("simulate --out in --engines 2 --duration 3 --condition healthy --condition misfire")
    with nullcontext(cluster) if cluster else two_nodes() as (address, _):
        for name, options in {"here": "", "cores": "--workers 2", "ray": f"--ray {address}"}.items():
            crankwatch(f"train in/manifest.csv --out {name}.model {options}")
            crankwatch(f"analyze in/manifest.csv --out {name} --model here.model {options}")
            windows = table(folder / name, "windows").sort("engine", "start").rows()
            found.append(((folder / f"{name}.model").read_bytes(), windows))
    assert found[0][1] and found[0] == found[1] == found[2]
    print("train and analyze give the same model and windows here, on two cores and on Ray")


if __name__ == "__main__":
    with two_nodes() as shared:
        batch(shared)
        frozen(shared)
