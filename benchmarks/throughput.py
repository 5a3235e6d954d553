"""What one core does from MQTT to Parquet, beside the peer pipeline. All engines are simulated."""

import multiprocessing
import threading
import time
from collections import Counter
from contextlib import ExitStack
from functools import cache, partial
from unittest.mock import patch

import numpy as np

from benchmarks import peer
from crankwatch.operators.diagnosis.diagnosers import Diagnosers
from crankwatch.operators.pipeline import Pipeline
from crankwatch.schemas.broker import Broker
from crankwatch.schemas.config.fleet_file import Fleet
from crankwatch.schemas.messages import make_frame
from crankwatch.schemas.model import load_model
from crankwatch.stream.mqtt.inbox import Inbox
from crankwatch.stream.run import run_fleet
from crankwatch.stream.worker import Worker
from tests.support.harness import Mosquitto, Run, count, least_s, run_parts, scratch
from tests.support.load import Load, Wire, model_file

SETTLE_S, MEASURE_S = 10, 40


@cache
def engines_a_core(engines, speed=1.0, **kind):
    """Play a fleet to `crankwatch run`, check that it kept up, and scale by the share of a core it took."""
    folder, load = scratch(), Load(engines, **kind)
    with (
        Mosquitto(folder, persistent=False) as broker,
        Run(broker.url, folder / "r", "--model", model_file(load.rpm, load.rate_hz)) as worker,
    ):
        load.play(wire := Wire(broker.port), SETTLE_S, speed)
        before_s = worker.cpu_s()
        load.play(wire, MEASURE_S * speed, speed)
        share = (worker.cpu_s() - before_s) / MEASURE_S
        assert worker.stop() == 0
    assert count(folder / "r", "windows") > 0.995 * load.cycles - 2 * engines, "it fell behind"
    ours, theirs = engines * speed / share, peer.engines_a_core(Load(8, **kind))
    print(
        f"{engines:>5} engines, {load.rpm} rpm, {load.rate_hz / 1000:g} kHz, "
        f"{'JSON' if kind.get('json') else 'int16'}{', tooth times' if kind.get('teeth') else ''}"
        f"{f', at {speed:g} of real time' if speed != 1 else ''}: {share:.1%} of a core, so {ours:.0f} "
        f"engines a core. The peer pipeline: {theirs:.2f}. Ratio {ours / theirs:.0f}."
    )
    return ours


def headline():
    engines_a_core(500)
    engines_a_core(200, json=True)


def others():
    engines_a_core(1)
    engines_a_core(100)
    engines_a_core(2000, speed=0.2)
    engines_a_core(200, teeth=True)
    engines_a_core(200, rpm=713, rate_hz=10_000)
    engines_a_core(200, rpm=2293, rate_hz=51_200)
    engines_a_core(100, rpm=6997, rate_hz=25_600)


def lengths():
    """Through the pipeline, without MQTT, which would hide the difference."""
    noise, model = np.random.default_rng(0).normal(size=(50, 2560)), load_model(model_file())

    def analyse(length):
        pipeline, rpm = Pipeline(Fleet(), model), 120 * 25_600 / length
        for step in range(100):
            for engine, samples in enumerate(np.roll(noise, step, axis=0)):
                pipeline.push(make_frame(str(engine), "x", step * 100_000, 25_600, samples, rpm=rpm))
            pipeline.process()

    for prime, fast in [(439, 432), (1931, 1920), (4391, 4374)]:
        slow_s, fast_s = (least_s(partial(analyse, length), 5) * length for length in (prime, fast))
        print(f"A window of {prime} samples costs {slow_s / fast_s:.2f} times one of {fast}")


def run_here(engines, wrappers):
    """Run a worker in this process, with some methods wrapped once it has settled."""
    load, model, stop = Load(engines), model_file(), threading.Event()
    with Mosquitto(folder := scratch(), persistent=False) as broker, ExitStack() as patches:

        def wrap():
            for (kind, name), wrapper in wrappers.items():
                patches.enter_context(patch.object(kind, name, wrapper(getattr(kind, name))))

        player = multiprocessing.get_context("fork").Process(
            target=lambda: time.sleep(3) or load.play(Wire(broker.port), SETTLE_S + MEASURE_S)
        )
        player.start()
        threading.Timer(3 + SETTLE_S, wrap).start()
        threading.Timer(SETTLE_S + MEASURE_S, stop.set).start()
        run_fleet(Fleet(broker=Broker(broker.url)), folder / "r", stop, lambda: None, model=model)
        player.join()


def latency():
    def timing(process):
        def timed(pipeline):
            rows, now = process(pipeline), time.time()
            delays_s.extend(now - row.start / 1e6 - row.duration for row in rows if row.table == "windows")
            return rows

        return timed

    delays_s = []
    for engines in (round(0.7 * engines_a_core(500)), 10):
        run_here(engines, {(Pipeline, "process"): timing})
        median, worst = np.quantile(delays_s, [0.5, 0.99]) * 1000
        print(f"Last sample to verdict, {engines} engines: median {median:.0f} ms, 99% within {worst:.0f} ms")
        delays_s.clear()


def steps():
    """Where a worker's time goes. Each step's time leaves out the steps within it."""
    names = {
        (Inbox, "receive"): "reading MQTT",
        (Worker, "_take"): "decoding and ordering",
        (Pipeline, "_cut"): "cutting",
        (Diagnosers, "diagnose"): "IVMD, features and forest",
        (Pipeline, "process"): "monitor and rows",
        (Worker, "_commit"): "commit",
        (Worker, "_step"): "the rest",
    }
    spent_s, within_s, windows = Counter(), [0.0], []

    def timing(name, method):
        def timed(*given):
            within_s.append(0.0)
            began, result = time.thread_time(), method(*given)
            whole_s = time.thread_time() - began
            spent_s[name] += whole_s - within_s.pop()
            within_s[-1] += whole_s
            windows.extend([len(result)] if isinstance(given[0], Diagnosers) else [])
            return result

        return timed

    run_here(500, {method: partial(timing, name) for method, name in names.items()})
    each = (f"{name} {1e6 * spent_s[name] / sum(windows):.0f}" for name in names.values())
    print(f"Microseconds a window: {', '.join(each)}; all {1e6 * spent_s.total() / sum(windows):.0f}")


if __name__ == "__main__":
    run_parts(__doc__, headline, latency, steps, others, lengths)
