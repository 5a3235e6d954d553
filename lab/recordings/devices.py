"""Splits a table in which the rows of several sensors take turns, with a column that tells them apart."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import partial
from itertools import pairwise

import numpy as np

from ...common.errors import InputError
from ...schemas.limits import MAX_CHANNELS
from .series import BLOCK, Series, regroup

_DEVICE = re.compile(
    r"(dev(ice)?|sensor|node|channel|axis|imu|mac|serial)[ _]?(name|id|no\.?|number|address)?|id|address|tag",
    re.I,
)
_MOST_NUMBERED = 8  # with more values, a column named "sensor" or "id" is a signal or a counter
_FEWEST_ROWS = 4  # with fewer, a name is a typing mistake


def holds_device_names(column: str, cells: Sequence[str]) -> bool:
    """Judged by the name of a column of text, or by whether its first cells take turns among a few values."""
    changes = sum(cell != before for before, cell in pairwise(cells))
    takes_turns = changes > len(cells) / 2 and not any(re.match(r"-?\d+[.,]", cell) for cell in cells)
    return len(set(cells)) <= min(MAX_CHANNELS, len(cells) / _FEWEST_ROWS) and (
        bool(_DEVICE.fullmatch(column)) or takes_turns
    )


def split_by_device(found: list[Series]) -> list[Series]:
    """Each device's series get its name in front, as in `left/acc`."""
    for column in found:
        others = [series for series in found if series is not column]
        if not all(
            series.unusable or (series.length == column.length and not series.time) for series in others
        ):
            continue
        if len(devices := _devices(column)) > 1:
            return [part for code in devices for part in split_by_device(_of_device(others, column, code))]
    return [series for series in found if not series.device_names]


def _devices(column: Series) -> list[float]:
    if column.device_names:
        return list(range(len(column.device_names))) if len(column.device_names) <= MAX_CHANNELS else []
    codes: set[float] = set()
    for block in column.blocks() if _DEVICE.fullmatch(column.name) else ():
        codes.update(np.unique(block).tolist())
        if len(codes) > min(_MOST_NUMBERED, column.length / _FEWEST_ROWS) or np.any(block % 1):
            return []
    return sorted(codes)


def _of_device(found: list[Series], column: Series, code: float) -> list[Series]:
    name = column.device_names[int(code)] if column.device_names else f"{column.name} {code:.0f}"
    length = sum(int(np.count_nonzero(block == code)) for block in column.blocks())
    if 0 < length < _FEWEST_ROWS:
        raise InputError(f"column {column.name!r} has {name!r} in too few rows ({length}): correct it")
    return [
        replace(
            series,
            name=f"{name}/{series.name}",
            group=f"{name}/{series.group}",
            length=min(length, series.length),
            blocks=partial(_blocks, series, column, code),
        )
        for series in found
        if length
    ]


def _blocks(series: Series, column: Series, code: float) -> Iterator[np.ndarray]:
    for block, codes in zip(regroup(series.blocks(), BLOCK), regroup(column.blocks(), BLOCK), strict=False):
        yield block[codes == code]
