"""The bytes that a worker writes to its disk, for simulated engines that stream and then fall idle."""

import argparse
import time
from contextlib import nullcontext

import psutil

from tests.support.harness import Mosquitto, Run, count, only_311, scratch, until
from tests.support.load import Load, Wire, model_file

_RUNNING_S = 5 * 3600  # in its first hours, an engine keeps more raw cycles


def megabytes_a_day(worker, seconds, meanwhile):
    """As the kernel counts them, in whole pages."""
    process = psutil.Process(worker.process.pid)
    before = process.io_counters().write_bytes
    meanwhile(seconds)
    return (process.io_counters().write_bytes - before) / seconds * 86_400 / 1e6


def learn_baselines(load, results):
    load.start_s = time.time() - _RUNNING_S
    with (
        Mosquitto(scratch(), persistent=False) as broker,
        Run(broker.url, results, "--model", model_file()) as worker,
    ):
        load.play(Wire(broker.port), 240, 30)
        until(lambda: (count(results, "windows") or 0) > 0.99 * load.cycles, 600)
        worker.stop()


def start_in_turn(load, wire):
    """So that the engines' rows are spread over the minute."""
    engines, load.start_s = load.engines, time.time() - load.step / 10
    for load.engines in range(1, engines + 1):
        load.play(wire, 62 / engines)
    load.play(wire, 30)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--engines", type=int, default=20)
    parser.add_argument("--minutes", type=float, default=20, help="compaction comes every 15")
    parser.add_argument("--teeth", action="store_true", help="send tooth times and a cam mark")
    parser.add_argument("--qos", type=int, choices=[0, 1], default=1)
    parser.add_argument("--stock", action="store_true", help="the broker keeps 1,000 messages")
    parser.add_argument("--old", action="store_true", help="the broker speaks only MQTT 3.1.1")
    given = parser.parse_args()
    results, load = scratch() / "results", Load(given.engines, teeth=given.teeth)
    learn_baselines(load, results)
    limit = f"max_queued_messages {1000 if given.stock else 0}"
    with (
        Mosquitto(scratch(), "allow_anonymous true", limit, persistent=False) as broker,
        only_311(broker) if given.old else nullcontext(broker.url) as url,
        Run(url, results, "--model", model_file()) as worker,
    ):
        start_in_turn(load, wire := Wire(broker.port, given.qos))
        streaming = megabytes_a_day(worker, 60 * given.minutes, lambda seconds: load.play(wire, seconds))
        time.sleep(90)  # until the engines are reported as offline
        idle = megabytes_a_day(worker, 60, time.sleep)
    print(f"For each of {given.engines} engines, in MB a day:", end=" ")
    print(f"{streaming / given.engines:.0f} when streaming, and {idle / given.engines:.1f} when idle.")
