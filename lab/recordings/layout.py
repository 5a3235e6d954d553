"""Finds the table of numbers in a text file: its delimiter, header, units and decimal mark."""

import re
from collections import Counter
from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path

from ...common.delimited import DELIMITERS, open_text, split
from ...common.errors import InputError
from ...common.numerals import decimal_mark, readings
from ...schemas.units import SECONDS, is_acceleration, spelling
from .dates import seconds
from .source import split_unit

MISSING = ("", "na", "n/a", "#n/a", "null", "none")
_SAMPLED_LINES = 300
_DAMAGED_NUMBER = re.compile(r"#[A-Z/0]+[!?]|[^#]* -?\d+[.,]\d+")  # "#DIV/0!", "about 1.5"
_OTHER_UNITS = ("-", "v", "mv", "volt", "volts", "pa", "bar", "rpm", "1/min", "%", "deg", "°c", "counts")


@dataclass(frozen=True)
class Column:
    position: int
    name: str | None
    unit: str | None
    dated: bool  # it holds dates or times of day
    origin_s: float = 0  # times of day count from the first


@dataclass(frozen=True)
class Layout:
    delimiter: str
    decimal: str | None
    width: int  # cells in a row
    columns: list[Column]  # those that hold numbers or times
    unread: dict[str, str]  # named columns of what only begins like a number, each with such a cell
    preamble: list[str]  # every line above the first row of data


