"""Stores an hour of a simulated engine in a folder, and compacts it: python storage_day.py FOLDER SPEED

benchmarks.storage runs it with this version and with 0.1.0, so it uses only what both have.
"""

import sys
import time
from importlib.util import find_spec
from pathlib import Path

import msgspec

from crankwatch.lab.demo import train_model
from crankwatch.lab.simulator.engine import SimulatedEngine
from crankwatch.operators.pipeline import Pipeline

if find_spec("crankwatch.schemas.storage"):
    from crankwatch.schemas.fleet_file import Engine, Fleet, TypeSettings
    from crankwatch.schemas.storage import Storage
    from crankwatch.stream.compaction import Compactor
    from crankwatch.stream.parquet import append
else:
    from crankwatch.schemas.config.fleet_file import Engine, Fleet, TypeSettings
    from crankwatch.schemas.config.storage import Storage
    from crankwatch.storage.compaction.compactor import Compactor
    from crankwatch.storage.parquet import append


def store_an_hour(results, speed):
    """A diesel at 1500 rpm, long after the denser samples of its first hours."""
    engine = SimulatedEngine("genset", speed=speed)
    kind = TypeSettings(**msgspec.structs.asdict(engine.engine_type))
    fleet = Fleet(types={"diesel": kind}, engines={"genset": Engine("diesel")})
    pipeline = Pipeline(fleet, train_model(lambda *_: None))

    def minute():
        for message in engine.run(60, rpm=1500, load=0.8):
            pipeline.push(message)
        return pipeline.process()

    minute()
    engine.skip(5 * 3600)
    minute()
    for _ in range(60):
        append(results, minute())
    Compactor(results, Storage()).tidy(time.time_ns() + 86_400 * 10**9)


if __name__ == "__main__":
    store_an_hour(Path(sys.argv[1]), sys.argv[2])
