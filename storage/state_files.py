"""The checksummed files that state is kept in."""

import struct
from collections.abc import Iterable
from pathlib import Path
from typing import TypeVar

import msgspec
from zlib_ng import zlib_ng

from ..common.errors import InputError
from ..common.files import atomic_write
from ..schemas.packing import pack, unpack
from .locks import PRIVATE

T = TypeVar("T")

FORMAT_VERSION = 2
STATE = f"{PRIVATE}/state"  # within the results folder
_HEADER = struct.Struct("<8sII")  # magic, format version, CRC-32 of the rest
_MAGIC = b"CWSTATE\0"


def save(state: object, path: Path, temporary: Path | None = None) -> None:
    """Replace `path` whole, or not at all."""
    save_pieces([pack(state)], path, temporary)


def save_pieces(pieces: Iterable[bytes], path: Path, temporary: Path | None = None) -> int:
    """As `save`, for state that is already packed. Gives the size of the file."""
    checksum = 0
    with atomic_write(path, temporary or path.with_suffix(".new")) as file:
        file.seek(_HEADER.size)
        for piece in pieces:
            checksum = zlib_ng.crc32(piece, checksum)
            file.write(piece)
        size = file.tell()
        file.seek(0)
        file.write(_HEADER.pack(_MAGIC, FORMAT_VERSION, checksum))
    return size


def load(path: Path, kind: type[T]) -> T:
    try:
        data = path.read_bytes()
        magic, version, checksum = _HEADER.unpack_from(data)
        if magic == _MAGIC and version > FORMAT_VERSION:
            raise InputError(f"{path} has format {version}, from a newer Crankwatch: upgrade this one")
        if magic != _MAGIC or checksum != zlib_ng.crc32(body := memoryview(data)[_HEADER.size :]):
            raise damaged(path, "its checksum is wrong")
        return unpack(body, kind)
    except FileNotFoundError:
        raise damaged(path, "it is missing") from None
    except (struct.error, msgspec.DecodeError) as error:
        raise damaged(path, error) from None


def damaged(path: Path, why: object) -> InputError:
    folder = next((folder for folder in path.parents if folder.parent.name == PRIVATE), path.parent)
    return InputError(
        f"the checkpoint {path} is damaged ({why}): restore the folder {folder} from a backup, "
        "or delete it to start with no baselines and no open alerts. The results are not affected"
    )
