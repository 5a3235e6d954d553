"""Turns rows of text into columns."""

from contextlib import suppress

import numpy as np
import polars as pl
import pyarrow as pa
from pyarrow import csv

from ....common.delimited import SUMMARY
from ....common.errors import InputError
from ..series import DAY_S
from .cells import MISSING, CellError, as_seconds, read_numbers, read_seconds
from .table import Column, Table

_END = "\x03"  # is added as the last cell of each row, since polars fills up short rows silently
_ECU_MARK = r"^MARK \d+$"  # TunerStudio writes such a line between the pages of a log
_IS_BLANK = pl.all_horizontal(pl.all().is_null())


def parse_rows(text: str, first_line: int, table: Table) -> list[np.ndarray | pl.Series]:
    """Arrow reads regular rows several times as fast. Only the slow way can name a line that is wrong."""
    if table.delimiter == " ":
        text = _single_spaced(text)
    for numbers in (pa.float64(), pa.string()) if table.decimal_mark else (pa.string(),):
        with suppress(pa.ArrowInvalid, CellError):
            if (rows := _regular_rows(text, table, numbers)) is None:
                break
            return [_read_column(rows[str(column.position)], column, table) for column in table.columns]
    rows = _data_rows(_rows(text, table).with_row_index("line", first_line), table)
    try:
        return [_read_column(rows[str(column.position)], column, table) for column in table.columns]
    except CellError as error:
        raise InputError(f"line {rows['line'][error.row]}: {error}") from None


def _single_spaced(text: str) -> str:
    text = text.replace("\t", " ").replace("\xa0", " ")
    while "  " in text:
        text = text.replace("  ", " ")
    return text.replace("\n ", "\n").replace(" \n", "\n").strip(" ")


def _regular_rows(text: str, table: Table, numbers: pa.DataType) -> pl.DataFrame | None:
    """The cells, with numbers read as that type. None if some row may not be a sample."""
    types = {"0": pa.string()}
    types |= {str(c.position): numbers if c.kind == "number" else pa.string() for c in table.columns}
    data, names = pa.py_buffer(text.encode()), list(map(str, range(table.width)))
    read = csv.ReadOptions(column_names=names, use_threads=False, block_size=len(data) + 1)
    convert = csv.ConvertOptions(column_types=types, include_columns=list(types), null_values=MISSING)
    convert.decimal_point = table.decimal_mark or "."
    rows = pl.DataFrame(csv.read_csv(data, read, csv.ParseOptions(delimiter=table.delimiter), convert))
    if '"' in text and rows.height != text.removesuffix("\n").count("\n") + 1:
        return None  # a quote that is left open takes in the rows after it
    if pa.string() in types.values():
        rows = rows.with_columns(pl.col(pl.String).str.strip_chars(' \t"').replace("", None))
    if all(column.has_nulls() for column in rows) and rows.filter(_IS_BLANK).height:
        return None
    if types["0"] == pa.string() and rows["0"].str.contains(f"{SUMMARY}|{_ECU_MARK}").any():
        return None
    return rows.fill_null("") if pa.string() in types.values() else rows


def _rows(text: str, table: Table) -> pl.DataFrame:
    """The cells as text, with one more column than the table has."""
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
    other_width = short | ~pl.col(str(table.width)).is_in(blank)
    mistakes = {
        "a row of totals, or other text, is not a sample: delete it": first.str.contains(SUMMARY),
        f"other rows have {table.width} cells, and this one doesn't: correct or delete it": other_width,
    }
    for problem, wrong in mistakes.items():
        for line in rows.filter(wrong)["line"][:1]:
            raise InputError(f"line {line}: {problem}")
    return rows


def _read_column(cells: pl.Series, column: Column, table: Table) -> np.ndarray | pl.Series:
    if column.kind == "number":
        return read_numbers(cells, table.decimal_mark) if cells.dtype == pl.String else cells.to_numpy()
    if column.kind == "time":
        first_s = as_seconds(pl.Series([column.first_cell]))[0] or 0
        return read_seconds(cells) - (first_s if first_s < DAY_S else 0)  # times of day count from the first
    return cells if column.kind == "device" else np.zeros(len(cells))
