"""CSV and other delimited text of any size, LabVIEW's LVM included."""

import re
from collections.abc import Iterator
from functools import partial
from pathlib import Path

import numpy as np
import pyarrow as pa
from pyarrow import csv

from ...common.delimited import SUMMARY, open_text, split
from ...common.error_text import at
from ...common.errors import InputError
from ...common.numerals import parse_number
from ...common.progress import OnProgress, silent
from .dates import all_seconds, seconds
from .layout import MISSING, Column, Layout, find_layout
from .preamble import stated
from .source import Series, split_unit
from .spill import Spill

_CHUNK = 1 << 21  # characters parsed at a time
_PIECE = re.compile(r"(?:.*\n){1,300}|.+")  # of a chunk with something unusual in it
_NULLS = sorted({spelling for word in MISSING for spelling in (word, word.upper(), word.title())})
_UNREAD = (
    "column {!r} holds {!r}: write plain numbers, with any unit in the header, "
    "and times like 2026-03-01T08:00:00.000Z"
)
_BARE_DELIMITERS = re.compile(r'^[,;|\t" ]+$', re.MULTILINE)
_latest: dict[tuple[Path, int], Spill] = {}  # by file and its date: a recording, and its crank capture


def read_text(path: Path, progress: OnProgress = silent) -> list[Series]:
    """Reads the file through once, so that a damaged line is named before any analysis starts."""
    layout = find_layout(path)
    length = len(_parsed(path, layout, progress))
    units, rate_hz, start_us = stated(layout)
    unread = [
        Series(name, 0, partial(iter, []), split_unit(name)[1], unusable=_UNREAD.format(name, cell[:50]))
        for name, cell in layout.unread.items()
    ]
    read = [
        Series(
            column.name or str(column.position + 1),
            length,
            partial(_blocks, path, layout, place),
            "s" if column.dated else units.get(column.position) or column.unit,
            rate_hz,
            start_us,
            numbered=column.name is None,
        )
        for place, column in enumerate(layout.columns)
    ]
    return read + unread


def _blocks(path: Path, layout: Layout, place: int) -> Iterator[np.ndarray]:
    return _parsed(path, layout).blocks(place)


def _parsed(path: Path, layout: Layout, progress: OnProgress = silent) -> Spill:
    key = path.absolute(), path.stat().st_ctime_ns
    _latest[key] = spill = _latest.pop(key, None) or Spill(_chunks(path, layout, progress))
    for old in list(_latest)[:-2]:
        del _latest[old]
    return spill


def _chunks(path: Path, layout: Layout, progress: OnProgress) -> Iterator[list[np.ndarray]]:
    size, done, line = path.stat().st_size, 0, len(layout.preamble) + 1
    with open_text(path) as file:
        for _ in layout.preamble:
            file.readline()
        while text := file.read(_CHUNK) + file.readline(_CHUNK):
            try:
                yield _parse_clean(text, layout)
            except pa.ArrowInvalid:
                yield _parse_in_pieces(text, line, layout)
            raw = np.frombuffer(text.encode(), np.uint8)  # str.count would cost a sixth of the whole
            line, done = line + int(np.count_nonzero(raw == ord("\n"))), done + len(raw)
            progress(f"Checking {path.name}", done / size)


def _parse_clean(text: str, layout: Layout) -> list[np.ndarray]:
    """The fast way. Raises ArrowInvalid at anything unusual."""
    last_cell = split(text[-1000:].strip().rpartition("\n")[2] or "-", layout.delimiter)[0]
    if SUMMARY.fullmatch(last_cell) or (layout.decimal is None and layout.delimiter == ";" and "." in text):
        raise pa.ArrowInvalid("totals, or a point that may separate thousands")
    if layout.delimiter == " ":
        text = "\n".join(" ".join(line.split()) for line in text.split("\n"))
    types = {str(column.position): pa.string() if column.dated else pa.float64() for column in layout.columns}
    table = csv.read_csv(
        pa.py_buffer(text.encode()),
        csv.ReadOptions(column_names=list(map(str, range(layout.width))), use_threads=False),
        csv.ParseOptions(delimiter=layout.delimiter),
        csv.ConvertOptions(
            column_types=types,
            include_columns=list(types),
            null_values=_NULLS,
            strings_can_be_null=True,
            decimal_point=layout.decimal or ".",
        ),
    )
    if all(column.null_count for column in table.columns) and _BARE_DELIMITERS.search(text):
        raise pa.ArrowInvalid("a row with no values")
    return [
        all_seconds(cells) - column.origin_s if column.dated else cells.to_numpy()
        for column, cells in zip(layout.columns, table.columns, strict=True)
    ]


def _parse_in_pieces(text: str, first_line: int, layout: Layout) -> list[np.ndarray]:
    """Only the pieces with an odd row in them go the slow way."""
    pieces = []
    for piece in _PIECE.findall(text):
        try:
            pieces.append(_parse_clean(piece, layout))
        except pa.ArrowInvalid:
            pieces.append(_parse_by_line(piece, first_line, layout))
        first_line += piece.count("\n")
    return [np.concatenate(column) for column in zip(*pieces, strict=True)]


def _parse_by_line(text: str, first_line: int, layout: Layout) -> list[np.ndarray]:
    rows = []
    for number, line in enumerate(text.split("\n"), first_line):
        with at(f"line {number}"):
            cells = split(line, layout.delimiter)
            if not any(cells) and not (cells and layout.width == 1 and '"' in line):  # a lone "" is a value
                continue
            if SUMMARY.fullmatch(cells[0]):
                raise InputError("a row of totals, or other text, is not a sample: delete it")
            if len(cells) <= layout.columns[-1].position or any(cells[layout.width :]):
                raise InputError(
                    f"other rows have {layout.width} cells, and this one {len(cells)}: mend or delete it"
                )
            rows.append([_value(cells[column.position], column, layout.decimal) for column in layout.columns])
    return list(np.array(rows, np.float64).reshape(-1, len(layout.columns)).T)


def _value(cell: str, column: Column, decimal: str | None) -> float:
    if cell.lower() in MISSING:
        return np.nan
    return seconds(cell) - column.origin_s if column.dated else parse_number(cell, decimal)
