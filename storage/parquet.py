"""Parquet files that appear whole: written and synced outside the tables, then renamed into place."""

import os
import tempfile
import time
import uuid
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from itertools import accumulate
from operator import attrgetter
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from ..common.batches import grouped
from ..common.errors import InputError
from ..common.files import sync_folder
from ..schemas.tables import TABLES, Row, to_arrow
from ..schemas.tables.precision import rounded
from .locks import PRIVATE, publishing
from .outgoing import with_outgoing

_ENCODINGS = {
    pa.timestamp("us", "UTC"): ("", "DELTA_BINARY_PACKED"),
    pa.float32(): ("", "BYTE_STREAM_SPLIT"),
    pa.list_(pa.float32()): (".list.element", "BYTE_STREAM_SPLIT"),
}
_FEW_VALUES = ("duration",)  # a whole number of samples
_ROUNDED = {"windows": ("rpm", "rms"), "cycles": ("rpm",), "features": ("values",), "waveforms": ("samples",)}
_BITS = 16  # five significant digits, and all that a 16-bit converter gives
_MOST_SAMPLES = 1_000_000  # in a staged file


@contextmanager
def writing(path: Path, schema: pa.Schema) -> Iterator[pq.ParquetWriter]:
    """The file is on the disk when the block ends."""
    listed = [column.name for column in schema if column.type == pa.string() or column.name in _FEW_VALUES]
    packed = {
        one.name: _ENCODINGS[one.type] for one in schema if one.type in _ENCODINGS and one.name not in listed
    }
    options: dict[str, Any] = {
        "use_dictionary": listed,
        "write_statistics": [column.name for column in schema if not pa.types.is_list(column.type)],
        "column_encoding": {name + leaf: encoding for name, (leaf, encoding) in packed.items()},
    }
    with path.open("wb") as file:
        with pq.ParquetWriter(file, schema, compression="zstd", **options) as writer:
            yield writer
        file.flush()
        os.fsync(file.fileno())


def write_file(table: pa.Table, path: Path) -> None:
    with writing(path, table.schema) as writer:
        writer.write_table(table)


def _rounded(column: pa.Array) -> pa.Array:
    if isinstance(column, pa.ListArray):
        return pa.ListArray.from_arrays(column.offsets, _rounded(column.values), mask=column.is_null())
    missing = column.is_null().to_numpy(zero_copy_only=False) if column.null_count else None
    return pa.array(rounded(column.to_numpy(zero_copy_only=False), _BITS), mask=missing)


def stage_table(name: str, date: str, table: pa.Table, staging: Path) -> str:
    """Write one file into `staging`, and return the path that it is to have in the results folder."""
    file = f"{time.time_ns()}-{uuid.uuid4().hex[:8]}.parquet"
    for index in map(table.schema.get_field_index, _ROUNDED.get(name, ())):
        table = table.set_column(index, table.field(index), _rounded(table[index].combine_chunks()))
    write_file(table, staging / file)
    return f"{name}/date={date}/{file}"


def stage(rows: Iterable[Row], staging: Path) -> list[str]:
    """Stage one file for each table and date among `rows`, or several if they hold much signal."""
    staged = []
    for alike in (part for own in grouped(rows, type).values() for part in _parts(own)):
        table = to_arrow(kind := type(alike[0]), alike)
        times = next(column for column in table.columns if pa.types.is_timestamp(column.type))
        dates = times.to_numpy().astype("datetime64[D]")
        for date in (days := np.unique(dates)):
            own = table.filter(dates == date) if len(days) > 1 else table
            staged.append(stage_table(kind.table, str(date), own, staging))
    return staged


def _parts(rows: list[Row]) -> Iterable[list[Row]]:
    """Writing takes five times the memory of the samples, and a new fleet's engines all record at once."""
    if not hasattr(rows[0], "samples"):
        return [rows]
    totals = accumulate(map(len, map(attrgetter("samples"), rows)), initial=0)
    return grouped(rows, lambda _: next(totals) // _MOST_SAMPLES).values()


def publish(staged: Iterable[str], staging: Path, results: Path) -> None:
    """Move staged files into their tables. One that has already moved is passed over."""
    with publishing(results):
        targets = [target for path in staged if (staging / (target := results / path).name).exists()]
        folders = {target.parent for target in targets}
        for folder in folders:
            folder.mkdir(parents=True, exist_ok=True)
        for target in targets:
            (staging / target.name).rename(target)
        for folder in folders:
            sync_folder(folder)


def make_folder(results: Path) -> None:
    if results.is_file():
        raise InputError(f"{results} is a file, and the results need a folder: choose another --out")
    (results / PRIVATE).mkdir(parents=True, exist_ok=True)


def append(results: Path, rows: Iterable[Row]) -> None:
    """Add rows that belong to no checkpoint, such as a user's actions."""
    make_folder(results)
    with tempfile.TemporaryDirectory(prefix="staging-", dir=results / PRIVATE) as name:
        staging = Path(name)
        publish(with_outgoing(stage(rows, staging), staging, results), staging, results)


def create_tables(results: Path) -> None:
    """Give each table an empty file, so that a scan of one with no rows gives its columns and no error."""
    make_folder(results)
    for name, kind in TABLES.items():
        if not (empty := results / name / "date=1970-01-01" / "0-empty.parquet").exists():
            temporary = results / PRIVATE / f"empty-{uuid.uuid4().hex}"
            write_file(to_arrow(kind, []), temporary)
            with publishing(results):
                empty.parent.mkdir(parents=True, exist_ok=True)
                temporary.replace(empty)
