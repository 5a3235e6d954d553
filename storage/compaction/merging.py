"""Which of a partition's files to merge, and how."""

import math
import threading
import uuid
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from itertools import accumulate
from pathlib import Path
from typing import NamedTuple

import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq

from ...schemas.tables import TABLES, schema_of
from ..parquet import writing
from ..partitions import MERGED, OPEN_MINUTE_NS, TRENDS, written_ns

THINNED = f".thinned{MERGED}"


_MINUTE_NS = 60 * 10**9
_LIVE_NS = 15 * _MINUTE_NS  # how old commits may get while their day still grows
_SETTLED_NS = 60 * _MINUTE_NS  # a past day that got nothing for this long is merged for good
_WORTH_A_SWAP = 20  # files
_SMALL_BYTES = 16 * 2**20
_MERGE_BYTES = 256 * 2**20
_MEMORY_BYTES = 32 * 2**20
_OVERLAP_BYTES = 256 * 2**20  # of rows that wait for more of their engine
_ROW_GROUP_BYTES = 2 * 2**20
_WORTH_SORTING_BYTES = 4 * 2**20
_LIVE_GROWTH, _SETTLED_GROWTH = 5.5, 1.1  # how much larger a merged file must be than its largest part

_Batches = list[tuple[int, pa.RecordBatch]]  # each with the number of its piece


def _is_settled(files: Sequence[Path], past: bool, now_ns: int) -> bool:
    return past and now_ns - written_ns(files[-1]) > _SETTLED_NS


def due(files: Sequence[Path], past: bool, now_ns: int) -> list[Path]:
    """A row is rewritten about twice: within the half hour, and when its day is over."""
    files = [file for file in files if written_ns(file)]  # a table's empty file stays
    if len(files) < 2:
        return []
    if _is_settled(files, past, now_ns):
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


def due_by_size(files: Sequence[Path], past: bool, now_ns: int) -> list[Path]:
    """For the TRENDS of a large fleet: a day has a dozen files at most while it grows, and then one.

    Files of a like size are merged, so a row is rewritten three more times, and a few late rows move none.
    """
    sizes = {file: file.stat().st_size for file in files if file.name.endswith(MERGED)}
    growth = _SETTLED_GROWTH if sizes and _is_settled(files, past, now_ns) else _LIVE_GROWTH
    while (total := sum(sizes.values())) > _WORTH_SORTING_BYTES:
        largest = max(sizes, key=sizes.__getitem__)
        if total >= growth * sizes[largest]:
            return list(sizes)
        del sizes[largest]
    return []


def row_group_rows(rows: pa.Table, rows_in_file: int) -> int:
    """To find one engine, a reader goes through the list of all row groups and then through one of them."""
    return max(1 + len(rows) * _ROW_GROUP_BYTES // (1 + rows.nbytes), 16 * math.isqrt(rows_in_file))


class _Piece(NamedTuple):
    """A file, or one row group of it."""

    file: Path
    first_engine: str = ""  # no row has an earlier one
    group: int | None = None
    metadata: pq.FileMetaData | None = None


@contextmanager
def _opened(piece: _Piece, schema: pa.Schema) -> Iterator[pq.ParquetFile]:
    try:
        with pq.ParquetFile(piece.file, metadata=piece.metadata) as source:
            if not source.schema_arrow.equals(schema):
                raise ValueError("it has other columns than its table")
            yield source
    except (ValueError, OSError) as error:
        raise OSError(f"{piece.file.name} can't be read: {error}") from None


def _row_groups(file: Path, schema: pa.Schema) -> list[_Piece]:
    with _opened(_Piece(file), schema) as source:
        metadata = source.metadata
    engines = (metadata.row_group(group).column(0).statistics for group in range(metadata.num_row_groups))
    return [
        _Piece(file, str(own.min) if own and own.has_min_max else "", group, metadata)
        for group, own in enumerate(engines)
    ]


def _chunks(pieces: Sequence[_Piece], schema: pa.Schema, stopping: threading.Event) -> Iterator[pa.Table]:
    """The rows, in lots that fit in memory. Where the pieces allow it, each lot has later engines."""
    held: _Batches = []
    added = 0
    for number, piece in sorted(enumerate(pieces), key=lambda pair: pair[1].first_engine):
        if stopping.is_set():
            return
        with _opened(piece, schema) as source:
            groups = None if piece.group is None else [piece.group]
            for batch in source.iter_batches(row_groups=groups, use_threads=False):
                if added > _MEMORY_BYTES:
                    complete, held = _split(held, piece.first_engine)
                    yield _joined(complete, schema)
                    added = 0
                held.append((number, batch))
                added += batch.get_total_buffer_size()
    yield _joined(held, schema)


def _split(held: _Batches, engine: str) -> tuple[_Batches, _Batches]:
    """The rows of the engines before this one, and the others. All go if that would leave too many."""
    if not engine:
        return held, []

    def those(comparison: str) -> _Batches:
        masks = (pc.call_function(comparison, [batch["engine"], engine]) for _, batch in held)
        found = ((number, batch.filter(mask)) for (number, batch), mask in zip(held, masks, strict=True))
        return [(number, batch) for number, batch in found if len(batch)]

    later = those("greater_equal")
    return (held, []) if sum(batch.nbytes for _, batch in later) > _OVERLAP_BYTES else (those("less"), later)


def _joined(held: _Batches, schema: pa.Schema) -> pa.Table:
    return pa.Table.from_batches([batch for _, batch in sorted(held, key=lambda pair: pair[0])], schema)


def merge(
    table: str, files: Sequence[Path], folder: Path, stopping: threading.Event, *, thin: bool = False
) -> None:
    """Write the rows as one file, by engine, so that they compress well and one engine is quick to find.

    `thin` drops the routine samples among waveforms, and keeps those of baselines and alerts.
    """
    schema = schema_of(TABLES[table])
    order = [(name, "ascending") for name in ("engine", "channel") if name in schema.names]
    name = f"{written_ns(files[-1])}-{uuid.uuid4().hex[:8]}{THINNED if thin else MERGED}"
    pieces = [
        piece
        for file in files
        for piece in (
            _row_groups(file, schema) if table in TRENDS and file.name.endswith(MERGED) else [_Piece(file)]
        )
    ]
    counts = {piece.file: piece.metadata.num_rows for piece in pieces if piece.metadata}
    with writing(folder / name, schema) as writer:
        for chunk in filter(len, _chunks(pieces, schema, stopping)):
            rows = (chunk.filter(pc.field("role") != "sample") if thin else chunk).combine_chunks()
            rows = rows.sort_by(order) if order else rows
            writer.write_table(rows, row_group_rows(rows, sum(counts.values())))
