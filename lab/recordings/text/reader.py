"""Reads a text file of any size, a chunk at a time."""

import re
from collections.abc import Iterator
from functools import partial
from pathlib import Path

import numpy as np
import polars as pl

from ....common.delimited import open_text
from ....common.progress import OnProgress, silent
from ..series import Series
from .column_store import ColumnStore
from .preamble import stated_rate, stated_start
from .rows import parse_rows
from .table import Table, find_table

_SAMPLED_LINES = 300
_CHUNK = 1 << 21  # characters parsed at a time
_QUOTED = re.compile(r'(?<![^\n,;\t|])"[^"]{0,200}"')  # a cell in quotes, which may hold line breaks
_UNREADABLE = (
    "column {0.name!r} holds {0.first_cell!r:.50}: write plain numbers, with any unit in the header, "
    "and times like 2026-03-01T08:00:00.000Z"
)
_latest: dict[tuple[Path, int], ColumnStore] = {}  # by file and its date: a recording, and its crank capture


def read_text(path: Path, progress: OnProgress = silent) -> list[Series]:
    """Reads the file through once, so that a damaged line is named before any analysis starts."""
    with open_text(path) as file:
        top = "".join(file.readline(100_000) for _ in range(_SAMPLED_LINES))
    table = find_table(_QUOTED.sub(lambda cell: cell[0].replace("\n", " "), top).split("\n"))
    store, rate_hz, start_us = _parsed(path, table, progress), stated_rate(table), stated_start(table)
    return [
        Series(column.name or "", 0, partial(iter, []), column.unit, unusable=_UNREADABLE.format(column))
        if column.kind == "unreadable"
        else Series(
            column.name or str(column.position + 1),
            len(store),
            partial(_blocks, path, table, place),
            "s" if column.kind == "time" else column.unit,
            rate_hz,
            start_us,
            numbered=column.name is None,
            device_names=tuple(store.names[place]),
        )
        for place, column in enumerate(table.columns)
    ]


def _blocks(path: Path, table: Table, place: int) -> Iterator[np.ndarray]:
    return _parsed(path, table).blocks(place)


def _parsed(path: Path, table: Table, progress: OnProgress = silent) -> ColumnStore:
    status = path.stat()
    key = path.absolute(), max(status.st_ctime_ns, status.st_mtime_ns)
    _latest[key] = store = _latest.pop(key, None) or ColumnStore(_chunks(path, table, progress))
    for old in list(_latest)[:-2]:
        del _latest[old]
    return store


def _chunks(path: Path, table: Table, progress: OnProgress) -> Iterator[list[np.ndarray | pl.Series]]:
    size, done, line = path.stat().st_size, 0, len(table.preamble) + 1
    with open_text(path) as file:
        file.read(sum(len(line) + 1 for line in table.preamble))
        while text := file.read(_CHUNK) + file.readline(_CHUNK):
            yield parse_rows(text, line, table)
            line, done = line + text.count("\n"), done + len(text)
            progress(f"Checking {path.name}", done / size)
