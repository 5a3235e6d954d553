"""Parquet files with a row for each sample."""

from collections.abc import Iterator
from functools import partial
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq

from ....schemas.units import SECONDS
from ..devices import holds_device_names
from ..series import BLOCK, Series, split_unit


def read_parquet(path: Path) -> list[Series]:
    with pq.ParquetFile(path) as file:
        found, length = [], file.metadata.num_rows
        for field in file.schema_arrow:
            unit = "s" if _is_time(field.type) else split_unit(field.name)[1]
            names = _device_names(file, field)
            if (
                names
                or _is_time(field.type)
                or pa.types.is_integer(field.type)
                or pa.types.is_floating(field.type)
            ):
                blocks = partial(_blocks, path, field.name, names)
                found.append(Series(field.name, length, blocks, unit, device_names=names))
    return found


def _device_names(file: pq.ParquetFile, field: pa.Field) -> tuple[str, ...]:
    if getattr(field.type, "value_type", field.type) not in (
        pa.string(),
        pa.large_string(),
        pa.string_view(),
    ):
        return ()
    names: dict[str, None] = {}
    for batch in file.iter_batches(BLOCK, columns=[field.name], use_threads=False):
        cells = batch.column(0).cast(pa.string()).drop_null()
        if not names and not holds_device_names(field.name, cells[:300].to_pylist()):
            break
        names |= dict.fromkeys(cells.unique().to_pylist())
    return tuple(names)


def _is_time(kind: pa.DataType) -> bool:
    return pa.types.is_timestamp(kind) or pa.types.is_duration(kind)


def _blocks(path: Path, name: str, device_names: tuple[str, ...]) -> Iterator[np.ndarray]:
    with pq.ParquetFile(path, pre_buffer=False, buffer_size=1 << 20) as file:
        for batch in file.iter_batches(BLOCK, columns=[name], use_threads=False):
            column = batch.column(0)
            if device_names:
                column = pc.index_in(column.cast(pa.string()), pa.array(device_names))  # pyright: ignore[reportAttributeAccessIssue]
            if _is_time(column.type):
                yield column.cast(pa.int64()).to_numpy(zero_copy_only=False) * SECONDS[column.type.unit]
            else:
                yield column.to_numpy(zero_copy_only=False)
