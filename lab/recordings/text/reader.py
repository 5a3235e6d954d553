"""Reads a text file of any size, a chunk at a time."""

import re
from collections.abc import Iterator
from functools import partial
from pathlib import Path

import numpy as np
import polars as pl

from ....common.delimited import SUMMARY, open_text
from ....common.errors import InputError
from ....common.progress import OnProgress, silent
from ..series import DAY_S, Series
from .cells import CellError, as_seconds, read_numbers, read_seconds
from .column_store import ColumnStore
from .preamble import stated_rate, stated_start
from .table import Column, Table, find_table

_SAMPLED_LINES = 300
_CHUNK = 1 << 21  # characters parsed at a time
_QUOTED = re.compile(r'(?<![^\n,;\t|])"[^"]{0,200}"')  # a cell in quotes, which may hold line breaks
_END = "\x03"  # is added as the last cell of each row, since polars fills up short rows silently
_ECU_MARK = r"^MARK \d+$"  # TunerStudio writes such a line between the pages of a log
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
            rows = _rows(text, table).with_row_index("line", line)
            line, done = line + len(rows), done + len(text)
            rows = _data_rows(rows, table)
            try:
                yield [_read_column(rows[str(column.position)], column, table) for column in table.columns]
            except CellError as error:
                raise InputError(f"line {rows['line'][error.row]}: {error}") from None
            progress(f"Checking {path.name}", done / size)


def _rows(text: str, table: Table) -> pl.DataFrame:
    """The cells as text, with one more column than the table has."""
    if table.delimiter == " ":
        text = re.sub(r"(?m)^ | $", "", re.sub(r"[ \t]+", " ", text))
    text = (text.removesuffix("\n") + "\n").replace("\n", f"{table.delimiter}{_END}\n")
    try:
        return pl.read_csv(
            text.encode(),
            has_header=False,
            separator=table.delimiter,
            schema={str(position): pl.String for position in range(table.width + 1)},
            truncate_ragged_lines=True,
            missing_columns="insert",
            extra_columns="ignore",
        )
    except pl.exceptions.ComputeError:
        raise InputError('a quote (") is left open, or stands within a cell: remove it') from None


def _data_rows(rows: pl.DataFrame, table: Table) -> pl.DataFrame:
    """Leave out blank rows, and refuse those of another width or with totals."""
    cells, first, blank = pl.exclude("line"), pl.col("0"), ["", _END]
    if table.width == 1:  # here "" in quotes is a missing value, and not a blank line
        rows = rows.with_columns(first.replace("", "n/a"))
    rows = rows.with_columns(cells.str.strip_chars(' \t"').fill_null(""))
    rows = rows.filter(~pl.all_horizontal(cells.is_in(blank)), ~first.str.contains(_ECU_MARK))
    short = pl.any_horizontal(pl.col(str(at)) == _END for at in range(table.columns[-1].position + 1))
    mistakes = {
        "a row of totals, or other text, is not a sample: delete it": first.str.contains(SUMMARY),
        f"other rows have {table.width} cells, and this one doesn't: correct or delete it": short
        | ~pl.col(str(table.width)).is_in(blank),
    }
    for problem, wrong in mistakes.items():
        for line in rows.filter(wrong)["line"][:1]:
            raise InputError(f"line {line}: {problem}")
    return rows


def _read_column(cells: pl.Series, column: Column, table: Table) -> np.ndarray | pl.Series:
    if column.kind == "number":
        return read_numbers(cells, table.decimal_mark)
    if column.kind == "time":
        first_s = as_seconds(pl.Series([column.first_cell]))[0] or 0
        return read_seconds(cells) - (first_s if first_s < DAY_S else 0)  # times of day count from the first
    return cells.str.normalize("NFC") if column.kind == "device" else np.zeros(len(cells))
