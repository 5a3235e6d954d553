import numpy as np
import polars as pl

from crankwatch.schemas.tables.records import RecordRow
from crankwatch.storage.parquet import stage


def test_much_signal_is_written_in_parts_and_none_is_lost(tmp_path):
    sizes = [400_000] * 5 + [3_000_000, 10]
    rows = [
        RecordRow("e", "x", n, 0, "routine", 25_600.0, None, None, "fixed", np.full(size, n, np.float32))
        for n, size in enumerate(sizes)
    ]
    staged = stage(rows, tmp_path)
    read = pl.read_parquet(tmp_path / "*.parquet").sort("start")["samples"]
    assert (len(staged), read.list.len().to_list(), read.list.max().to_list()) == (4, sizes, list(range(7)))
