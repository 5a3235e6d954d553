"""WAV, FLAC and the other formats of libsndfile. Integer samples count as fractions of full scale."""

import logging
import re
import struct
from collections.abc import Iterator
from contextlib import suppress
from datetime import datetime
from functools import lru_cache, partial
from pathlib import Path

import numpy as np
import soundfile

from ....schemas.signals import SIMULATOR
from ....schemas.times import to_microseconds
from ..file_cache import FileVersion, file_version
from ..series import BLOCK, Series

log = logging.getLogger(__name__)

_UNKNOWN_SIZE = 0x7FFF_0000  # and above: what recorders write that can't go back to the header
_ORIGINATION = slice(320, 338)  # date and time in a `bext` chunk (EBU Tech 3285)


def read_audio(path: Path) -> list[Series]:
    info, start_us = soundfile.info(path), _origination(path)
    with soundfile.SoundFile(path) as file:
        simulated = file.software.startswith(SIMULATOR)
    sizes = re.search(r"^data : (\d+) \(should be (\d+)\)", info.extra_info, re.MULTILINE)
    if sizes and (held := int(sizes[2])) < (promised := int(sizes[1])) < _UNKNOWN_SIZE:
        log.warning(f"{path} is cut short, and holds {held:,} of its {promised:,} bytes of samples")
    return [
        Series(
            str(channel + 1),
            info.frames,
            partial(_blocks, path, info.frames, channel),
            rate_hz=float(info.samplerate),
            start_us=start_us,
            numbered=True,
            signal=True,
            simulated=simulated,
        )
        for channel in range(info.channels)
    ]


def _blocks(path: Path, frames: int, channel: int) -> Iterator[np.ndarray]:
    version = file_version(path)
    return (_decoded(version, start)[:, channel].copy() for start in range(0, frames, BLOCK))


@lru_cache(2)
def _decoded(version: FileVersion, start: int) -> np.ndarray:
    """A file's channels are read side by side, so each block is decoded once for all of them."""
    return soundfile.read(version.path, BLOCK, start, dtype="float32", always_2d=True)[0]


def _origination(path: Path) -> int | None:
    """When a Broadcast WAV file was recorded, which soundfile doesn't tell."""
    with path.open("rb") as file, suppress(struct.error, ValueError):
        if file.read(12)[8:] == b"WAVE":
            large = 0  # the size of the data in an RF64 file, which its own chunk has no room for
            while (chunk := struct.unpack("<4sI", file.read(8)))[0] != b"bext":
                size, start = large if chunk[1] == 0xFFFF_FFFF else chunk[1], file.tell()
                if chunk[0] == b"ds64":
                    large = struct.unpack("<8xQ", file.read(16))[0]
                if chunk[0] == b"data" and not size:  # its length was never filled in
                    return None
                file.seek(start + size + size % 2)
            text = file.read(_ORIGINATION.stop)[_ORIGINATION]
            fields = [int(text[at : at + 2]) for at in (5, 8, 10, 13, 16)]
            return to_microseconds(datetime(int(text[:4]), *fields, tzinfo=None))
    return None
