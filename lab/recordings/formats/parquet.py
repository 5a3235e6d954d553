"""Parquet files with a row for each sample."""

import re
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

_NUMBERS = pa.types.is_integer, pa.types.is_floating, pa.types.is_decimal
_TEXTS = pa.string(), pa.large_string(), pa.string_view()


def read_parquet(path: Path) -> list[Series]:
    with pq.ParquetFile(path) as file:
        found, length = [], file.metadata.num_rows
        for field in file.schema_arrow:
            is_time = _is_time(field.type) or _holds_dates(file, field)
            unit = "s" if is_time else split_unit(field.name)[1]
            names = () if is_time else _device_names(file, field)
            if names or is_time or any(is_kind(field.type) for is_kind in _NUMBERS):
                blocks = partial(_blocks, path, field.name, names)
                found.append(Series(field.name, length, blocks, unit, device_names=names))
    return found


def _device_names(file: pq.ParquetFile, field: pa.Field) -> tuple[str, ...]:
    if not _is_text(field.type):
        return ()
    names: dict[str, None] = {}
    for batch in file.iter_batches(BLOCK, columns=[field.name], use_threads=False):
        cells = batch.column(0).cast(pa.string()).drop_null()
        if not names and not holds_device_names(field.name, cells[:300].to_pylist()):
            break
        names |= dict.fromkeys(cells.unique().to_pylist())
    return tuple(names)


def _is_text(kind: pa.DataType) -> bool:
    return (kind.value_type if pa.types.is_dictionary(kind) else kind) in _TEXTS


def _is_time(kind: pa.DataType) -> bool:
    return pa.types.is_timestamp(kind) or pa.types.is_duration(kind) or pa.types.is_time(kind)


def _holds_dates(file: pq.ParquetFile, field: pa.Field) -> bool:
    if not _is_text(field.type):
        return False
    firsts = (batch.column(0)[0].as_py() for batch in file.iter_batches(1, columns=[field.name]))
    return bool(re.match(r"\d{4}-\d\d-\d\d[T ]\d\d:\d\d:\d\d", next(firsts, None) or ""))


def _blocks(path: Path, name: str, device_names: tuple[str, ...]) -> Iterator[np.ndarray]:
    with pq.ParquetFile(path, pre_buffer=False, buffer_size=1 << 20) as file:
        for batch in file.iter_batches(BLOCK, columns=[name], use_threads=False):
            column = batch.column(0)
            if device_names:
                column = pc.index_in(column.cast(pa.string()), pa.array(device_names))  # pyright: ignore[reportAttributeAccessIssue]
            yield _as_numbers(column)


def _as_numbers(column: pa.Array) -> np.ndarray:
    """Times become seconds."""
    if _is_text(column.type):
        import polars as pl  # it is slow to import

        from ..text.cells import read_seconds

        return read_seconds(pl.Series(column.cast(pa.string())).fill_null(""))
    if _is_time(column.type):
        counts = column.view(pa.int64() if column.type.bit_width == 64 else pa.int32())
        return counts.to_numpy(zero_copy_only=False) * SECONDS[column.type.unit]
    column = column.cast(pa.float64()) if pa.types.is_decimal(column.type) else column
    return column.to_numpy(zero_copy_only=False)
