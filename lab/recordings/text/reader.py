"""Reads a text file of any size, a chunk at a time."""

import re
from collections import defaultdict
from collections.abc import Iterator
from functools import partial
from pathlib import Path
from unicodedata import normalize

import numpy as np
import polars as pl

from ....common.delimited import open_text
from ....common.progress import OnProgress, silent
from ..column_store import ColumnStore, Piece
from ..file_cache import cached
from ..series import Series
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


class _Columns:
    """All of a file's columns. One of text is stored as each cell's index in that column's `names`."""

    def __init__(self, table: Table, progress: OnProgress, path: Path) -> None:
        self.store, self.rows = ColumnStore(), 0
        self.pieces: dict[int, list[Piece]] = defaultdict(list)
        self.names: dict[int, dict[str, int]] = defaultdict(dict)
        for columns in _chunks(path, table, progress):
            self.rows += len(columns[0])
            for place, column in enumerate(columns):
                if isinstance(column, pl.Series):
                    names, spellings = self.names[place], column.unique(maintain_order=True)
                    codes = {name: names.setdefault(normalize("NFC", name), len(names)) for name in spellings}
                    column = column.replace_strict(codes).to_numpy()
                self.pieces[place].append(self.store.add(column))


def read_text(path: Path, progress: OnProgress = silent) -> list[Series]:
    """Reads the file through once, so that a damaged line is named before any analysis starts."""
    with open_text(path) as file:
        top = "".join(file.readline(100_000) for _ in range(_SAMPLED_LINES))
    table = find_table(_QUOTED.sub(lambda cell: cell[0].replace("\n", " "), top).split("\n"))
    columns = cached(path, partial(_Columns, table, progress))
    rate_hz, start_us = stated_rate(table), stated_start(table)
    return [
        Series(column.name or "", 0, partial(iter, []), column.unit, unusable=_UNREADABLE.format(column))
        if column.kind == "unreadable"
        else Series(
            column.name or str(column.position + 1),
            columns.rows,
            partial(_blocks, path, table, place),
            "s" if column.kind == "time" else column.unit,
            rate_hz,
            start_us,
            numbered=column.name is None,
            device_names=tuple(columns.names[place]),
        )
        for place, column in enumerate(table.columns)
    ]


def _blocks(path: Path, table: Table, place: int) -> Iterator[np.ndarray]:
    columns = cached(path, partial(_Columns, table, silent))
    return columns.store.read(columns.pieces[place])


def _chunks(path: Path, table: Table, progress: OnProgress) -> Iterator[list[np.ndarray | pl.Series]]:
    size, done, line = path.stat().st_size, 0, len(table.preamble) + 1
    with open_text(path) as file:
        file.read(sum(len(line) + 1 for line in table.preamble))
        while text := file.read(_CHUNK) + file.readline(_CHUNK):
            yield parse_rows(text, line, table)
            line, done = line + text.count("\n"), done + len(text)
            progress(f"Checking {path.name}", done / size)
