"""NI's TDMS files."""

from collections import defaultdict
from collections.abc import Iterator
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from ....schemas.times import from_unix
from ..series import Series, rate_from, split_unit, times_as_seconds


def read_tdms(path: Path) -> list[Series]:
    from nptdms import TdmsFile

    found, history = [], _property_history(path)
    groups = TdmsFile.read_metadata(path).groups()
    for group in groups:
        prefix = f"{group.name}/" if len(groups) > 1 else ""
        channels = [channel for channel in group.channels() if len(channel) and channel.dtype.kind in "biufM"]
        clocks = []
        for channel in sorted(channels, key=lambda channel: channel.dtype.kind != "M"):
            blocks = partial(_blocks, path, group.name, channel.name)
            unit = channel.properties.get("unit_string") or split_unit(channel.name)[1]
            series = Series(prefix + channel.name, len(channel), blocks, unit, group=prefix)
            if channel.dtype.kind == "M":
                # Timestamps in a group of their own serve the other groups.
                clocks.append(series := replace(series, unit="s", group=prefix if len(channels) > 1 else ""))
            else:
                series = _timed(series, history[channel.path], clocks)
            found.append(series)
    return found


def _timed(series: Series, history: dict[int, dict[str, Any]], clocks: list[Series]) -> Series:
    """Add the rate and the start of each record: from properties, or from a timestamp for each record."""
    timed = [stated for stated in history.values() if stated.get("wf_xunit_string", "s") == "s"]
    steps_s = {stated.get("wf_increment", 1) for stated in timed} - {1}  # LabVIEW writes 1 if it knows none
    if len(steps_s) > 1:
        problem = f"the records of {series.name!r} differ in rate: save each rate in a file of its own"
        return replace(series, unusable=problem)
    starts = {
        row: times_as_seconds(stated["wf_start_time"].as_datetime64()) + stated.get("wf_start_offset", 0)
        for row, stated in history.items()
        if "wf_start_time" in stated and row < series.length
    }
    for clock in clocks:
        if clock.length < series.length and series.length % clock.length == 0:
            rows = range(0, series.length, series.length // clock.length)
            starts = dict(zip(rows, np.concatenate(list(clock.blocks())).tolist(), strict=True))
    first_s = float(next(iter(starts.values()), 0))
    return replace(
        series,
        rate_hz=rate_from(next(iter(steps_s), None)),
        start_us=from_unix(first_s, "s") if first_s > 0 else None,  # relative time counts from 1904
        records=tuple((row, float(start_s - first_s)) for row, start_s in starts.items()),
    )


def _property_history(path: Path) -> dict[str, dict[int, dict[str, Any]]]:
    """Each channel's properties, by the row from which they hold. npTDMS itself keeps only the last."""
    from nptdms.reader import TdmsReader

    history: dict[str, dict[int, dict[str, Any]]] = defaultdict(dict)

    class Reader(TdmsReader):
        def _read_segment_metadata(self, *arguments: Any) -> Any:  # pyright: ignore[reportIncompatibleMethodOverride]
            segment, properties = super()._read_segment_metadata(*arguments)
            for name, changes in (properties or {}).items():
                so_far = self._get_or_create_object(name)
                history[name][so_far.num_values] = so_far.properties | dict(changes)
            return segment, properties

    reader = Reader(str(path))
    try:
        reader.read_metadata()
    finally:
        reader.close()
    return history


def _blocks(path: Path, group: str, channel: str) -> Iterator[np.ndarray]:
    from nptdms import TdmsFile

    with TdmsFile.open(path) as file:
        for chunk in file[group][channel].data_chunks():
            yield times_as_seconds(np.asarray(chunk[:]))
