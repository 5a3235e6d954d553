"""A worker of whichever version is on the path, for `against_commit`. It runs on our clock.

It reads pickled turns from stdin. For each it writes the CPU seconds, and the number of rows by table.
"""

import gc
import pickle
import sys
import time
from collections import Counter
from importlib import import_module
from pathlib import Path

from crankwatch.schemas.broker import Broker
from crankwatch.stream import worker

# Version 0.1.0 has it under another name.
run = import_module(
    ".running" if Path(worker.__file__).with_name("running.py").exists() else ".run", worker.__package__
)


class TimedWorker:
    def __init__(self, shard, start_s):
        self.now_s, self.packet_id = start_s, 0
        time.monotonic, time.time_ns = lambda: self.now_s, lambda: round(self.now_s * 1e9)
        self.committed, self.ticked_s = [], start_s
        self.worker = worker.Worker(shard, self.committed.extend)
        self.worker._pipeline.warm_up()
        gc.freeze()

    def turn(self, batches):
        """A batch is a time of arrival, and its topics and payloads."""
        cpu_s = 0.0
        for self.now_s, messages in batches:
            deliveries = [self._delivery(*message) for message in messages]
            self.worker._inbox.receive = deliveries.copy
            began_s = time.process_time()
            self._step()
            cpu_s += time.process_time() - began_s
        rows = Counter(row.table for row in self.committed)
        self.committed.clear()
        return cpu_s, rows

    def _step(self):
        self.worker._step()
        if self.now_s - self.ticked_s > 0.5:  # a worker ticks by itself only while it is connected
            self.ticked_s = self.now_s
            self.worker._intake.keep(self.worker._pipeline.tick(time.time_ns() // 1000, 0.5))

    def _delivery(self, topic, payload):
        self.packet_id = self.packet_id % 65_535 + 1
        return worker.Delivery(topic, payload, time.time_ns() // 1000, self.packet_id)


if __name__ == "__main__":
    checkout, url, results, model, start_s = pickle.load(sys.stdin.buffer)
    assert Path(worker.__file__).resolve().is_relative_to(checkout), f"{worker.__file__} is another version"
    with run.shards_of(run.Fleet(broker=Broker(url)), results, model, 1) as (shard,):
        timed = TimedWorker(shard, start_s)
        while turn := pickle.load(sys.stdin.buffer):
            pickle.dump(timed.turn(turn), sys.stdout.buffer)
            sys.stdout.flush()
