"""A shard's state, and the checksummed files that state is kept in."""

import os
import struct
import zlib
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import TypeVar

import msgspec

from ..schemas.errors import InputError
from ..schemas.state import pack, unpack
from .notify import Outbox
from .parquet import PRIVATE

T = TypeVar("T")

FORMAT_VERSION = 1
STATE = f"{PRIVATE}/state"  # within the results folder
_HEADER = struct.Struct("<8sII")  # magic, format version, CRC-32 of the rest
_MAP32 = struct.Struct(">BI")  # the head of a MessagePack map
_MAGIC = b"CWSTATE\0"


class Checkpoint(msgspec.Struct):
    generation: int = 0
    staged: list[str] = []  # the files of its commit
    outbox: Outbox = msgspec.field(default_factory=Outbox)
    models: set[str] = set()  # described in the results
    actions: set[str] = set()  # applied
    topics: list[str] = []  # that its session subscribes to
    siblings: dict[str, bytes] = {}  # the last payload of each topic that a mapping refers to
    deliveries: bytes = b""  # see Redeliveries
    engines: Mapping[str, bytes] = {}  # each one's packed EngineState. It stands last, for `_pieces`.


def _pieces(state: object) -> Iterator[bytes]:
    """`pack(state)`, an engine at a time: a second copy of them all would set the worker's peak memory."""
    if not isinstance(state, Checkpoint):
        yield pack(state)
        return
    yield pack(msgspec.structs.replace(state, engines={})).removesuffix(pack({}))
    yield _MAP32.pack(0xDF, len(state.engines))
    for name, engine in state.engines.items():
        yield pack(name) + pack(engine)


def save(state: object, path: Path, temporary: Path | None = None) -> None:
    """Replace `path` whole, or not at all."""
    checksum, temporary = 0, temporary or path.with_suffix(".new")
    with temporary.open("wb", buffering=2**20) as file:
        file.seek(_HEADER.size)
        for piece in _pieces(state):
            checksum = zlib.crc32(piece, checksum)
            file.write(piece)
        file.seek(0)
        file.write(_HEADER.pack(_MAGIC, FORMAT_VERSION, checksum))
        file.flush()
        os.fsync(file.fileno())
    temporary.replace(path)


def load(path: Path, kind: type[T]) -> T:
    try:
        data = path.read_bytes()
        magic, version, checksum = _HEADER.unpack_from(data)
        if magic == _MAGIC and version > FORMAT_VERSION:
            raise InputError(f"{path} has format {version}, from a newer Crankwatch: upgrade this one")
        if magic != _MAGIC or checksum != zlib.crc32(body := memoryview(data)[_HEADER.size :]):
            raise damaged(path, "its checksum is wrong")
        return unpack(body, kind)
    except FileNotFoundError:
        raise damaged(path, "it is missing") from None
    except (struct.error, msgspec.DecodeError) as error:
        raise damaged(path, error) from None


def damaged(path: Path, why: object) -> InputError:
    return InputError(
        f"the checkpoint {path} is damaged ({why}): restore the folder {STATE} from a backup, "
        "or delete it to start with no baselines and no open alerts. The results are not affected"
    )
