"""The bytes that a worker writes to its disk, for simulated engines that stream and then fall idle."""

import argparse
import time

import psutil

from tests.support.harness import Mosquitto, Run, scratch
from tests.support.load import Load, Wire, model_file

ENGINES = 20
_RUNNING_S = 5 * 3600  # in its first hours, an engine keeps more raw cycles


def megabytes_a_day(worker, seconds, meanwhile):
    """As the kernel counts them, in whole pages."""
    process = psutil.Process(worker.process.pid)
    before = process.io_counters().write_bytes
    meanwhile(seconds)
    return (process.io_counters().write_bytes - before) / seconds * 86_400 / ENGINES / 1e6


def warm_up(load, wire):
    """Learn baselines, and start again hours later. The engines start in turn, so their rows are spread."""
    load.start_s = time.time() - _RUNNING_S
    load.play(wire, 240, 30)
    load.start_s = time.time() - 300
    for started in range(1, ENGINES + 1):
        load.engines = started
        load.play(wire, 3.1, 30)
    load.play(wire, 20)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--minutes", type=float, default=20, help="compaction comes every 15")
    parser.add_argument("--teeth", action="store_true", help="send tooth times and a cam mark")
    given = parser.parse_args()
    folder, load = scratch(), Load(ENGINES, teeth=given.teeth)
    with (
        Mosquitto(folder, persistent=False) as broker,
        Run(broker.url, folder / "r", "--model", model_file()) as worker,
    ):
        warm_up(load, wire := Wire(broker.port))
        streaming = megabytes_a_day(worker, 60 * given.minutes, lambda seconds: load.play(wire, seconds))
        time.sleep(90)  # until the engines are reported as offline
        idle = megabytes_a_day(worker, 60, time.sleep)
    print(
        f"For each of {ENGINES} engines: {streaming:.0f} MB a day when streaming, and {idle:.1f} when idle."
    )
