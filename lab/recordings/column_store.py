"""Columns that were costly to parse, kept in a temporary file while they are read again and again."""

import os
import tempfile
import weakref
from collections.abc import Iterable, Iterator
from typing import NamedTuple

import numpy as np

_IN_MEMORY_BYTES = 2**20


class Piece(NamedTuple):
    """A part of one column."""

    offset: int
    rows: int


class ColumnStore:
    def __init__(self) -> None:
        self._file = tempfile.SpooledTemporaryFile(_IN_MEMORY_BYTES)  # noqa: SIM115
        weakref.finalize(self, self._file.close)

    def add(self, numbers: np.ndarray) -> Piece:
        piece = Piece(self._file.seek(0, os.SEEK_END), len(numbers))
        self._file.write(np.ascontiguousarray(numbers, np.float64).data)
        return piece

    def read(self, pieces: Iterable[Piece]) -> Iterator[np.ndarray]:
        for offset, rows in pieces:
            self._file.seek(offset)
            yield np.frombuffer(self._file.read(8 * rows))
