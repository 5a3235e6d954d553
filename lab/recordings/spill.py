"""Columns that were costly to parse, kept in a temporary file while they are read again and again."""

import tempfile
import weakref
from collections.abc import Iterable, Iterator

import numpy as np

_IN_MEMORY_BYTES = 2**20


class Spill:
    def __init__(self, chunks: Iterable[list[np.ndarray]]) -> None:
        self._file = tempfile.SpooledTemporaryFile(_IN_MEMORY_BYTES)  # noqa: SIM115
        weakref.finalize(self, self._file.close)
        self._chunks: list[tuple[int, int]] = []  # where each starts, and its rows
        for columns in chunks:
            self._chunks.append((self._file.tell(), len(columns[0])))
            for column in columns:
                self._file.write(np.ascontiguousarray(column, np.float64).data)

    def __len__(self) -> int:
        return sum(rows for _, rows in self._chunks)

    def blocks(self, column: int) -> Iterator[np.ndarray]:
        for start, rows in self._chunks:
            self._file.seek(start + 8 * rows * column)
            yield np.frombuffer(self._file.read(8 * rows))
