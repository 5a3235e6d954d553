"""Messages made durable between commits, for brokers that send few before they want acknowledgements."""

import os
import struct
import zlib
from collections.abc import Sequence
from pathlib import Path

import msgspec

from ...common.files import sync_folder
from ..mqtt.delivery import Delivery

_HEADER = struct.Struct("<II")  # length and CRC-32 of one batch


class Journal:
    """Each checkpoint generation has its own file, which the next commit makes needless."""

    def __init__(self, folder: Path) -> None:
        self._folder = folder
        self.is_in_use = False

    def append(self, generation: int, deliveries: Sequence[Delivery]) -> None:
        body, self.is_in_use = msgspec.msgpack.encode(deliveries), True
        with self._path(generation).open("ab") as file:
            is_new = file.tell() == 0
            file.write(_HEADER.pack(len(body), zlib.crc32(body)))
            file.write(body)
            file.flush()
            os.fsync(file.fileno())
        if is_new:
            sync_folder(self._folder)

    def read(self, generation: int) -> list[Delivery]:
        """A torn batch at the end was never acknowledged, so the broker will send it again."""
        path, deliveries, at = self._path(generation), [], 0
        data = path.read_bytes() if path.exists() else b""
        while at + _HEADER.size <= len(data):
            length, checksum = _HEADER.unpack_from(data, at)
            body = data[at + _HEADER.size : (at := at + _HEADER.size + length)]
            if not body or zlib.crc32(body) != checksum:
                break
            deliveries += msgspec.msgpack.decode(body, type=list[Delivery])
        return deliveries

    def clear(self) -> None:
        for path in self._folder.glob("journal-*"):
            path.unlink()
        self.is_in_use = False

    def _path(self, generation: int) -> Path:
        return self._folder / f"journal-{generation}"
