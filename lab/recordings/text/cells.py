"""Numbers and times as people and spreadsheets write them. One that reads in two ways is refused."""

import re

import numpy as np
import polars as pl

from ....common.errors import InputError

MISSING = ("", "na", "n/a", "#n/a", "null", "none")

_GROUPED = r"^[-+]?[1-9]\d{0,2}([, '’]\d{3})+(\.\d*)?$"
# In 01/03/2026, day and month could be either, so that spelling is not among these.
_DATED = r"^(\d{4}[-/.]?\d\d|\d\d?\.\d\d?\.\d{4})"
_TO_ISO = [  # each is applied to a column whose first cells need it
    (r"(:\d\d),(\d)", "${1}.${2}"),
    (r"^(\d\d?:\d\d:\d\d)", "1970-01-01 ${1}"),
    (r"^(\d\d?:\d\d[.,]\d+)$", "1970-01-01 00:${1}"),  # Excel shows a precise time as 15:00.0
    (r"^(\d\d)\.(\d\d)\.(\d{4})", "${3}-${2}-${1}"),
    (r"^(\d{4})(\d\d)(\d\d)T(\d\d)(\d\d)(\d\d)", "${1}-${2}-${3}T${4}:${5}:${6}"),
    (r"(\d)t(\d)", "${1}T${2}"),
    (r"(z| UTC)$", "Z"),
    (r" ([-+]\d\d)", "${1}"),
]


class CellError(InputError):
    def __init__(self, cells: pl.Series, wrong: pl.Series, problem: str) -> None:
        self.row = wrong.arg_true()[0]
        super().__init__(f"{cells[self.row]!r} {problem}")


def as_numbers(cells: pl.Series, decimal_mark: str) -> pl.Series:
    """Null where a cell is not a number with that decimal mark."""
    if decimal_mark == ",":
        cells = cells.str.replace_many({",": ".", ".": ","})
    numbers = cells.cast(pl.Float64, strict=False)
    if not numbers.has_nulls():
        return numbers
    rows = numbers.is_null().arg_true()
    if (text := cells[rows]).str.contains(r"[^ -~]|^\(|-$").any():
        text = text.str.normalize("NFKC").str.replace_many({"−": "-", "∞": "inf"})
        text = text.str.replace(r"^\((.+)\)$|^(.+)-$", "-${1}${2}")
    text = text.str.replace_all("[, '’]", "").zip_with(text.str.contains(_GROUPED), text)
    return numbers.scatter(rows, text.cast(pl.Float64, strict=False))


def as_seconds(cells: pl.Series) -> pl.Series:
    """Since 1970 or, for a time of day, since midnight. Null where a cell is not such a time."""
    text, top = cells, "\n".join(cells[:100])
    for pattern, replacement in _TO_ISO:
        if re.search(pattern, top, re.MULTILINE):
            text = text.str.replace(pattern, replacement)
    text = text.set(~text.str.contains(_DATED), None)
    try:
        times = text.str.to_datetime(time_unit="ns", time_zone="UTC", strict=False)
    except pl.exceptions.ComputeError:  # polars knows no format for the first cell
        return pl.Series([None] * len(cells), dtype=pl.Float64)
    return times.dt.epoch("ns") / 1e9


def find_decimal_mark(cells: list[str], delimiter: str) -> str | None:
    """The decimal mark that a table's cells prove, or None while a comma or point could be either."""
    point, comma = (as_numbers(pl.Series(cells, dtype=pl.String), mark).is_not_null() for mark in ".,")
    if (point != comma).any():
        return "." if point.sum() >= comma.sum() else ","
    # Those who separate fields with semicolons are those who write 1.500 for fifteen hundred.
    text = "".join(cells)
    return "." if "," not in text and (delimiter == "," or (delimiter != ";" and "." in text)) else None


def read_numbers(cells: pl.Series, decimal_mark: str | None) -> np.ndarray:
    """A missing value becomes NaN. Any other cell that is not a number raises CellError."""
    numbers = as_numbers(cells, decimal_mark or ".")
    if decimal_mark is None:
        other = as_numbers(cells, ",")
        if (unclear := numbers != other).any():
            low, high = sorted(reading.filter(unclear)[0] for reading in (numbers, other))
            advice = "write it without a thousands separator, or with another number of decimals"
            raise CellError(cells, unclear, f"could mean {low:g} or {high:g}: {advice}")
        numbers = numbers.fill_null(other)
    return _complete(cells, numbers, f"is not a number with the file's decimal mark, {decimal_mark or '.'!r}")


def read_seconds(cells: pl.Series) -> np.ndarray:
    seconds = _by_minute(cells)
    if seconds is None or seconds.has_nulls():
        seconds = as_seconds(cells)
    return _complete(cells, seconds, "is not a time like 2026-03-01T08:00:00Z")


def _by_minute(cells: pl.Series) -> pl.Series | None:
    """As `as_seconds`, but each minute is parsed once. Null where a cell is not laid out like the first."""
    if not (first := re.fullmatch(r"([^:]*:\d\d:)[\d.,]+(.*)", "".join(cells[:1]))):
        return None
    cut, zone = first.end(1), first[2]
    seconds = as_numbers(cells.str.slice(cut).str.strip_suffix(zone), "," if "," in first[0] else ".")
    minutes, counts = cells.str.head(cut).rle().struct.unnest().select("value", "len")
    starts = np.repeat(as_seconds(minutes + f"00{zone}").to_numpy(), counts)
    return (seconds + pl.Series(starts, nan_to_null=True)).set(~seconds.is_between(0, 60, "left"), None)


def _complete(cells: pl.Series, values: pl.Series, problem: str) -> np.ndarray:
    if values.has_nulls() and (wrong := values.is_null() & ~cells.str.to_lowercase().is_in(MISSING)).any():
        raise CellError(cells, wrong, problem)
    return values.to_numpy()
