"""A simulated fleet in which one engine develops a fault, and a model that knows its kind of engine."""

import heapq
import time
from collections.abc import Iterator
from itertools import chain, product
from operator import attrgetter

import msgspec

from ..common.progress import OnProgress
from ..operators.windowing.windower import cut_windows
from ..schemas.broker import Broker
from ..schemas.config.fleet_file import Engine, Fleet, TypeSettings
from ..schemas.model import Model
from ..schemas.signals import SECOND, Message
from .simulator.engine import SimulatedEngine
from .training.train import train

FAULT = "valve_clearance_widest"
HISTORY_S = 80  # sent at once, so that the baselines are learned when the live part starts
_FAULT_S = 35  # of signal with the fault, at least: enough to name its cylinder and part
_RPM, _LOAD = 1500, 0.8
_CONDITIONS = ("healthy", FAULT, "fuel_supply_25", "misfire")
_TRAINING_SEEDS = range(1000, 1012)  # other engines than the fleet's
_TRAINING_S = 2


def _fleet(engines: list[SimulatedEngine], broker_url: str | None = None) -> Fleet:
    kind, sites = "simulated diesel", ("North (simulated)", "South (simulated)")
    return Fleet(
        broker=Broker(broker_url),
        types={kind: TypeSettings(**msgspec.structs.asdict(engines[0].engine_type))},
        engines={engine.name: Engine(kind, sites[number % 2]) for number, engine in enumerate(engines)},
    )


def train_model(progress: OnProgress) -> Model:
    windows, labels = [], []
    engines = [SimulatedEngine(str(seed), seed=seed) for seed in _TRAINING_SEEDS]
    fleet, runs = _fleet(engines), list(product(engines, _CONDITIONS))
    for done, (engine, condition) in enumerate(runs):
        progress("Simulating engines to train on", done / len(runs))
        engine.skip(1)
        cut = list(cut_windows(engine.run(_TRAINING_S, rpm=_RPM, load=_LOAD, condition=condition), fleet))
        windows += cut
        labels += [condition] * len(cut)
    cylinders = engines[0].engine_type.cylinder_count
    return train(windows, labels, simulated=True, cylinders=cylinders, progress=progress)


class DemoFleet:
    def __init__(self, count: int, broker_url: str) -> None:
        self._start_us = time.time_ns() // 1000 - HISTORY_S * SECOND
        self._engines = [
            SimulatedEngine(f"genset-{number:02}", seed=number, start_us=self._start_us)
            for number in range(1, count + 1)
        ]
        self.fleet = _fleet(self._engines, broker_url)
        self.faulty = self._engines[min(2, count - 1)].name

    def messages(self, seconds: float) -> Iterator[Message]:
        """The history at once, and then `seconds` more, each message at its own time."""
        streams = []
        for engine in self._engines:
            faulty_s = max(seconds, _FAULT_S) if engine.name == self.faulty else 0
            parts = (HISTORY_S + seconds - faulty_s, "healthy"), (faulty_s, FAULT)
            streams.append(chain(*(engine.run(s, rpm=_RPM, load=_LOAD, condition=c) for s, c in parts if s)))
        for message in heapq.merge(*streams, key=attrgetter("t_us")):
            if (wait_s := message.t_us / SECOND - time.time()) > 0:
                time.sleep(wait_s)
            yield message
