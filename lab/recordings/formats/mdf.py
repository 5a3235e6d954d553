"""ASAM's MDF files."""

import gc
import sys
from collections import Counter
from collections.abc import Iterator
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, BinaryIO

import numpy as np

from ....common.errors import InputError
from ....schemas.times import to_microseconds
from ..series import BLOCK, Series

if TYPE_CHECKING:
    from asammdf import MDF


def _open(raw: BinaryIO) -> "MDF":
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
    with path.open("rb") as raw, _open(raw) as file:
        start_us = to_microseconds(file.header.start_time)
        uses = Counter(channel.name for group in file.groups for channel in group.channels)
        for place, group in enumerate(file.groups):
            master, length = file.masters_db.get(place), group.channel_group.cycles_nr
            if master is None or length < 2 or getattr(group.channels[master], "sync_type", 1) != 1:
                continue  # sampled by angle or distance, or not at all
            time = Series("time", length, partial(_blocks, path, place, master, length), "s")
            firsts = file.select([(None, place, at) for at in range(len(group.channels))], record_count=1)
            for index, (channel, first) in enumerate(zip(group.channels, firsts, strict=True)):
                if index != master and first.samples.dtype.kind in "biuf" and first.samples.ndim == 1:
                    prefix = f"{place + 1}/" if uses[channel.name] > 1 else ""
                    blocks = partial(_blocks, path, place, index, length)
                    name, unit = prefix + channel.name, first.unit or None
                    found.append(
                        Series(name, length, blocks, unit, start_us=start_us, group=prefix, time=time)
                    )
    return found


def _blocks(path: Path, group: int, index: int, length: int) -> Iterator[np.ndarray]:
    with path.open("rb") as raw, _open(raw) as file:
        for start in range(0, length, 2 * BLOCK):
            samples, invalid = file.get(
                group=group,
                index=index,
                samples_only=True,
                ignore_invalidation_bits=True,
                record_offset=start,
                record_count=2 * BLOCK,
            )
            yield samples if invalid is None else np.where(invalid, np.nan, samples)
