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

IS_FIRST_RELEASE = Path(worker.__file__).with_name("running.py").exists()  # which has other names
run = import_module("crankwatch.stream.running" if IS_FIRST_RELEASE else "crankwatch.stream.run")


class TimedWorker:
    def __init__(self, shard, start_s):
        self.committed, self.packet_id = [], 0
        self.worker = worker.Worker(shard, self.committed.extend)
        self.worker._pipeline.warm_up()
        self.inbox = self.worker._inbox
        while not self.inbox.subscribed:
            self.worker._step()
        # It stays connected, as it then saves its state less often. But we hand it its messages.
        self.inbox._read = lambda _: True
        self.now_s, ahead_s = start_s, start_s - time.monotonic()
        time.monotonic, time.time_ns = lambda: self.now_s - ahead_s, lambda: round(self.now_s * 1e9)
        gc.freeze()

    def turn(self, batches):
        """A batch is a time of arrival, and its topics and payloads."""
        cpu_s = 0.0
        for self.now_s, messages in batches:
            for topic, payload in messages:
                self._deliver(topic, payload)
            began_s = time.process_time()
            self.worker._step()
            cpu_s += time.process_time() - began_s
        rows = Counter(row.table for row in self.committed)
        self.committed.clear()
        return cpu_s, rows

    def _deliver(self, topic, payload):
        self.packet_id = self.packet_id % 65_535 + 1
        if IS_FIRST_RELEASE:
            self.inbox._on_message(topic, payload, self.packet_id)
        else:
            self.inbox._on_delivery(worker.Delivery(topic, payload, time.time_ns() // 1000, self.packet_id))


if __name__ == "__main__":
    checkout, url, results, model, start_s = pickle.load(sys.stdin.buffer)
    assert Path(worker.__file__).resolve().is_relative_to(checkout), f"{worker.__file__} is another version"
    with run.shards_of(run.Fleet(broker=Broker(url)), results, model, 1) as (shard,):
        timed = TimedWorker(shard, start_s)
        while turn := pickle.load(sys.stdin.buffer):
            pickle.dump(timed.turn(turn), sys.stdout.buffer)
            sys.stdout.flush()
