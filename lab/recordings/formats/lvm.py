"""LabVIEW's measurement files in text."""

import re
from collections import defaultdict
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass
from datetime import datetime
from functools import partial
from itertools import accumulate, groupby, islice
from pathlib import Path
from typing import Any

import numpy as np

from ....common.errors import InputError
from ....schemas.signals import SECOND
from ....schemas.times import to_microseconds
from ..series import Series, rate_from

_IS_DATA = re.compile(r"[\t,]*[-+]?(\d|NaN\b|Inf\b)")
_BATCH_ROWS = 20_000  # lvm_read holds each number as a Python object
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
    for header, rows in _segments(path):
        names, times = header["Channel names"], np.empty(0)
        skipped = names[0] != "X_Value"  # lvm_read leaves out an empty first column
        for place, (name, column) in enumerate(zip(names, rows.T, strict=False)):
            length = len(np.trim_zeros(~np.isnan(column), "b"))  # shorter channels end in empty cells
            if name == "X_Value":
                times = column
            elif name != "Comment" and length:
                channels[place, name].append(
                    _segment(header, place + skipped - 1, column[:length], times[:length])
                )
    if not channels:
        raise InputError("it holds no samples")
    return [_series(name, segments) for (_, name), segments in channels.items()]


def _segments(path: Path) -> Iterator[tuple[dict[str, Any], np.ndarray]]:
    """Each header, with the rows below it."""
    from charset_normalizer import from_bytes
    from lvm_read import read_lines

    with path.open("rb") as file:  # LabVIEW writes the code page of the computer that it runs on
        top = from_bytes(b"".join(islice(file, 50)), cp_isolation=["utf_8", "cp1252"]).best()
    with path.open(encoding=top and top.encoding, errors="replace") as file:
        separator = "," if "," in file.readline() else "\t"
        lines = (_tidy(line, separator) for line in file if line.strip("\t, \n"))
        file_header, header = [], []
        for is_data, group in groupby(lines, lambda line: bool(_IS_DATA.match(line))):
            if not is_data:
                header = list(group)
                file_header = file_header or header
                continue
            batches, segment = [], {}
            while batch := list(islice(group, _BATCH_ROWS)):
                text = "".join(file_header + header + batch).splitlines(keepends=True)
                parsed = read_lines(text, separator)
                segment = parsed[parsed["Segments"] - 1]
                missing = len(segment["Channel names"]) - segment["data"].shape[1]
                batches.append(
                    np.pad(segment["data"], [(0, 0), (0, max(missing, 0))], constant_values=np.nan)
                )
            yield segment, np.concatenate(batches)


def _tidy(line: str, separator: str) -> str:
    """lvm_read needs a blank line before `Channels`, and reads only as many columns as that line has."""
    if line.startswith("Channels" + separator):
        return f"\n{line.rstrip()}{separator * 1000}\n"
    return line if separator == "," or line.startswith("X_Value") else line.replace(",", ".")


def _segment(header: dict[str, Any], place: int, samples: np.ndarray, times: np.ndarray) -> _Segment:
    stated = {key: row[place] for key, row in header.items() if isinstance(row, list) and place < len(row)}
    start_us = None
    with suppress(KeyError, ValueError):
        start_us = to_microseconds(
            datetime.fromisoformat(f"{stated['Date'].replace('/', '-')}T{stated['Time']}")
        )
    step_s = stated.get("Delta_X", 0)
    known = 0 < step_s != 1  # LabVIEW writes 1 if it knows none
    times = times.copy() if step_s != 1 or np.any(times % 1) else np.empty(0)
    return _Segment(
        samples.copy(), times, stated.get("Y_Unit_Label") or None, step_s if known else None, start_us
    )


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
