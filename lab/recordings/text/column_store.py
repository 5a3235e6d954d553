"""Columns that were costly to parse, kept in a temporary file while they are read again and again."""

import tempfile
import weakref
from collections import defaultdict
from collections.abc import Iterable, Iterator

import numpy as np
import polars as pl

_IN_MEMORY_BYTES = 2**20


class ColumnStore:
    """A column of text is stored as each cell's index in that column's `names`."""

    def __init__(self, chunks: Iterable[list[np.ndarray | pl.Series]]) -> None:
        self.names: dict[int, dict[str, int]] = defaultdict(dict)
        self._file = tempfile.SpooledTemporaryFile(_IN_MEMORY_BYTES)  # noqa: SIM115
        weakref.finalize(self, self._file.close)
        self._chunks: list[tuple[int, int]] = []  # where each starts, and its rows
        for columns in chunks:
            self._chunks.append((self._file.tell(), len(columns[0])))
            for place, column in enumerate(columns):
                if isinstance(column, pl.Series):
                    for name in column.unique(maintain_order=True):
                        self.names[place].setdefault(name, len(self.names[place]))
                    column = column.replace_strict(self.names[place])
                self._file.write(np.ascontiguousarray(column, np.float64).data)

    def __len__(self) -> int:
        return sum(rows for _, rows in self._chunks)

    def blocks(self, column: int) -> Iterator[np.ndarray]:
        for start, rows in self._chunks:
            self._file.seek(start + 8 * rows * column)
            yield np.frombuffer(self._file.read(8 * rows))
