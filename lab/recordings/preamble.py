"""What the lines above a table say of its rate, start and units."""

import re
from contextlib import suppress
from datetime import datetime

from ...common.delimited import split
from ...common.errors import InputError
from ...common.numerals import parse_number, readings
from .layout import Layout
from .source import RATE_NAME, microseconds, rate_from

_RATE = re.compile(
    rf"(?:^|[#,;:])[\s\"]*(?:{RATE_NAME})\s*(?:[(\[](?P<before>k?hz)[)\]])?[\s\"]*[=:,;\t][\s\",;]*"
    r"(?P<value>\d[\d.,]*(?:e[-+]?\d+)?)(?<![.,])\s*(?P<after>k?hz|k?s/s)?\s*(?:[,;\t\"]|$)",
    re.IGNORECASE,
)
_START = re.compile(r"^[#\s\"]*(?:start[ _]?time|start|time)[=:,;\s\"]+(\d{4}-\d\d-\d\d[T ][-+\d:.Z]+)", re.I)


def stated(layout: Layout) -> tuple[dict[int, str], float | None, int | None]:
    """Units by position, the rate and the start."""
    return _labview(layout) or ({}, _stated_rate(layout), _stated_start(layout))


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
