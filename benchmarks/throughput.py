"""What one core does from MQTT to Parquet, beside two peer pipelines. All engines are simulated."""

import math
import multiprocessing
import threading
import time
from contextlib import ExitStack
from functools import cache, partial
from unittest.mock import patch

import numpy as np

from benchmarks import fair_peer, peer
from crankwatch.operators.pipeline import Pipeline
from crankwatch.schemas.broker import Broker
from crankwatch.schemas.config.fleet_file import Fleet
from crankwatch.schemas.messages import make_frame
from crankwatch.schemas.model import load_model
from crankwatch.stream.run import run_fleet
from tests.support.harness import Mosquitto, Run, count, least_s, run_parts, scratch
from tests.support.load import Load, Wire, model_file

SETTLE_S, MEASURE_S = 20, 40
SETTLE_PACE = 0.6  # a new engine costs more, as its valves are timed with no rest until they have a baseline
CAUGHT_UP_S = 45  # so a large fleet that starts in real time falls behind at first
AIM = 0.9  # of a core


def share_of_a_core(engines, seconds, speed=1.0, method="hybrid", **kind):
    """Play a fleet to `crankwatch run` at `speed` times real time. None if that falls behind."""
    folder, load = scratch(), Load(engines, **kind)
    options = ("--model", model_file(load.rpm, load.rate_hz, method)) if method else ()
    with Mosquitto(folder, persistent=False) as broker, Run(broker.url, folder / "r", *options) as worker:
        load.play(wire := Wire(broker.port), SETTLE_S, SETTLE_PACE * speed)
        before_s, began = worker.cpu_s(), time.monotonic()
        load.play(wire, seconds * speed, speed)
        cpu_s, played_s = worker.cpu_s() - before_s, time.monotonic() - began
        assert worker.stop() == 0
    has_all = load.is_covered_by(count(folder / "r", "windows"))
    return cpu_s / seconds if has_all and played_s < seconds + 0.5 else None


@cache
def capacity(trials=1, seconds=MEASURE_S, **kind):
    """The largest fleet that kept up in so many trials, and its share of a core. It tries until one does."""
    # A quick first guess, from as much signal as 50 engines send. Few engines cost less, so it aims low.
    pilot = share_of_a_core(10, 4, speed=5, **kind)
    engines, too_many, best = round(0.7 * 50 / pilot) if pilot else 25, math.inf, None
    while engines and (best is None or (trials > 0 and engines > 1.05 * best[0])):
        share = share_of_a_core(engines, seconds, **kind)
        trials -= not share or share > AIM / 2  # a far smaller fleet says little
        print(f"  {engines} engines: {f'{share:.0%} of a core' if share else 'fell behind'}")
        if share:
            best, engines = (engines, share), round(min(AIM * engines / share, (engines + too_many) / 2))
        else:
            too_many, engines = engines, (engines + best[0]) // 2 if best else int(0.7 * engines)
    if best is None:
        raise SystemExit("This machine can't keep up with one engine")
    return best


def row(trials=1, seconds=MEASURE_S, method="hybrid", **kind):
    engines, share = capacity(trials, seconds, method=method, **kind)
    load, ours = Load(1, **kind), engines / share
    print(
        f"{method or 'No model'}, {load.rpm} rpm, {load.rate_hz / 1000:g} kHz, "
        f"{'JSON' if kind.get('json') else 'int16'}{', tooth times' if kind.get('teeth') else ''}: "
        f"{engines} engines kept up on {share:.0%} of a core, which scales to {ours:.0f} on a whole one."
    )
    if method == "hybrid":
        theirs = peer.engines_a_core(Load(40, **kind), fair_peer.analyser(load.rpm, load.rate_hz), 256, 16)
        print(f"  The same work in numpy and scipy: {theirs:.0f} engines a core. Ratio {ours / theirs:.1f}.")
    elif method == "ivmd-rf":
        theirs = peer.engines_a_core(Load(8, **kind), peer.analyser(load.rpm, load.rate_hz))
        print(f"  Full VMD from PyPI: {theirs:.2f} engines a core. Ratio {ours / theirs:.0f}.")


def short():
    """The first row of `headline` in about two minutes, and less exactly."""
    row(trials=1, seconds=15)


def headline():
    row(trials=4)
    row(json=True)
    row(teeth=True)
    row(method="ivmd-rf")
    row(method=None)


def others():
    row(rpm=713, rate_hz=10_000)
    row(rpm=2293, rate_hz=51_200)
    row(rpm=6997, rate_hz=25_600)
    for engines, speed in (1, 1), (100, 1), (2000, 0.1):
        share = share_of_a_core(engines, MEASURE_S, speed)
        result = f"{share:.1%} of a core" if share else "fell behind"
        print(f"{engines} engines at {speed:g} of real time: {result}")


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


def busy_fleet():
    """The number of engines that take 70% of a core."""
    engines, share = capacity(1, MEASURE_S, method="hybrid")
    return round(0.7 * engines / share)


def run_here(engines, process):
    """Run a worker in this process, with `process` in place of the pipeline's once it has settled."""
    load, model, stop = Load(engines), model_file(), threading.Event()
    with Mosquitto(folder := scratch(), persistent=False) as broker, ExitStack() as patches:
        player = multiprocessing.get_context("fork").Process(
            target=lambda: time.sleep(3) or load.play(Wire(broker.port), CAUGHT_UP_S + MEASURE_S + 3)
        )
        player.start()
        threading.Timer(
            3 + CAUGHT_UP_S, patches.enter_context, [patch.object(Pipeline, "process", process)]
        ).start()
        threading.Timer(3 + CAUGHT_UP_S + MEASURE_S, stop.set).start()
        run_fleet(Fleet(broker=Broker(broker.url)), folder / "r", stop, lambda: None, model=model)
        player.join()


def latency():
    def timed(pipeline):
        rows, now = process(pipeline), time.time()
        delays_s.extend(now - row.start / 1e6 - row.duration for row in rows if row.table == "windows")
        return rows

    delays_s, process = [], Pipeline.process
    for engines in (busy_fleet(), 10):
        run_here(engines, timed)
        median, worst = np.quantile(delays_s, [0.5, 0.99]) * 1000
        print(f"Last sample to verdict, {engines} engines: median {median:.0f} ms, 99% within {worst:.0f} ms")
        delays_s.clear()


if __name__ == "__main__":
    run_parts(__doc__, short, headline, latency, others, lengths)
