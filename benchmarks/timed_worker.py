"""A worker of whichever version is on the path, for `against_commit`. It runs on our clock.

It reads pickled turns from stdin. For each it writes the CPU seconds by step, and the rows by table.
"""

import logging
import pickle
import sys
import threading
import time
from collections import Counter
from functools import partial, reduce
from importlib import import_module
from pathlib import Path

from crankwatch.schemas.broker import Broker
from crankwatch.stream import worker

IS_FIRST_RELEASE = Path(worker.__file__).with_name("running.py").exists()  # which has other names
run = import_module("crankwatch.stream.running" if IS_FIRST_RELEASE else "crankwatch.stream.run")


STEPS = {  # methods of this checkout. Each one's time leaves out the steps within it.
    "_intake._decode": "decoding",
    "_intake.take": "ordering",
    "_pipeline._find_misfires": "ordering",
    "_pipeline._cut_into_cycles": "cutting",
    "_pipeline._decompose_and_classify": "IVMD, features and forest",
    "_pipeline._watch_for_drift": "monitor and valves",
    "_pipeline.process": "rows and presence",
    "_commit": "commit",
}


class TimedWorker:
    def __init__(self, own, committed, start_s, by_step):
        self.worker, self.committed, self.packet_id = own, committed, 0
        self.worker._pipeline.warm_up()
        self.inbox = self.worker._inbox
        while not self.inbox.subscribed:
            self.worker._step()
        # It stays connected, as it then saves its state less often. But we hand it its messages.
        self.inbox._read = lambda _: True
        if hasattr(self.inbox, "room"):  # as its one test of the broker's queue would find
            self.inbox.room.allowed = import_module("crankwatch.stream.mqtt.queue_room").MOST
        self.now_s, ahead_s = start_s, start_s - time.monotonic()
        time.monotonic, time.time_ns = lambda: self.now_s - ahead_s, lambda: round(self.now_s * 1e9)
        self.spent_s, self.within_s = Counter(), [0.0]
        for path, step in (STEPS | {"_step": "the rest"} if by_step else {"_step": "all"}).items():
            *owners, name = path.split(".")
            owner = reduce(getattr, owners, own)
            setattr(owner, name, partial(self._timed, step, getattr(owner, name)))

    def turn(self, batches):
        """A batch is a time of arrival, and its topics and payloads."""
        self.spent_s = Counter()
        for self.now_s, messages in batches:
            for topic, payload in messages:
                self._deliver(topic, payload)
            self.worker._step()
        rows = Counter(row.table for row in self.committed)
        self.committed.clear()
        return self.spent_s, rows

    def _timed(self, step, method, *given):
        self.within_s.append(0.0)
        began_s, result = time.process_time(), method(*given)
        whole_s = time.process_time() - began_s
        self.spent_s[step] += whole_s - self.within_s.pop()
        self.within_s[-1] += whole_s
        return result

    def _deliver(self, topic, payload):
        self.packet_id = self.packet_id % 65_535 + 1
        if IS_FIRST_RELEASE:
            self.inbox._on_message(topic, payload, self.packet_id)
        else:
            self.inbox._on_delivery(worker.Delivery(topic, payload, time.time_ns() // 1000, self.packet_id))


def main(checkout, url, results, model, start_s, by_step):
    def take_turns(own, _stop, on_ready):
        timed = TimedWorker(own, committed, start_s, by_step)
        on_ready()
        while turn := pickle.load(sys.stdin.buffer):
            pickle.dump(timed.turn(turn), sys.stdout.buffer)
            sys.stdout.flush()

    assert Path(worker.__file__).resolve().is_relative_to(checkout), f"{worker.__file__} is another version"
    logging.disable(logging.WARNING)  # it never finds the broker's queue empty, and would say so
    worker.Worker.run, committed = take_turns, []
    with run.shards_of(run.Fleet(broker=Broker(url)), results, model, 1) as (shard,):
        run.run_shard(shard, None, threading.Event(), lambda: None, committed.extend)


if __name__ == "__main__":
    main(*pickle.load(sys.stdin.buffer))
