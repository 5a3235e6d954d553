"""Bytes an engine-day, and what compaction costs: python -m benchmarks.storage"""

import tempfile
import time
from pathlib import Path

import msgspec
import numpy as np
import polars as pl

from crankwatch.common.progress import silent
from crankwatch.lab.demo import train_model
from crankwatch.lab.simulator.engine import SimulatedEngine
from crankwatch.operators.pipeline import Pipeline
from crankwatch.schemas.config.fleet_file import Engine, Fleet, TypeSettings
from crankwatch.schemas.config.storage import Storage
from crankwatch.storage.compaction.compactor import Compactor
from crankwatch.storage.parquet import append, create_tables
from tests.support.made_up_fleet import DAY, MINUTE, SECOND, commit

DAILY = ("windows", "cycles", "features", "waveforms", "events", "minutes", "broadband", "measures")


def compact(results):
    Compactor(results, Storage()).tidy(time.time_ns() + 1000 * DAY)


def bytes_per_day(results):
    """One hour of a simulated diesel at 1500 rpm, long after the denser samples of its first hours."""
    engine = SimulatedEngine("genset")
    kind = TypeSettings(**msgspec.structs.asdict(engine.engine_type))
    pipeline = Pipeline(
        Fleet(types={"diesel": kind}, engines={"genset": Engine("diesel")}), train_model(silent)
    )

    def minute():
        for message in engine.run(60, rpm=1500, load=0.8):
            pipeline.push(message)
        return pipeline.process()

    minute()
    engine.skip(5 * 3600)
    minute()
    for _ in range(60):
        append(results, minute())
    compact(results)
    sizes = {table: 24 * sum(file.stat().st_size for file in results.glob(f"{table}/*/*")) for table in DAILY}
    for table, size in (sizes | {"all": sum(sizes.values())}).items():
        print(f"{table:10} {size / 1e6:6.2f} MB an engine-day")


def compaction_cost(results):
    """A quarter of an hour of 200 engines' commits, of windows and crank cycles."""
    create_tables(results)
    names, rng = pl.Series(f"genset-{number}" for number in range(200)), np.random.default_rng(0)
    for start_us in range(DAY, DAY + 15 * MINUTE, 2 * SECOND):
        commit(results, names, start_us, 9 * DAY, rng)
    windows = pl.scan_parquet(results / "windows").select(pl.len()).collect().item()
    started = time.process_time()
    compact(results)
    print(f"compaction takes {(time.process_time() - started) / windows * 1e6:.2f} µs of CPU a window")


if __name__ == "__main__":
    for measure in (compaction_cost, bytes_per_day):
        with tempfile.TemporaryDirectory() as folder:
            measure(Path(folder))
