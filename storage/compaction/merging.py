"""Which of a partition's files to merge, and how."""

import threading
import uuid
from collections.abc import Iterator, Sequence
from itertools import accumulate
from pathlib import Path

import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq

from ...schemas.tables import TABLES, schema_of
from ..parquet import writing
from ..partitions import MERGED, OPEN_MINUTE_NS, written_ns

THINNED = f".thinned{MERGED}"

_MINUTE_NS = 60 * 10**9
_LIVE_NS = 15 * _MINUTE_NS  # how old commits may get while their day still grows
_SETTLED_NS = 60 * _MINUTE_NS  # a past day that got nothing for this long is merged for good
_WORTH_A_SWAP = 20  # files
_SMALL_BYTES = 16 * 2**20
_MERGE_BYTES = 256 * 2**20
_MEMORY_BYTES = 32 * 2**20
_ROW_GROUP_BYTES = 2 * 2**20


def due(files: Sequence[Path], past: bool, now_ns: int) -> list[Path]:
    """A row is rewritten about twice: within the half hour, and when its day is over."""
    files = [file for file in files if written_ns(file)]  # a table's empty file stays
    if len(files) < 2:
        return []
    if past and now_ns - written_ns(files[-1]) > _SETTLED_NS:
        fewest = 2
    else:
        # Reports look for open minutes in the newest commits.
        files = [
            each
            for each in files
            if not each.name.endswith(MERGED) and now_ns - written_ns(each) > OPEN_MINUTE_NS
        ]
        if not files or now_ns - written_ns(files[0]) < _LIVE_NS:
            return []
        fewest = _WORTH_A_SWAP
    sizes = {file: size for file in files if (size := file.stat().st_size) < _SMALL_BYTES}
    chosen = [
        file for file, total in zip(sizes, accumulate(sizes.values()), strict=True) if total <= _MERGE_BYTES
    ]
    return chosen if len(chosen) >= fewest else []


def _chunks(files: Sequence[Path], schema: pa.Schema, stopping: threading.Event) -> Iterator[pa.Table]:
    batches, held = [], 0
    for file in files:
        if stopping.is_set():
            return
        try:
            with pq.ParquetFile(file) as source:
                if not source.schema_arrow.equals(schema):
                    raise ValueError("it has other columns than its table")
                for batch in source.iter_batches(use_threads=False):
                    batches.append(batch)
                    if (held := held + batch.get_total_buffer_size()) > _MEMORY_BYTES:
                        yield pa.Table.from_batches(batches, schema)
                        batches, held = [], 0
        except (ValueError, OSError) as error:
            raise OSError(f"{file.name} can't be read: {error}") from None
    if batches:
        yield pa.Table.from_batches(batches, schema)


def merge(
    table: str, files: Sequence[Path], folder: Path, stopping: threading.Event, *, thin: bool = False
) -> None:
    """Write the rows as one file, by engine, so that they compress well and one engine is quick to find.

    `thin` drops the routine samples among waveforms, and keeps those of baselines and alerts.
    """
    schema = schema_of(TABLES[table])
    order = [(name, "ascending") for name in ("engine", "channel") if name in schema.names]
    name = f"{written_ns(files[-1])}-{uuid.uuid4().hex[:8]}{THINNED if thin else MERGED}"
    with writing(folder / name, schema) as writer:
        for chunk in _chunks(files, schema, stopping):
            rows = (chunk.filter(pc.field("role") != "sample") if thin else chunk).combine_chunks()
            rows = rows.sort_by(order) if order else rows
            writer.write_table(rows, 1 + len(rows) * _ROW_GROUP_BYTES // (1 + rows.nbytes))
