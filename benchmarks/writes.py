"""The bytes that a worker writes to its disk, for simulated engines that stream and then fall idle."""

import time

import psutil

from tests.support.harness import Mosquitto, Run, scratch
from tests.support.load import Load, Wire, model_file

ENGINES, MEASURED_S = 20, 90


def megabytes_a_day(worker, seconds, meanwhile):
    """As the kernel counts them, in whole pages."""
    process = psutil.Process(worker.process.pid)
    before = process.io_counters().write_bytes
    meanwhile(seconds)
    return (process.io_counters().write_bytes - before) / seconds * 86_400 / ENGINES / 1e6


if __name__ == "__main__":
    folder, load = scratch(), Load(ENGINES)
    with (
        Mosquitto(folder, persistent=False) as broker,
        Run(broker.url, folder / "r", "--model", model_file()) as worker,
    ):
        wire, load.start_s = Wire(broker.port), time.time() - 300
        load.play(wire, 300, 30)  # to get past the learning of baselines
        load.play(wire, 10)
        streaming = megabytes_a_day(worker, MEASURED_S, lambda seconds: load.play(wire, seconds))
        time.sleep(8)
        idle = megabytes_a_day(worker, 20, time.sleep)
    print(
        f"For each of {ENGINES} engines: {streaming:.0f} MB a day when streaming, and {idle:.0f} when idle."
    )
