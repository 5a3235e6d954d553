"""A worker in a thread of this process, and signal for it."""

import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager

import numpy as np
from msgspec.structs import replace
from paho.mqtt.publish import multiple

from crankwatch.operators.pipeline import Pipeline
from crankwatch.schemas.broker import Broker
from crankwatch.schemas.config.fleet_file import Fleet
from crankwatch.schemas.messages import decode, make_frame
from crankwatch.storage import parquet
from crankwatch.stream.run import run_fleet
from crankwatch.stream.scaling.sharding import shards_of
from crankwatch.stream.worker import Worker
from tests.support.harness import until

T0 = 1_750_000_000
NOISE = np.random.default_rng(0).normal(0, 100, (1300, 1000)).round()


@contextmanager
def working(url, results, model=None, fleet=None, *, wait=True):
    """Gives the worker, with an event `ready`. An error in its thread is raised at the end."""
    stop, fleet = threading.Event(), replace(fleet or Fleet(), broker=Broker(url))
    with shards_of(fleet, results, model) as (shard,), Worker(shard) as worker, ThreadPoolExecutor() as pool:
        worker.ready = threading.Event()
        running = pool.submit(worker.run, stop, worker.ready.set)
        try:
            until(lambda: not wait or worker.ready.is_set() or running.done())
            yield worker
        finally:
            stop.set()
            running.result()


@contextmanager
def running(fleet, results, **options):
    stop, ready = threading.Event(), threading.Event()
    with ThreadPoolExecutor() as pool:
        task = pool.submit(run_fleet, fleet, results, stop, ready.set, **options)
        try:
            until(lambda: ready.is_set() or task.done(), 180)
            assert ready.is_set()
            yield
        finally:
            stop.set()
            task.result()


def calm_results(folder, messages):
    """What an undisturbed worker must store of these topics and payloads, from the pipeline alone."""
    pipeline = Pipeline(Fleet())
    for message in messages:
        pipeline.push(decode(*message))
    parquet.create_tables(folder)
    parquet.append(folder, pipeline.process() + pipeline.tick(0, 60))
    return folder


def frames(numbers, engine="e"):
    """Each holds one cycle."""
    return [
        make_frame(
            engine, "x", T0 * 10**6 + n * 10**5, 10_000, NOISE[n % len(NOISE)], index=n * 1000, rpm=1200
        )
        for n in numbers
    ]


def send(url, messages, qos=1, *, retain=False):
    """As any gateway would, with no receipts."""
    port = int(url.rpartition(":")[2])
    multiple([(topic, payload, qos, retain) for topic, payload in messages], "127.0.0.1", port)
