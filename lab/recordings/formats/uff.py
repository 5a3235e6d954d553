"""Time records in the Universal File Format (data set 58)."""

import re
from collections.abc import Iterator
from contextlib import suppress
from datetime import datetime
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from ....schemas.times import to_microseconds
from ....schemas.units import SECONDS, is_acceleration, spelling
from ..file_cache import cached
from ..series import BLOCK, NoVibrationError, Series, rate_from, regroup

_RECORD, _UNIT_SYSTEM = 58, 164  # data sets
_TIME_RESPONSE = 1  # a function type
# Codes for the quantity on an axis
_TIME, _ACCELERATION = 17, 12
_MOTION = {8: "m", 11: "m/s"}
_OTHER = {2: "stress", 3: "strain", 5: "temperature", 9: "force", 13: "force", 15: "pressure", 21: "pressure"}
_RPM = 19


def read_uff(path: Path) -> list[Series]:
    found, per_metre = [], None
    for place, record in cached(path, _load).items():
        if record["type"] == _UNIT_SYSTEM:
            per_metre = record["length"]
        elif record["func_type"] == _TIME_RESPONSE or record["abscissa_spec_data_type"] == _TIME:
            found += [] if np.iscomplexobj(record["data"]) else [_series(path, place, record, per_metre)]
    if not found:
        raise NoVibrationError(
            "it holds no time record (data set 58). Spectra can't be analysed: export the waveform"
        )
    return found


def _load(path: Path) -> dict[int, dict[str, Any]]:
    """The data sets that we read, by their place in the file."""
    from pyuff import UFF

    file: Any = UFF(str(path))
    kinds = enumerate(file.get_set_types())
    return {place: file.read_sets(place) for place, kind in kinds if kind in (_RECORD, _UNIT_SYSTEM)}


def _blocks(path: Path, place: int, key: str, factor: float) -> Iterator[np.ndarray]:
    return (block * factor for block in regroup(iter([cached(path, _load)[place][key]]), BLOCK))


def _series(path: Path, place: int, record: dict[str, Any], per_metre: float | None) -> Series:
    unit, factor = _unit(record, per_metre)
    unit_s, even = SECONDS.get(spelling(record["abscissa_axis_units_lab"]), 1), record["abscissa_spacing"]
    start_us = None
    with suppress(ValueError):
        start_us = to_microseconds(datetime.strptime(record["id3"], "%d-%b-%y %H:%M:%S"))
    return Series(
        _label(record["id1"]) or str(place + 1),
        len(record["data"]),
        partial(_blocks, path, place, "data", factor),
        unit,
        rate_from(record["abscissa_inc"] * unit_s) if even else None,
        start_us,
        time=None
        if even
        else Series("time", len(record["x"]), partial(_blocks, path, place, "x", unit_s), "s"),
    )


def _label(text: str) -> str | None:
    return None if text.upper() in ("", "NONE") else text


def _unit(record: dict[str, Any], per_metre: float | None) -> tuple[str | None, float]:
    """The unit, and the factor from the numbers to it. Without a label, the quantity's code decides."""
    # pyuff reads the Latin-1 characters ² and µ as U+FFFD.
    label = _label(re.sub("\ufffd$", "²", record["ordinate_axis_units_lab"]).replace("\ufffd", "µ"))
    quantity = record["ordinate_spec_data_type"]
    if quantity in _MOTION and not is_acceleration(label):
        return _MOTION[quantity], 1 / (per_metre or 1)
    if label:
        return label, 1
    if quantity == _ACCELERATION and per_metre:
        return "m/s2", 1 / per_metre
    return f"a unit of {_OTHER[quantity]}" if quantity in _OTHER else "rpm" if quantity == _RPM else None, 1
