"""Parquet files with a row for each sample."""

from collections.abc import Iterator
from functools import partial
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from ...schemas.units import SECONDS
from .source import BLOCK, Series, split_unit


def read_parquet(path: Path) -> list[Series]:
    with pq.ParquetFile(path) as file:
        fields, length = list(file.schema_arrow), file.metadata.num_rows
    return [
        Series(field.name, length, partial(_blocks, path, field.name), unit)
        for field in fields
        for unit in ["s" if _is_time(field.type) else split_unit(field.name)[1]]
        if _is_time(field.type) or pa.types.is_integer(field.type) or pa.types.is_floating(field.type)
    ]


def _is_time(kind: pa.DataType) -> bool:
    return pa.types.is_timestamp(kind) or pa.types.is_duration(kind)


def _blocks(path: Path, name: str) -> Iterator[np.ndarray]:
    with pq.ParquetFile(path, pre_buffer=False, buffer_size=1 << 20) as file:
        for batch in file.iter_batches(BLOCK, columns=[name], use_threads=False):
            column = batch.column(0)
            if _is_time(column.type):
                yield column.cast(pa.int64()).to_numpy(zero_copy_only=False) * SECONDS[column.type.unit]
            else:
                yield column.to_numpy(zero_copy_only=False)
