"""The spellings of a time that read in only one way. In `01/03/2026`, day and month could be either."""

import re
from datetime import datetime

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from ...common.errors import InputError
from ...schemas.signals import SECOND
from .source import microseconds

_TO_ISO = [
    (r"^(\d{4})/(\d\d)/", r"\1-\2-"),
    (r"^(\d\d)\.(\d\d)\.(\d{4})", r"\3-\2-\1"),
    (r"(^| )(\d):", r"\10\2:"),
    (r"(:\d\d),(\d)", r"\1.\2"),
]
_OF_DAY = (r"^(\d\d:\d\d:\d\d)", r"1970-01-01T\1")


def _rewritten(text: str, rule: tuple[str, str]) -> str:
    return re.sub(rule[0], rule[1].replace(r"\1", r"\g<1>"), text)  # Arrow's groups have one digit


def as_iso(text: str) -> str:
    text = text.upper()
    for rule in _TO_ISO:
        text = _rewritten(text, rule)
    return text


def seconds(cell: str) -> float:
    """Since 1970 or, for a time of day, since midnight."""
    try:
        return microseconds(datetime.fromisoformat(_rewritten(as_iso(cell), _OF_DAY))) / SECOND
    except ValueError:
        raise InputError(f"{cell!r} is not a time like 2026-03-01T08:00:00Z") from None


def all_seconds(cells: pa.ChunkedArray) -> np.ndarray:
    """`seconds` of cells that are all spelt as the first. Raises ArrowInvalid for any other."""
    first = cells[0].as_py() or "" if len(cells) else ""
    for rule in [*_TO_ISO, _OF_DAY]:
        if first != (first := _rewritten(first, rule)):
            cells = pc.replace_substring_regex(cells, *rule)  # pyright: ignore[reportAttributeAccessIssue]
    zoned = re.search(r":\d\d(\.\d+)?(Z|[-+]\d\d)", first)
    times = cells.cast(pa.timestamp("ns", "UTC" if zoned else None)).to_numpy()
    return (times - np.datetime64(0, "s")) / np.timedelta64(1, "s")
