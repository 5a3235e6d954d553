"""Each command and the Python API, at a usual size and at ten times that. All engines are simulated.

A command's time is the CPU time of its whole process. Only `two_cores` goes by the clock.
"""

import os
import subprocess
import time
from functools import cache, partial

import numpy as np

from crankwatch.lab import FaultClassifier
from tests.support.harness import CRANKWATCH, Mosquitto, Run, least_s, run_parts, scratch
from tests.support.load import labelled_windows, model_file, write_wav

ONE_CORE = "taskset", "-c", "0"
SIZES = 1, 10
LABELS = "healthy", "misfire", "valve_clearance_wide", "injection_late_2"
FOUR_LABELS = tuple(f"--condition={label}" for label in LABELS)
TWO_SPEEDS = "--rpm", 1300, "--rpm", 2000, "--duration", 2


def seconds_of(*command, clock=time.monotonic):
    began = clock()
    subprocess.run(list(map(str, command)), check=True, capture_output=True)
    return clock() - began


def crankwatch(*arguments):
    return seconds_of(CRANKWATCH, *arguments, clock=lambda: sum(os.times()[2:4]))


def show(name, seconds_at):
    print(f"{name:50}", *(f"{seconds_at(size):6.1f} s" for size in SIZES))


@cache
def simulated(engines, *options):
    """A manifest with a recording of each engine in each condition, and the seconds that it took."""
    folder = scratch() / "in"
    spent_s = crankwatch("simulate", "--out", folder, "--engines", engines, *options)
    return (folder / "manifest.csv", "--config", folder / "fleet.toml"), spent_s


def on_recordings(command, *options, made_with=()):
    """Time a command on 39 and 390 recordings of 4 s with crank captures, unless `made_with` changes that."""

    def seconds_at(size):
        out = ("--out", scratch() / "out") if command in ("analyze", "train") else ()
        return crankwatch(command, *simulated(3 * size, *made_with)[0], *options, *out)

    words = [command, *(word for word in options if isinstance(word, str)), *made_with]
    show(" ".join(str(word) for word in words if word not in FOUR_LABELS), seconds_at)


def start_up():
    print(f"--help: {min(crankwatch('--help') for _ in range(5)):.2f} s")
    with Mosquitto(folder := scratch()) as broker:
        for _ in range(2):  # the first compiles
            with Run(broker.url, folder / "r", "--model", model_file()) as worker:
                spent_s = worker.cpu_s()
    print(f"run, until ready: {spent_s:.1f} s")


def analysis():
    crankwatch("analyze", *simulated(1)[0], "--model", model_file(), "--out", scratch())  # compiles
    show("simulate", lambda size: simulated(3 * size)[1])
    on_recordings("check")
    on_recordings("analyze")
    on_recordings("analyze", "--model", model_file())
    on_recordings("analyze", made_with=("--crank", "rpm"))
    on_recordings("analyze", made_with=("--design", "v16"))


def long_recording():
    """Of 12 minutes and of 2 hours."""
    paths = {size: write_wav(scratch() / "a.wav", 12 * size) for size in SIZES}

    def timed(command, *options, out="results"):
        name = " ".join([command, *(word for word in options if isinstance(word, str)), "on a WAV file"])
        show(name, lambda size: crankwatch(command, paths[size], *options, "--out", scratch() / out))

    timed("analyze", "--rpm", 1600)
    timed("analyze", "--rpm", 1600, "--model", model_file())
    timed("analyze", "--rpm-range", 1000, 1900)
    timed("inspect", "--rpm", 1600, "--at", 600, out="a.png")


def training():
    """With four conditions, so of 12 and 120 recordings, and once with all 13."""
    on_recordings("calibrate", made_with=FOUR_LABELS)
    for method in ("hybrid", "ivmd-rf", "wavelet-mlp"):
        on_recordings("train", "--method", method, made_with=FOUR_LABELS)
    on_recordings("train")


def evaluation():
    on_recordings("evaluate", "--model", model_file(), made_with=FOUR_LABELS)
    on_recordings("evaluate", "--model", model_file(), "--reference", made_with=FOUR_LABELS)
    for split in ("recording", "engine", "time", "paper"):
        on_recordings("evaluate", "--split", split, made_with=FOUR_LABELS)
    on_recordings("evaluate", "--split", "speed", made_with=FOUR_LABELS + TWO_SPEEDS)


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
    """Of 3 and of 30 minutes of signal."""
    with Mosquitto(scratch(), persistent=False) as broker:
        to = "--broker", broker.url, "--speed", 0
        wav = partial(write_wav, scratch() / "a.wav")
        show("replay", lambda size: crankwatch("replay", wav(3 * size), "--rpm", 1600, *to))
        show("simulate", lambda size: crankwatch("simulate", "--engines", 3 * size, "--duration", 60, *to))


def python_api():
    for size in SIZES:
        windows, labels = labelled_windows(engines=2 * size)
        signals, classifier = [window.samples for window in windows], FaultClassifier(cycles=True)
        fit_s = least_s(partial(classifier.fit, signals, labels), 1)
        predict_s, alone_s, diagnose_s = (
            least_s(partial(call, some)) / len(some)
            for call, some in [
                (classifier.predict, signals),
                (classifier.predict, signals[:1]),
                (partial(classifier.diagnose, reference=signals[:30]), signals),
            ]
        )
        print(
            f"FaultClassifier, {len(signals):,} windows: fit {fit_s:.1f} s, predict {1e6 * predict_s:.0f} µs "
            f"a window and {1e6 * alone_s:.0f} µs for one alone, diagnose {1e6 * diagnose_s:.0f} µs"
        )


if __name__ == "__main__":
    run_parts(
        __doc__, start_up, analysis, long_recording, training, evaluation, publishing, python_api, two_cores
    )
