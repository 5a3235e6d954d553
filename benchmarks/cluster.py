"""The same simulated fleet through one worker, several, and a two-node Ray cluster whose nodes fail.

Ray contacts outside addresses by itself, so this runs again inside a network namespace with only loopback.
"""

import signal
import sys
from contextlib import nullcontext

import numpy as np
import psutil

from tests.support.cluster import batch, compare, frozen
from tests.support.harness import Mosquitto, Run, count, run_parts, scratch
from tests.support.isolation import can_isolate, is_isolated, isolated, two_nodes
from tests.support.load import Load, Wire, model_file

ENGINES = 120  # that two slow cores keep up with, beside Ray


def workers():
    compare("Three workers", [3])
    compare("Two workers, then three", [2, 3])


def ray():
    compare("Two Ray nodes", [2], ray=True)


def killed():
    compare("A Ray node killed", [2], ray=True, upset=signal.SIGKILL)


def cost_s(workers, ray, engines=ENGINES):
    """CPU for an engine-second, of every process but the broker and the load's, Ray's own among them."""
    folder, load = scratch(), Load(engines)
    (folder / "fleet.toml").write_text("".join(f"[engines.genset-{number}]\n" for number in range(engines)))
    options = ["--model", model_file(), "--config", folder / "fleet.toml", "--workers", workers]
    with (
        Mosquitto(folder, persistent=False) as broker,
        two_nodes() if ray else nullcontext((None, None)) as (address, _),
        Run(broker.url, folder / "r", *options, *(["--ray", address] if ray else [])) as worker,
    ):
        load.play(wire := Wire(broker.port), 65)  # until each worker has tested the broker's queue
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
    rounds = np.array([[cost_s(*case) for case in cases.values()] for _ in range(2)])
    for name, own, ratios in zip(cases, rounds.T, np.sort(rounds.T / rounds[:, 0]), strict=True):
        print(
            f"{name}, {ENGINES} engines: {1000 * np.median(own):.2f} ms of CPU for each engine-second, "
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
