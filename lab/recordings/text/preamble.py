"""What the lines above a table say of its rate and start."""

import re
from collections.abc import Iterator
from itertools import pairwise

import polars as pl

from ....common.delimited import split
from ....schemas.times import from_unix
from ....schemas.units import SECONDS, spelling
from ..series import INTERVAL_NAME, RATE_NAME, rate_from
from .cells import as_numbers, as_seconds
from .table import Table

_UNIT = r"k?hz|k?sa?/s|[mµun]?s(?:ec)?"
_SETTING = re.compile(
    rf"(?:^|[#,;:])[\s\"]*(?:{RATE_NAME}|(?P<interval>{INTERVAL_NAME}))\s*(?:[(\[](?P<before>{_UNIT})[)\]])?"
    r"[\s\"]*[=:,;\t][\s\",;]*(?:ch\d:)?(?P<value>\d[\d.,]*(?:e[-+]?\d+)?)(?<![.,])"
    rf"\s*(?P<after>{_UNIT})?\s*(?:[,;\t\"]|$)",
    re.IGNORECASE,
)
_START = re.compile(r"^[#\s\"]*(?:start[ _]?time|start|time)[=:,;\s\"]+(\d{4}-\d\d-\d\d[T ][-+\d:.Z]+)", re.I)


def stated_rate(table: Table) -> float | None:
    """From a line such as `# data_rate = 2000.0 Hz` or `Sample Interval,4e-05`, if it is unambiguous."""
    rates = set()
    for match in filter(None, map(_SETTING.search, _settings(table))):
        unit = spelling(match["after"] or match["before"] or "")
        marks = table.decimal_mark if match["interval"] and table.decimal_mark else ".,"
        for value in filter(None, (as_numbers(pl.Series([match["value"]]), mark)[0] for mark in marks)):
            kilo = 1000 if unit.startswith("k") else 1
            rates.add(rate_from(value * SECONDS.get(unit, 1)) if match["interval"] else value * kilo)
    return rates.pop() if len(rates) == 1 else None


def _settings(table: Table) -> Iterator[str]:
    """Some oscilloscopes write a setting's value below its name."""
    yield from table.preamble
    for names, values in pairwise(split(line, table.delimiter) for line in table.preamble):
        yield from map("=".join, zip(names, values, strict=False))


def stated_start(table: Table) -> int | None:
    """From a line such as `Start time: ...`, or from a column of dates before a column of times of day."""
    starts = [match[1] for match in map(_START.match, table.preamble) if match]
    starts += [
        f"{date.first_cell} {time.first_cell}"
        for date, time in pairwise(table.columns)
        if (date.kind, time.kind) == ("unreadable", "time")
    ]
    for start in starts:
        if seconds := as_seconds(pl.Series([start]))[0]:
            return from_unix(seconds, "s")
    return None
