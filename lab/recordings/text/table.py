"""Finds the table in the first lines of a text file: its delimiter, header, units and decimal mark."""

import re
from collections.abc import Iterable
from dataclasses import dataclass
from statistics import mode
from typing import Literal

import polars as pl

from ....common.delimited import split
from ....common.errors import InputError
from ....schemas.units import SECONDS, is_acceleration, spelling
from ..devices import holds_device_names
from ..series import NoVibrationError, split_unit
from .cells import MISSING, as_numbers, as_seconds, find_decimal_mark

_TIME = re.compile(r"([-/.\d]+[T ])?\d\d?:\d\d[-+:.,\dZ ]*", re.IGNORECASE)
_DAMAGED_NUMBER = re.compile(r"#[A-Z/0]+[!?]|[^#]* -?\d+[.,]\d+")  # "#DIV/0!", "about 1.5"
_UNIT = re.compile(r"(?i)[\[(].*|-|m?v|volts?|pa|bar|rpm|1/min|%|deg|°c|counts|flag|sequence")

Row = list[str]
Kind = Literal["number", "time", "device", "unreadable"]


@dataclass(frozen=True)
class Column:
    position: int
    name: str | None
    unit: str | None
    kind: Kind
    first_cell: str


@dataclass(frozen=True)
class Table:
    delimiter: str
    decimal_mark: str | None
    width: int  # cells in a row
    columns: list[Column]  # without those that hold other text
    preamble: list[str]  # every line above the first row of data


