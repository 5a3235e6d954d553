"""CSV and other delimited text of any size, LabVIEW's LVM included."""

import re
from collections.abc import Iterator
from contextlib import suppress
from datetime import datetime
from functools import partial
from pathlib import Path

import numpy as np
import pyarrow as pa
from pyarrow import csv

from ...schemas.delimited import SUMMARY, open_text, split
from ...schemas.errors import InputError
from ...schemas.numerals import parse_number, readings
from ...schemas.progress import OnProgress, silent
from ...schemas.signals import SECOND
from ...schemas.wording import at
from .layout import MISSING, Column, Layout, find_layout
from .source import RATE_NAME, Series, microseconds, rate_from

_CHUNK = 1 << 21  # characters parsed at a time
_RATE = re.compile(
    rf"(?:^|[#,;:])[\s\"]*(?:{RATE_NAME})\s*(?:[(\[](?P<before>k?hz)[)\]])?[\s\"]*[=:,;\t][\s\",;]*"
    r"(?P<value>\d[\d.,]*(?:e[-+]?\d+)?)(?<![.,])\s*(?P<after>k?hz|k?s/s)?\s*(?:[,;\t\"]|$)",
    re.IGNORECASE,
)
_BARE_DELIMITERS = re.compile(r'^[,;|\t" ]+$', re.MULTILINE)
_START = re.compile(r"^[#\s\"]*(?:start[ _]?time|start|time)[=:,;\s\"]+(\d{4}-\d\d-\d\d[T ][-+\d:.Z]+)", re.I)


def read_text(path: Path, progress: OnProgress = silent) -> list[Series]:
    """Reads the file through once, so that a damaged line is named before any analysis starts."""
    layout = find_layout(path)
    length = sum(len(chunk[0]) for chunk in _chunks(path, layout, layout.columns, progress))
    units, rate_hz, start_us = _labview(layout) or ({}, _stated_rate(layout), _stated_start(layout))
    return [
        Series(
            column.name or str(column.position + 1),
            length,
            partial(_blocks, path, layout, column),
            "s" if column.dated else units.get(column.position) or column.unit,
            rate_hz,
            start_us,
            numbered=column.name is None,
        )
        for column in layout.columns
    ]


def _blocks(path: Path, layout: Layout, column: Column) -> Iterator[np.ndarray]:
    return (chunk[0] for chunk in _chunks(path, layout, [column]))


def _chunks(
    path: Path, layout: Layout, columns: list[Column], progress: OnProgress = silent
) -> Iterator[list[np.ndarray]]:
    size, done, line = path.stat().st_size, 0, len(layout.preamble) + 1
    with open_text(path) as file:
        for _ in layout.preamble:
            file.readline()
        while text := file.read(_CHUNK) + file.readline(_CHUNK):
            try:
                yield _parse_clean(text, layout, columns)
            except pa.ArrowInvalid:
                yield _parse_by_line(text, line, layout, columns)
            raw = np.frombuffer(text.encode(), np.uint8)  # str.count would cost a sixth of the whole
            line, done = line + int(np.count_nonzero(raw == ord("\n"))), done + len(raw)
            progress(f"Checking {path.name}", done / size)


def _parse_clean(text: str, layout: Layout, columns: list[Column]) -> list[np.ndarray]:
    """The fast way. Raises ArrowInvalid at anything unusual."""
    last_cell = split(text[-1000:].strip().rpartition("\n")[2] or "-", layout.delimiter)[0]
    if SUMMARY.fullmatch(last_cell) or (layout.decimal is None and layout.delimiter == ";" and "." in text):
        raise pa.ArrowInvalid("totals, or a point that may separate thousands")
    if layout.delimiter == " ":
        text = "\n".join(" ".join(line.split()) for line in text.split("\n"))
    zoned = re.match(r".*:\d\d(\.\d+)?(Z|[-+]\d\d)", text)
    time = pa.timestamp("ns", "UTC" if zoned else None)
    types = {str(column.position): time if column.dated else pa.float64() for column in columns}
    table = csv.read_csv(
        pa.py_buffer(text.encode()),
        csv.ReadOptions(column_names=list(map(str, range(layout.width))), use_threads=False),
        csv.ParseOptions(delimiter=layout.delimiter),
        csv.ConvertOptions(
            column_types=types,
            include_columns=list(types),
            null_values=[""],
            decimal_point=layout.decimal or ".",
        ),
    )
    if all(column.null_count for column in table.columns) and _BARE_DELIMITERS.search(text):
        raise pa.ArrowInvalid("a row with no values")
    values = [column.to_numpy() for column in table.columns]
    return [
        (array - np.datetime64(0, "s")) / np.timedelta64(1, "s") if array.dtype.kind == "M" else array
        for array in values
    ]


def _parse_by_line(text: str, first_line: int, layout: Layout, columns: list[Column]) -> list[np.ndarray]:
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
                    f"{len(cells)} cells, where other rows have {layout.width}: mend or delete it"
                )
            rows.append([_value(cells[column.position], column, layout.decimal) for column in columns])
    return list(np.array(rows, np.float64).reshape(-1, len(columns)).T)


def _value(cell: str, column: Column, decimal: str | None) -> float:
    if cell.lower() in MISSING:
        return np.nan
    if not column.dated:
        return parse_number(cell, decimal)
    try:
        return microseconds(datetime.fromisoformat(cell)) / SECOND
    except ValueError:
        raise InputError(f"{cell!r} is not a time like 2026-03-01T08:00:00Z") from None


def _stated_rate(layout: Layout) -> float | None:
    """From a line above the table such as `# data_rate = 2000.0 Hz`, if there is just one way to read it."""
    rates = set()
    for match in filter(None, map(_RATE.search, layout.preamble)):
        kilo = (match["after"] or match["before"] or "").lower().startswith("k")
        rates |= {rate * (1000 if kilo else 1) for rate in readings(match["value"]).values()}
    return rates.pop() if len(rates) == 1 else None


def _stated_start(layout: Layout) -> int | None:
    for match in filter(None, map(_START.match, layout.preamble)):
        with suppress(ValueError):
            return microseconds(datetime.fromisoformat(match[1]))
    return None


def _labview(layout: Layout) -> tuple[dict[int, str], float | None, int | None] | None:
    """Units by position, rate and start from the header of an LVM file."""
    rows = {row[0]: row for line in layout.preamble if (row := split(line, layout.delimiter))}
    if "LabVIEW Measurement" not in rows or "Delta_X" not in rows:
        return None
    steps = {cell for cell in rows["Delta_X"][1:] if cell}
    if len(steps) != 1:
        raise InputError("its channels differ in Delta_X: save each rate in a file of its own")
    start_us = None
    with suppress(ValueError, LookupError):
        start = f"{rows['Date'][1].replace('/', '-')}T{rows['Time'][1]}"
        start_us = microseconds(datetime.fromisoformat(start))
    step_s = parse_number(steps.pop().replace(",", "."), ".")
    units = dict(enumerate(rows.get("Y_Unit_Label", [])[1:], 1))
    return units, rate_from(step_s), start_us
