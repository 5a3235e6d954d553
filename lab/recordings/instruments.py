"""Files of measurement systems: NI's TDMS, ASAM's MDF and UFF data set 58."""

import gc
import sys
from collections import Counter
from collections.abc import Iterator
from contextlib import suppress
from datetime import datetime
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, BinaryIO

import numpy as np

from ...common.errors import InputError
from ...schemas.signals import SECOND
from .source import BLOCK, Series, microseconds, rate_from, split_unit

if TYPE_CHECKING:
    from asammdf import MDF

_UFF_TIME_RESPONSE = 1
_UFF_TIME = 17


def read_tdms(path: Path) -> list[Series]:
    from nptdms import TdmsFile

    found = []
    groups = TdmsFile.read_metadata(path).groups()
    for group in groups:
        prefix = f"{group.name}/" if len(groups) > 1 else ""
        for channel in group.channels():
            if channel.dtype.kind not in "biuf" or not len(channel):
                continue
            stated = channel.properties
            step_s = stated.get("wf_increment") if stated.get("wf_xunit_string", "s") == "s" else None
            start_us = int(np.datetime64(stated.get("wf_start_time", "1904"), "us").astype(np.int64))
            series = Series(
                prefix + channel.name,
                len(channel),
                partial(_tdms_blocks, path, group.name, channel.name),
                stated.get("unit_string") or split_unit(channel.name)[1],
                rate_from(step_s),
                # LabVIEW writes its epoch, 1904, where time is relative.
                start_us + round(stated.get("wf_start_offset", 0) * SECOND) if start_us > 0 else None,
                group=prefix,
            )
            found.append(series)
    return found


def _tdms_blocks(path: Path, group: str, channel: str) -> Iterator[np.ndarray]:
    from nptdms import TdmsFile

    with TdmsFile.open(path) as file:
        for chunk in file[group][channel].data_chunks():
            yield np.asarray(chunk[:])


def _open_mdf(raw: BinaryIO) -> "MDF":
    """From an open file: given a path, asammdf maps all of it into memory."""
    from asammdf import MDF

    # The reader that fails on a damaged file fails again when collected, and that would print a traceback.
    hook, sys.unraisablehook = sys.unraisablehook, lambda _: None
    try:
        try:
            return MDF(raw)  # pyright: ignore[reportArgumentType]
        except Exception as error:
            cause = str(error)
        gc.collect()
    finally:
        sys.unraisablehook = hook
    raise InputError(f"can't be read as MDF: {' '.join(cause.split())}")


def read_mdf(path: Path) -> list[Series]:
    found = []
    with path.open("rb") as raw, _open_mdf(raw) as file:
        start_us = microseconds(file.header.start_time)
        uses = Counter(channel.name for group in file.groups for channel in group.channels)
        for place, group in enumerate(file.groups):
            master, length = file.masters_db.get(place), group.channel_group.cycles_nr
            if master is None or length < 2 or getattr(group.channels[master], "sync_type", 1) != 1:
                continue  # sampled by angle or distance, or not at all
            time = Series("time", length, partial(_mdf_blocks, path, place, master, length), "s")
            for index, channel in enumerate(group.channels):
                first = file.get(group=place, index=index, record_count=1)
                if index != master and first.samples.dtype.kind in "biuf" and first.samples.ndim == 1:
                    prefix = f"{place + 1}/" if uses[channel.name] > 1 else ""
                    blocks = partial(_mdf_blocks, path, place, index, length)
                    name, unit = prefix + channel.name, first.unit or None
                    found.append(
                        Series(name, length, blocks, unit, start_us=start_us, group=prefix, time=time)
                    )
    return found


def _mdf_blocks(path: Path, group: int, index: int, length: int) -> Iterator[np.ndarray]:
    with path.open("rb") as raw, _open_mdf(raw) as file:
        for start in range(0, length, 8 * BLOCK):
            signal = file.get(
                group=group,
                index=index,
                ignore_invalidation_bits=True,
                record_offset=start,
                record_count=8 * BLOCK,
            )
            invalid = signal.invalidation_bits
            yield signal.samples if invalid is None else np.where(invalid, np.nan, signal.samples)


def read_uff(path: Path) -> list[Series]:
    from pyuff import UFF

    file, found = UFF(str(path)), []
    for place in np.flatnonzero(file.get_set_types() == 58):
        record: dict = file.read_sets(int(place))  # pyright: ignore[reportAssignmentType]
        timed = record["func_type"] == _UFF_TIME_RESPONSE or record["abscissa_spec_data_type"] == _UFF_TIME
        if not timed or np.iscomplexobj(record["data"]):
            continue
        start_us, even, unit = None, record["abscissa_spacing"], record["ordinate_axis_units_lab"]
        with suppress(ValueError):
            start_us = microseconds(datetime.strptime(record["id3"], "%d-%b-%y %H:%M:%S"))
        series = Series(
            record["id1"] if record["id1"] not in ("", "NONE") else str(place + 1),
            len(record["data"]),
            partial(iter, [record["data"]]),
            unit if unit not in ("", "NONE") else None,
            rate_from(record["abscissa_inc"]) if even else None,
            start_us,
            time=None if even else Series("time", len(record["x"]), partial(iter, [record["x"]]), "s"),
        )
        found.append(series)
    if not found:
        raise InputError(
            "it holds no time record (data set 58). Spectra can't be analysed: export the waveform"
        )
    return found
