"""Each command and the Python API, at a usual size and at ten times that. All engines are simulated.

A command's time is that of the whole process, by the clock.
"""

import statistics
import sys
import time
from functools import cache, partial

import numpy as np
from paho.mqtt.publish import multiple

from benchmarks import peer
from crankwatch.lab import FaultClassifier
from crankwatch.lab.recordings.inputs import open_recordings
from crankwatch.schemas.messages import encode
from tests.support.harness import CRANKWATCH, Mosquitto, Run, count, least_s, run_parts, scratch, seconds_of
from tests.support.load import labelled_windows, model_file, write_wav

ONE_CORE = "taskset", "-c", "0"
crankwatch = partial(seconds_of, CRANKWATCH)


def start_up():
    help_s, python_s = (
        statistics.median(seconds_of(*command) for _ in range(7))
        for command in ([CRANKWATCH, "--help"], [sys.executable, "-c", ""])
    )
    print(f"crankwatch --help: {help_s:.2f} s. Python alone: {python_s:.2f} s.")
    model, times_s = model_file(), []
    with Mosquitto(folder := scratch()) as broker:
        for _ in range(5):
            began = time.monotonic()
            with Run(broker.url, folder / "r", "--model", model):
                times_s.append(time.monotonic() - began)
    imports_s = seconds_of(sys.executable, "-c", "import fast_vmdpy, paho.mqtt.client, sklearn.ensemble")
    print(f"run to ready: {statistics.median(times_s):.2f} s. The peer's imports alone: {imports_s:.2f} s.")


@cache
def simulated(engines):
    """A manifest of 13 recordings of 4 s for each engine, with crank captures, and the seconds it took."""
    folder = scratch() / "in"
    spent_s = crankwatch("simulate", "--out", folder, "--engines", engines)
    return (folder / "manifest.csv", "--config", folder / "fleet.toml"), spent_s


def recordings():
    simulated(1)  # compiles
    for engines in (3, 30):
        (inputs, simulate_s), out = simulated(engines), scratch()
        times_s = {
            "simulate": simulate_s,
            "check": crankwatch("check", *inputs),
            "calibrate": crankwatch("calibrate", *inputs),
            "train": crankwatch("train", *inputs, "--out", out / "model"),
            "evaluate": crankwatch("evaluate", *inputs, "--model", model_file()),
            "analyze": crankwatch("analyze", *inputs, "--model", out / "model", "--out", out / "r"),
            "report": crankwatch("report", out / "r", "--out", out / "report.html"),
        }
        windows = count(out / "r", "windows")
        print(
            f"{13 * engines} recordings, {windows:,} windows:",
            ", ".join(f"{name} {seconds:.1f} s" for name, seconds in times_s.items()) + ".",
            f"The peer's features alone, scaled from a sample: {windows * peer.trained()[1]:.0f} s.",
        )


def analysis():
    print(f"The peer's features alone: {120 / 1600 / peer.trained()[1]:.1f} times real time.")
    for minutes in (12, 120):
        analyze = *ONE_CORE, CRANKWATCH, "analyze", write_wav(scratch() / "a.wav", minutes), "--rpm", 1600
        for name, options in [("a model", ["--model", model_file()]), ("no model", [])]:
            spent_s = statistics.median(seconds_of(*analyze, *options, "--out", scratch()) for _ in range(3))
            print(f"analyze, {minutes} min, {name}, one core: {60 * minutes / spent_s:.0f} times real time")


def two_cores():
    folder = scratch()
    long = [*(write_wav(folder / f"{seed}.wav", 60, seed) for seed in range(8)), "--rpm", 1600]
    jobs = {
        "8 files of an hour": long,
        "390 of 4 s": simulated(30)[0],
        "3,900 of 4 s": simulated(300)[0],
    }
    for name, inputs in jobs.items():
        analyze = CRANKWATCH, "analyze", *inputs, "--model", model_file(), "--out"
        pairs = [
            (seconds_of(*ONE_CORE, *analyze, scratch()), seconds_of(*analyze, scratch(), "--workers", 2))
            for _ in range(3)
        ]
        one_s, gain = np.median([(one_s, one_s / two_s) for one_s, two_s in pairs], axis=0)
        print(f"analyze, {name}: {one_s:.1f} s on one core, and {gain:.2f} times as fast on two")


def publishing():
    for minutes in (3, 30):
        path = write_wav(scratch() / "a.wav", minutes)
        (recording,) = open_recordings([path], rpm=1600)
        messages = [(*encode(message), 1) for message in recording.messages()]
        with Mosquitto(scratch(), persistent=False) as broker:
            to = "--broker", broker.url, "--speed", 0
            replay_s = crankwatch("replay", path, "--rpm", 1600, *to)
            simulate_s = crankwatch("simulate", "--engines", minutes, "--duration", 60, *to)
            began = time.monotonic()
            multiple(messages, "127.0.0.1", broker.port)
        print(
            f"Publishing {minutes} min of signal: replay {replay_s:.1f} s, simulate {simulate_s:.1f} s. "
            f"paho's publish.multiple alone, with the messages ready: {time.monotonic() - began:.1f} s."
        )


def python_api():
    _, peer_s, forest = peer.trained()
    for engines in (2, 20):
        windows, labels = labelled_windows(engines=engines)
        signals, classifier = [window.samples for window in windows], FaultClassifier(cycles=True)
        fit_s = least_s(partial(classifier.fit, signals, labels), 2)
        each_s, alone_s = (
            least_s(partial(classifier.predict, some), 10) / len(some) for some in (signals, signals[:1])
        )
        print(
            f"FaultClassifier, {len(signals):,} windows: fit {fit_s:.1f} s of CPU, predict "
            f"{1e6 * each_s:.0f} µs a window, and {1e6 * alone_s:.0f} µs for one alone"
        )
    alone_s = least_s(partial(forest.predict, np.zeros((1, forest.n_features_in_))), 10)
    print(f"The peer: {1e6 * peer_s:,.0f} µs a window, and {1e6 * (peer_s + alone_s):,.0f} µs for one alone")


if __name__ == "__main__":
    run_parts(__doc__, start_up, recordings, analysis, two_cores, publishing, python_api)
