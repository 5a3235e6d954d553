"""Bytes an engine-day, and what compaction costs: python -m benchmarks.storage [--against CHECKOUT]"""

import argparse
import os
import subprocess
import sys
import time
from pathlib import Path

import numpy as np
import polars as pl

from crankwatch.schemas.config.storage import Storage
from crankwatch.storage.compaction.compactor import Compactor
from crankwatch.storage.parquet import create_tables
from tests.support.harness import scratch
from tests.support.made_up_fleet import DAY, MINUTE, SECOND, commit


def megabytes_a_day(speed, checkout=None):
    """By table."""
    results, script = scratch(), Path(__file__).with_name("storage_day.py")
    path = {"PYTHONPATH": str(checkout.resolve().parent)} if checkout else {}
    subprocess.run([sys.executable, "-P", script, results, speed], env=os.environ | path, check=True)
    tables = (folder for folder in results.iterdir() if not folder.name.startswith("."))
    return {one.name: 24e-6 * sum(file.stat().st_size for file in one.glob("*/*")) for one in tables}


def bytes_per_day(other):
    for speed in ("rpm", "cam"):
        versions = [megabytes_a_day(speed), *([megabytes_a_day(speed, other)] if other else [])]
        print(
            f"MB a day for a simulated engine that sends {speed}"
            + (f", here and in {other}" if other else "")
        )
        for table in sorted(set().union(*versions)):
            print(f"  {table:10}", *(f"{sizes.get(table, 0):6.2f}" for sizes in versions))
        print(f"  {'all':10}", *(f"{sum(sizes.values()):6.2f}" for sizes in versions))


def compaction_cost(results):
    """A quarter of an hour of 200 engines' commits, of windows and crank cycles."""
    create_tables(results)
    names, rng = pl.Series(f"genset-{number}" for number in range(200)), np.random.default_rng(0)
    for start_us in range(DAY, DAY + 15 * MINUTE, 2 * SECOND):
        commit(results, names, start_us, 9 * DAY, rng)
    windows = pl.scan_parquet(results / "windows").select(pl.len()).collect().item()
    started = time.process_time()
    Compactor(results, Storage()).tidy(time.time_ns() + 1000 * DAY)
    print(f"compaction takes {(time.process_time() - started) / windows * 1e6:.2f} µs of CPU a window")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--against", type=Path, help="another version's source, in a folder named crankwatch")
    other = parser.parse_args().against
    compaction_cost(scratch())
    bytes_per_day(other)