def find_table(lines: list[str]) -> Table:
    # Titles and metadata stand at the top, so the later lines show what the data looks like.
    filled = [line for line in lines if re.search(r"\d|nan", line, re.IGNORECASE)]
    typical = filled[len(filled) // 2 :][-20:]
    delimiter = _delimiter(typical, lines)
    # numpy puts "# " in front of a header, and pandas writes "" for a missing value in a lone column.
    cut = (split(re.sub(r'^""$', "n/a", line).lstrip(" ").removeprefix("# "), delimiter) for line in lines)
    numbered = [(number, row) for number, row in enumerate(cut) if any(row)]
    rows, typical_rows = [row for _, row in numbered], [split(line, delimiter) for line in typical]
    values, width = _values(rows + typical_rows), mode([*map(len, typical_rows), 0])
    positions = [at for at in range(width) if _most(cell in values for cell in _cells(typical_rows, [at]))]
    if not positions:
        raise NoVibrationError("it holds no rows of numbers, nor the column 'path' that makes a manifest")
    first = _first_data_row(rows, positions, width, values)
    names, units = _header(rows[:first], positions)
    columns = []
    for at in range(width):
        cells, name = _cells(rows[first:], [at]), names.get(at)
        unit = units.get(at) or split_unit(name or "")[1]
        if kind := _column_kind(name or "", unit, cells, values, typical=at in positions):
            columns.append(Column(at, name, unit, kind, cells[0] if cells else ""))
    numbers = _cells(rows[first:], [column.position for column in columns if column.kind == "number"])
    preamble = lines[: numbered[first][0]]
    return Table(delimiter, find_decimal_mark(numbers, delimiter), width, columns, preamble)


def _values(rows: list[Row]) -> set[str]:
    """The cells that are numbers or look like times."""
    cells = pl.Series([cell for row in rows for cell in row], dtype=pl.String)
    numbers = cells.filter(as_numbers(cells, ".").is_not_null() | as_numbers(cells, ",").is_not_null())
    return {*numbers, *filter(_TIME.fullmatch, cells)}


def _cells(rows: list[Row], positions: list[int]) -> list[str]:
    return [row[at] for row in rows for at in positions if at < len(row) and row[at].lower() not in MISSING]


def _most(facts: Iterable[bool]) -> bool:
    return sum(1 if fact else -1 for fact in facts) > 0


def _delimiter(typical: list[str], lines: list[str]) -> str:
    """The one that makes the most text into values. Library sniffers split at decimal commas."""
    if _most(bool(re.fullmatch(r"\s*[-+]?[\d.]+,\d+([eE][-+]?\d+)?\s*", line)) for line in typical):
        # This is one column with decimal commas, or two of integers. No integer is written 07 or -0.
        header = [line for line in lines if re.match(r'\s*"?[^\W\d]', line)][-1:]
        if any(re.search(r",0\d|-0,", line) for line in lines) or (header and "," not in header[0]):
            return ";"
    cells = {mark: [cell for line in typical for cell in split(line, mark)] for mark in "\t;|, "}
    values = _values(list(cells.values()))
    if not _most(" " in line.strip() and values.issuperset(line.split()) for line in typical):
        del cells[" "]
    present = [mark for mark in cells if _most(mark in line for line in typical)]
    return max(present, key=lambda mark: sum(len(c) + 1 for c in cells[mark] if c in values), default=",")


def _first_data_row(rows: list[Row], positions: list[int], width: int, values: set[str]) -> int:
    def words(row: Row) -> list[str]:
        return [cell for cell in _cells([row], positions) if cell not in values]

    def is_data(row: Row) -> bool:
        return any(row[at] for at in positions if at < len(row)) and not words(row) and not any(row[width:])

    def names_by_number(row: Row) -> bool:
        """As in the headers `time,1,2` and, from pandas, `,0,1`."""
        numbers = [cell for cell in _cells([row], positions) if cell in values]
        return width > 1 and any(numbers == [str(low + n) for n in range(len(numbers))] for low in (0, 1))

    def is_damaged_data(row: Row) -> bool:
        if len(row) != width or len(words(row)) != 1 or re.search("[:=]", word := words(row)[0]):
            return False
        beside_numbers = width > 1 and not names_by_number(row)
        return beside_numbers or (row is not rows[0] and bool(_DAMAGED_NUMBER.fullmatch(word)))

    first = next((at for at in range(len(rows)) if all(map(is_data, rows[at : at + 3]))), None)
    if first is None:
        raise InputError("no table of numbers begins near the top of the file")
    # A damaged first row must be refused as data, not taken for the header.
    while first and (is_data(rows[first - 1]) or is_damaged_data(rows[first - 1])):
        first -= 1
    return first + (first == 0 and len(rows) > 1 and not rows[0][0] and names_by_number(rows[0]))


def _header(above: list[Row], positions: list[int]) -> tuple[dict[int, str], dict[int, str]]:
    """Names and units by position, from the rows above the data."""
    rows = [{at: cell.lstrip("# ") for at, cell in enumerate(row) if cell} for row in above]
    upper, lower = [{}, {}, *rows][-2:]
    if upper and _most(_is_unit(lower[at]) for at in positions if at in lower):
        return upper, {at: cell.strip("[]()") for at, cell in lower.items() if cell != "-"}
    is_title = list(lower) == [0] and len(positions) > 1
    return {} if is_title else lower, {}


def _is_unit(cell: str) -> bool:
    return bool(_UNIT.fullmatch(cell)) or is_acceleration(cell) or spelling(cell) in SECONDS


def _column_kind(
    name: str, unit: str | None, cells: list[str], values: set[str], typical: bool
) -> Kind | None:
    """A column may have no values in the `typical` rows, as with a speed that is logged once a second."""
    if not cells:
        return "number" if unit or "rpm" in name.lower() else None
    if not (typical or values.issuperset(cells)):
        if holds_device_names(name, cells):
            return "device"
        return "unreadable" if name and re.match(r"-?\d", cells[0]) else None
    if len(times := list(filter(_TIME.fullmatch, cells))) <= len(cells) / 2:
        return "number"
    if as_seconds(pl.Series(times[:1]))[0] is None:
        return "unreadable" if name else None
    return "time"
