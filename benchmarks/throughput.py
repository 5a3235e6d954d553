"""What one core does from MQTT to Parquet, beside the peer pipeline. All engines are simulated."""

import argparse
import multiprocessing
import statistics
import subprocess
import tempfile
import threading
import time
from functools import cache
from pathlib import Path

import fast_vmdpy
import numpy as np
import peer
import soundfile
import vmdrs_py
from harness import CRANKWATCH, Mosquitto, Run, count
from load import Load, Wire, labelled_windows, trained_model

from crankwatch.lab.simulator.engine import SimulatedEngine
from crankwatch.operators.pipeline import Pipeline
from crankwatch.schemas.broker import Broker
from crankwatch.schemas.fleet_file import Fleet
from crankwatch.schemas.messages import make_frame
from crankwatch.schemas.model import load_model, save_model
from crankwatch.schemas.signals import Frame
from crankwatch.stream.running import run_fleet

FOLDER = tempfile.TemporaryDirectory()
SETTLE_S, MEASURE_S = 10, 40


def scratch():
    return Path(tempfile.mkdtemp(dir=FOLDER.name))


@cache
def model_file(rpm=1600, rate_hz=25_600):
    save_model(trained_model(rpm=rpm, rate_hz=rate_hz), path := scratch() / "model")
    return path


@cache
def engines_a_core(engines, rpm=1600, rate_hz=25_600, json=False, speed=1.0):
    """Play a fleet to `crankwatch run`, check that it kept up, and scale by the share of a core it took."""
    folder, load = scratch(), Load(engines, rpm=rpm, rate_hz=rate_hz, json=json)
    with (
        Mosquitto(folder, persistent=False) as broker,
        Run(broker.url, folder / "r", "--model", model_file(rpm, rate_hz)) as worker,
    ):
        load.play(wire := Wire(broker.port), SETTLE_S, speed)
        before_s = worker.cpu_s()
        load.play(wire, MEASURE_S, speed)
        share = (worker.cpu_s() - before_s) / MEASURE_S
        assert worker.stop() == 0
    kept_up = count(folder / "r", "windows") > 0.995 * load.cycles - 2 * engines
    print(
        f"{engines:>5} engines, {rpm} rpm, {rate_hz / 1000:g} kHz, {'JSON' if json else 'int16'}"
        f"{f', at {speed:g} of real time' if speed != 1 else ''}: "
        + (
            f"{share * speed:.1%} of a core, so {engines / share:.0f} engines a core"
            if kept_up
            else "FELL BEHIND"
        ),
        flush=True,
    )
    return engines / share


def headline():
    ours, (windows, labels), costs = engines_a_core(500), labelled_windows(), {}
    for package in (fast_vmdpy, vmdrs_py):

        def decompose(window, package=package):
            modes, _, centers = package.VMD(window, peer.ALPHA, 0, peer.MODES, 0, 1, 1e-7)
            return modes, centers[-1]

        with Mosquitto(folder := scratch(), persistent=False) as broker:
            load, wire = Load(8), Wire(broker.port)
            start = threading.Thread(target=load.play, args=(wire, 3, 10)).start
            examples = list(zip(windows, labels, strict=True))[::100]
            costs[package.__name__] = peer.cpu_for_each_window(
                broker.port, start, decompose, examples, folder / "peer"
            )
    name = min(costs, key=costs.get)
    theirs = 120 / 1600 / costs[name]
    print(f"The peer pipeline ({name}): {theirs:.2f} engines a core. Ours is {ours / theirs:.0f} times that")
    engines_a_core(200, json=True)


def others():
    engines_a_core(1)
    engines_a_core(100)
    engines_a_core(2000, speed=0.2)
    engines_a_core(100, rpm=713, rate_hz=10_000)
    engines_a_core(50, rpm=2293, rate_hz=51_200)


def lengths():
    """Through the pipeline, without MQTT, which would hide the difference."""
    noise, model = np.random.default_rng(0).normal(size=(50, 2560)), load_model(model_file())

    def cost_s(length):
        pipeline, began = Pipeline(Fleet(), model), time.process_time()
        for step in range(100):
            for engine in range(50):
                pipeline.push(
                    make_frame(
                        str(engine),
                        "x",
                        step * 100_000,
                        25_600,
                        noise[(step + engine) % 50],
                        rpm=120 * 25_600 / length,
                    )
                )
            pipeline.process()
        return (time.process_time() - began) * length

    for prime, fast in [(439, 432), (1931, 1920), (4391, 4374)]:
        ratio = min(cost_s(prime) for _ in range(3)) / min(cost_s(fast) for _ in range(3))
        print(f"A window of {prime} samples costs {ratio:.2f} times one of {fast}")


def analysis(minutes=120):
    folder, engine = scratch(), SimulatedEngine("e", speed="rpm")
    with soundfile.SoundFile(folder / "long.wav", "w", 25_600, 1, "FLOAT") as file:
        for message in engine.run(60 * minutes, rpm=1600):
            if isinstance(message, Frame):
                file.write(message.samples)
    for name, options in [("a model", ["--model", model_file()]), ("no model", [])]:
        command = [
            "taskset",
            "-c",
            "0",
            CRANKWATCH,
            "analyze",
            folder / "long.wav",
            "--rpm",
            "1600",
            "--out",
            scratch(),
            *options,
        ]
        print(f"analyze, {minutes} min, {name}: {60 * minutes / seconds_of(command):.0f} times real time")


def latency():
    engines, delays_s, process = round(0.7 * engines_a_core(500)), [], Pipeline.process

    def timed(pipeline):
        rows, now = process(pipeline), time.time()
        delays_s.extend(
            now - row.start / 1e6 - row.duration
            for row in rows
            if row.table == "windows" and row.start / 1e6 > steady
        )
        return rows

    load, stop, steady = Load(engines), threading.Event(), time.time() + SETTLE_S + 5
    with Mosquitto(folder := scratch(), persistent=False) as broker:
        player = multiprocessing.get_context("fork").Process(
            target=lambda: time.sleep(3) or load.play(Wire(broker.port), SETTLE_S + MEASURE_S)
        )
        player.start()
        threading.Timer(SETTLE_S + MEASURE_S, stop.set).start()
        Pipeline.process = timed
        run_fleet(Fleet(broker=Broker(broker.url)), folder / "r", stop, lambda: None, model=model_file())
        Pipeline.process = process
        player.join()
    median, worst = np.quantile(delays_s, [0.5, 0.99]) * 1000
    print(
        f"Last sample to verdict, {engines} engines: median {median:.0f} ms, 99th percentile {worst:.0f} ms"
    )


def seconds_of(command):
    began = time.monotonic()
    subprocess.run(command, check=True, capture_output=True)
    return time.monotonic() - began


def start_up():
    print(
        f"crankwatch --help: {statistics.median(seconds_of([CRANKWATCH, '--help']) for _ in range(7)):.2f} s"
    )
    model, times_s = model_file(), []
    with Mosquitto(folder := scratch()) as broker:
        for _ in range(5):
            began = time.monotonic()
            with Run(broker.url, folder / "r", "--model", model):
                times_s.append(time.monotonic() - began)
    print(f"run to ready: {statistics.median(times_s):.2f} s")


if __name__ == "__main__":
    parts = {part.__name__: part for part in (start_up, headline, latency, others, lengths, analysis)}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("parts", nargs="*", metavar="PART", default=list(parts), help=", ".join(parts))
    for name in parser.parse_args().parts:
        parts[name]()