def find_layout(path: Path) -> Layout:
    with open_text(path) as file:
        lines = [line for _ in range(_SAMPLED_LINES) if (line := file.readline(100_000))]
    # Titles and metadata stand at the top, so the later lines show what the data looks like.
    filled = [line.strip("\n") for line in lines if re.search(r"\d|nan", line, re.IGNORECASE)]
    typical = filled[len(filled) // 2 :][-20:]
    delimiter = _delimiter(typical, lines)
    width, kinds = _shape([split(line, delimiter) for line in typical])
    if not kinds:
        raise InputError("it holds no rows of numbers, nor the column 'path' that makes a manifest")
    # numpy puts "# " in front of a header, and pandas writes "" for a missing value in a lone column.
    lines = [re.sub(r'^""$', "n/a", line) for line in lines]
    cut = (split(line.lstrip(" ").removeprefix("# "), delimiter) for line in lines)
    rows = {index: row for index, row in enumerate(cut) if any(row)}
    first = _first_data_row(rows, kinds, width)
    above = [row for index, row in rows.items() if index < first]
    below = [row for index, row in rows.items() if index >= first]
    others = set(range(width)) - set(kinds)
    kinds = dict(sorted((kinds | _sparse(below, above[-1] if above else [], others)).items()))
    names, units = _header(above, list(kinds))
    top, header = dict(enumerate(below[0] if below else [])), dict(enumerate(above[-1] if above else []))
    columns = [
        Column(at, names.get(at), units.get(at), kind == "time", _origin_s(top.get(at, "")))
        for at, kind in kinds.items()
    ]
    others = (top.keys() & header) - kinds.keys()
    unread = {header[at]: top[at] for at in sorted(others) if re.match(r"-?\d", top[at])}
    cells = (row[at] for row in below for at in kinds if at < len(row))
    return Layout(delimiter, decimal_mark(cells, delimiter), width, columns, unread, lines[:first])


def _kind(cell: str) -> str | None:
    if readings(cell):
        return "number"
    try:
        return "time" if ":" in cell and seconds(cell) is not None else None
    except InputError:
        return None


def _origin_s(cell: str) -> float:
    return seconds(cell) if _kind(cell) == "time" and seconds(cell) < 86_400 else 0


def _most(facts: Iterable[object]) -> bool:
    counts = Counter(map(bool, facts))
    return counts[True] > counts[False]


def _delimiter(typical: list[str], lines: list[str]) -> str:
    for delimiter in DELIMITERS.replace(",", ""):
        if _most(delimiter in line for line in typical):
            return delimiter
    if _most(" " in line.strip() and all(map(_kind, line.split())) for line in typical):
        return " "
    if _most(re.fullmatch(r"\s*[-+]?[\d.]+,\d+([eE][-+]?\d+)?\s*", line) for line in typical):
        # One column with decimal commas, or two of integers? No integer is written 07 or -0.
        header = [line for line in lines if re.match(r'\s*"?[^\W\d]', line)][-1:]
        if any(re.search(r",0\d|-0,", line) for line in lines) or (header and "," not in header[0]):
            return ";"
    return ","


def _shape(rows: list[list[str]]) -> tuple[int, dict[int, str]]:
    """The usual number of cells, and the positions at which they are mostly numbers or times."""
    width = max(set(map(len, rows)), key=[len(row) for row in rows].count, default=0)
    kinds = {}
    for position, cells in enumerate(zip(*(row for row in rows if len(row) == width), strict=True)):
        found = [_kind(cell) for cell in cells if cell.lower() not in MISSING]
        if _most(found):
            kinds[position] = next(filter(None, found))
    return width, kinds


def _sparse(rows: list[list[str]], header: list[str], positions: set[int]) -> dict[int, str]:
    """Columns that are mostly or so far empty, such as a speed that is logged once a second."""
    kinds = {}
    for at in positions:
        cells = [row[at] for row in rows if at < len(row) and row[at].lower() not in MISSING]
        promised = at < len(header) and (split_unit(header[at])[1] or "rpm" in header[at].lower())
        if all(map(readings, cells)) and (cells or promised):
            kinds[at] = "number"
    return kinds


def _first_data_row(rows: dict[int, list[str]], kinds: dict[int, str], width: int) -> int:
    lines, table, positions = list(rows), list(rows.values()), list(kinds)

    def cells(row: list[str]) -> list[str]:
        return [row[at] for at in positions if at < len(row) and row[at].lower() not in MISSING]

    def is_data(row: list[str]) -> bool:
        found = set(map(_kind, cells(row)))
        return bool(found) and not any(row[width:]) and found <= {"number", *kinds.values()}

    def names_by_number(row: list[str]) -> bool:
        """As in the headers `time,1,2` and, from pandas, `,0,1`."""
        numbers = [cell for cell in cells(row) if _kind(cell)]
        return width > 1 and any(numbers == [str(low + n) for n in range(len(numbers))] for low in (0, 1))

    def is_damaged_data(row: list[str]) -> bool:
        words = [cell for cell in cells(row) if not _kind(cell)]
        if not cells(row):
            return any(row[at] for at in positions if at < len(row))  # n/a throughout
        if len(row) != width or len(words) != 1 or re.search("[:=]", words[0]):
            return False
        beside_numbers = len(cells(row)) > 1 and not names_by_number(row)
        return beside_numbers or (row is not table[0] and bool(_DAMAGED_NUMBER.fullmatch(words[0])))

    first = next((at for at in range(len(table)) if all(map(is_data, table[at : at + 3]))), None)
    if first is None:
        raise InputError(f"no table of numbers begins within its first {_SAMPLED_LINES} lines")
    # A damaged first row must be refused as data, not taken for the header.
    while first and (is_data(table[first - 1]) or is_damaged_data(table[first - 1])):
        first -= 1
    pandas_header = first == 0 and len(table) > 1 and not table[0][0] and names_by_number(table[0])
    return lines[first + pandas_header]


def _header(above: list[list[str]], positions: list[int]) -> tuple[dict[int, str], dict[int, str]]:
    """Names and units by position, from the rows above the data."""
    rows = [{at: row[at].lstrip("# ") for at in positions if at < len(row) and row[at]} for row in above]
    units = {}
    if len(rows) > 1 and _most(map(_is_unit, rows[-1].values())):
        units = {at: cell.strip("[]()") for at, cell in rows.pop().items() if cell != "-"}
    names = rows[-1] if rows else {}
    if list(names) == [0] and len(positions) > 1:
        names = {}  # that was a title
    return names, {at: unit for at, name in names.items() if (unit := split_unit(name)[1])} | units


def _is_unit(cell: str) -> bool:
    return cell.startswith(("[", "(")) or is_acceleration(cell) or spelling(cell) in (*SECONDS, *_OTHER_UNITS)
