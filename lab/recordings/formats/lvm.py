"""LabVIEW's measurement files in text."""

import re
from collections import defaultdict
from collections.abc import Iterable, Iterator
from contextlib import suppress
from dataclasses import dataclass
from datetime import datetime
from functools import partial
from itertools import accumulate, groupby
from operator import itemgetter
from pathlib import Path
from typing import Any, TextIO

import numpy as np

from ....common.delimited import encoding_of
from ....common.errors import InputError
from ....schemas.signals import SECOND
from ....schemas.times import to_microseconds
from ..series import Series, rate_from

# A row of samples starts with a number or an empty cell.
_HEADER_LINES = re.compile(r"(\n[*A-Za-z].*(?:\n[*A-Za-z].*)*)")
_NUMBER = re.compile(r"\d|NaN|Inf")
_CHUNK = 1 << 21  # characters parsed at a time
_ROUNDING_S = 5e-7  # Delta_X has six decimals


@dataclass(frozen=True)
class _Segment:
    """One channel's samples below one header."""

    samples: np.ndarray
    times: np.ndarray
    unit: str | None
    step_s: float | None
    start_us: int | None


def is_lvm(path: Path) -> bool:
    with path.open("rb") as file:
        return b"LabVIEW Measurement" in file.read(25)


def read_lvm(path: Path) -> list[Series]:
    channels: dict[tuple[int, str], list[_Segment]] = defaultdict(list)
    for header, columns in _segments(path):
        times = np.empty(0)
        for place, (name, column) in enumerate(zip(header["Channel names"], columns, strict=True)):
            length = len(np.trim_zeros(~np.isnan(column), "b"))  # shorter channels end in empty cells
            if name == "X_Value":
                times = column
            elif name != "Comment" and length:
                channels[place, name].append(_segment(header, place - 1, column[:length], times[:length]))
    if not channels:
        raise InputError("it holds no samples")
    return [_series(name, segments) for (_, name), segments in channels.items()]


def _segments(path: Path) -> Iterator[tuple[dict[str, Any], list[np.ndarray]]]:
    """Each header, with the columns below it."""
    with path.open(encoding=encoding_of(path), errors="replace") as file:
        separator, header = "," if "," in file.readline() else "\t", None
        for is_header, group in groupby(_parts(file), itemgetter(0)):
            texts = map(itemgetter(1), group)
            if is_header:
                header = _read_header("".join(texts), separator) or header
            elif header:
                yield header, _read_rows(texts, separator, header["Channel names"])


def _parts(file: TextIO) -> Iterator[tuple[bool, str]]:
    """Runs of whole lines, and whether each belongs to a header."""
    while chunk := file.read(_CHUNK) + file.readline():
        for place, text in enumerate(_HEADER_LINES.split("\n" + chunk)):
            if place % 2 or _NUMBER.search(text):
                yield bool(place % 2), text


def _read_header(text: str, separator: str) -> dict[str, Any] | None:
    """The last segment header in the text. There is none in a special block between rows."""
    from lvm_read import read_lines

    _, channels, segment = text.rpartition(f"\nChannels{separator}")
    settings, x_value, names = segment.partition("\nX_Value")
    if not (channels and x_value):
        return None
    settings, names = settings.partition("\n")[2], "X_Value" + names.partition("\n")[0]
    settings = settings.replace(",", ".") if separator == "\t" else settings
    # lvm_read needs a blank line before `Channels`, and reads only as many columns as that line states.
    lines = ["\n", f"Channels{separator}{names.count(separator)}", *filter(None, settings.split("\n")), names]
    return read_lines(lines, separator)[0]


def _read_rows(texts: Iterable[str], separator: str, names: list[str]) -> list[np.ndarray]:
    """polars reads the numbers, as lvm_read is far slower. A cell with no number becomes NaN."""
    import polars as pl

    chunks = [
        pl.read_csv(
            (text.replace(",", ".") if separator == "\t" else text).encode(),
            has_header=False,
            separator=separator,
            quote_char=None,
            schema={str(place): pl.Float64 for place in range(len(names))},
            ignore_errors=True,
            truncate_ragged_lines=True,
            missing_columns="insert",
            extra_columns="ignore",
        )
        for text in texts
    ]
    rows = pl.concat(chunks).filter(pl.any_horizontal(pl.all().is_not_null()))
    return [column.to_numpy() for column in rows]


def _segment(header: dict[str, Any], place: int, samples: np.ndarray, times: np.ndarray) -> _Segment:
    stated = {key: row[place] for key, row in header.items() if isinstance(row, list) and place < len(row)}
    start_us = None
    with suppress(KeyError, ValueError):
        start_us = to_microseconds(
            datetime.fromisoformat(f"{stated['Date'].replace('/', '-')}T{stated['Time']}")
        )
    step_s = stated.get("Delta_X", 0)
    known = 0 < step_s != 1  # LabVIEW writes 1 if it knows none
    times = times if step_s != 1 or np.any(times % 1) else np.empty(0)
    return _Segment(samples, times, stated.get("Y_Unit_Label") or None, step_s if known else None, start_us)


def _series(name: str, segments: list[_Segment]) -> Series:
    first = segments[0]
    samples, times = (np.concatenate([getattr(s, field) for s in segments]) for field in ("samples", "times"))
    series = partial(
        Series, name, len(samples), partial(iter, [samples]), first.unit, start_us=first.start_us
    )
    if len({(segment.step_s, segment.unit) for segment in segments}) > 1:
        return series(
            unusable=f"the segments of {name!r} differ in Delta_X or unit: save each kind in its own file"
        )
    if len(times) == len(samples) > 1 and (np.diff(times) >= 0).all():
        return series(time=Series("X_Value", len(times), partial(iter, [times - times[0]]), "s"))
    # Where X_Value is empty or starts again, only the headers' times can show the pauses.
    rows = accumulate((len(segment.samples) for segment in segments), initial=0)
    starts_s = (((segment.start_us or 0) - (first.start_us or 0)) / SECOND for segment in segments)
    return series(
        rate_hz=rate_from(first.step_s),
        rate_error=_ROUNDING_S / (first.step_s or 1),
        records=tuple(zip(rows, starts_s, strict=False)),
    )
