"""A worker's memory with simulated engines: for each engine, under overload, and over a long run."""

import tempfile
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from pathlib import Path

import numpy as np
import psutil

from tests.support.harness import Mosquitto, Run, count, run_parts, until
from tests.support.load import Load, Wire, model_file


@contextmanager
def running():
    with tempfile.TemporaryDirectory() as folder, Mosquitto(folder, persistent=False) as broker:
        with Run(broker.url, results := Path(folder, "results"), "--model", model_file()) as worker:
            yield worker, Wire(broker.port), results
            assert worker.stop() == 0


def watch(worker, results, load, *play):
    """Megabytes each second while the load plays and the worker catches up, and the rows when it ended."""
    samples = []
    with ThreadPoolExecutor() as pool:
        playing = pool.submit(load.play, *play)
        while not playing.done():
            samples.append(worker.memory_mb())
            time.sleep(1)
        playing.result()
    at_end = until(lambda: count(results, "windows"))
    until(
        lambda: (
            samples.append(worker.memory_mb())
            or time.sleep(1)
            or (count(results, "windows") or 0) > load.cycles - 2 * load.engines
        ),
        900,
    )
    assert count(results, "gaps") == count(results, "rejects") == 0
    return np.array(samples), at_end


def per_engine():
    peaks = {}
    for engines in (1, 200, 2000):
        with running() as (worker, wire, results):
            load = Load(engines)
            peaks[engines] = watch(worker, results, load, wire, 45, min(300 / engines, 10))[0].max()
        more = f", {(peaks[engines] - peaks[1]) / (engines - 1):.2f} MB more for each" if engines > 1 else ""
        print(f"{engines:,} engines: peak {peaks[engines]:.0f} MB{more}")


def overload():
    with running() as (worker, wire, results):
        load, before_s = Load(200), worker.cpu_s()
        calm = watch(worker, results, load, wire, 40, 1)[0].max()
        capacity = 40 / (worker.cpu_s() - before_s)
        psutil.Process(worker.process.pid).cpu_affinity([0])
        began, rows = time.monotonic(), load.cycles
        samples, at_end = watch(worker, results, load, wire, 30 * 2.2 * capacity, 2.2 * capacity)
        offered = (load.cycles - rows) / (at_end - rows)
        print(
            f"Offered {offered:.1f} times what it took for 30 s: peak {samples.max():.0f} MB "
            f"({calm:.0f} MB before), caught up after {time.monotonic() - began:.0f} s, with no gap"
        )


def soak(minutes=30):
    with running() as (worker, wire, results):
        samples, _ = watch(worker, results, Load(200), wire, 60 * minutes, 1)
    medians = ", ".join(f"{np.median(part):.0f}" for part in np.array_split(samples, 6))
    print(f"200 engines for {minutes} minutes: median MB in each sixth {medians}; peak {samples.max():.0f}")


if __name__ == "__main__":
    print("Simulated engines: 25.6 kHz, 1600 rpm, with the default model.")
    run_parts(__doc__, per_engine, overload, soak)
