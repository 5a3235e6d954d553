"""The messages between a site and head office: parcels of rows, and control messages that carry receipts."""

import math
import os
from collections.abc import Iterator, Sequence
from datetime import datetime
from functools import cache
from typing import Annotated, Any, Literal, Optional, TypeVar, get_type_hints

import msgspec
import zstandard

from ..common.batches import grouped
from ..common.errors import InputError
from .config.head_office import HEARTBEAT_S
from .limits import MAX_PAYLOAD_BYTES
from .packing import pack, unpack
from .receipts import Receipt, checksum
from .tables import TABLES, Row, to_arrow
from .tables.row import Time
from .times import to_microseconds

FORMAT_VERSION = 1
PARCEL_BYTES = 32_000  # an alert may wait behind one, which takes 4 s at 64 kbit/s
CONTROL = "control"  # the last level of a control message's topic. That of a parcel is its lane.
ROOT = "crankwatch-sites"
_MOST_ROWS = 20_000
_LEVEL = 15

Way = Literal["up", "down"]
# The receiver may have `old` rows already. The `latest` rows are only compared with its own.
Kind = Literal["new", "old", "latest"]
Digest = Annotated[str, msgspec.Meta(pattern=r"\A[0-9a-f]{32}\Z")]  # of a model's file
Offer = dict[str, Digest]  # a model for each engine type, and under "" for the others
_Size = Annotated[int, msgspec.Meta(ge=0, le=2**50)]
_Time = Annotated[int, msgspec.Meta(ge=to_microseconds(datetime.min), le=to_microseconds(datetime.max))]


class Piece(msgspec.Struct, array_like=True):
    """A part of a model's file. A site asks for one by sending it with no data."""

    model: Digest
    offset: _Size
    size: _Size = 0  # of the whole file
    data: bytes = b""


class Control(msgspec.Struct, array_like=True, omit_defaults=True):
    """A site sends heartbeats. Head office replies to each, and also after each commit."""

    origin: int  # names the site's folder. If it changes, the site may have lost rows.
    receipt: Receipt  # by lane
    piece: Piece | None = None


class Heartbeat(Control, array_like=True, omit_defaults=True):
    heartbeat_s: Annotated[float, msgspec.Meta(ge=1, le=3600)] = HEARTBEAT_S
    offer: int = 0  # the checksum of the last that it got
    waiting_bytes: _Size = 0
    is_current: bool = False  # head office has its alerts and states
    is_behind: bool = False  # with the rest
    trouble: Annotated[str, msgspec.Meta(max_length=500)] | None = None  # so its states can't be trusted
    is_leaving: bool = False


class Reply(Control, array_like=True, omit_defaults=True):
    epoch: int = 0  # if it changes, head office may lack rows that it was sent
    wants_answer: bool = False
    offer: Offer | None = None  # only if the site has another


C = TypeVar("C", bound=Control)


class Parcel(msgspec.Struct):
    id: int
    rows: list[Row]
    kind: Kind


class _Packed(msgspec.Struct, array_like=True):
    format: int
    id: _Size = 0
    kind: Kind = "new"
    tables: dict[str, msgspec.Raw] = {}  # each a list of columns, which compress better than rows


def topic_of(site: str, way: Way, leaf: str) -> str:
    return f"{ROOT}/{site}/{way}/{leaf}"


def new_id() -> int:
    return int.from_bytes(os.urandom(6))


def offer_checksum(offer: Offer) -> int:
    return checksum(msgspec.msgpack.encode(offer, order="sorted"))


def decode_control(payload: bytes, kind: type[C]) -> C:
    try:
        return msgspec.msgpack.decode(payload, type=kind)
    except ValueError as error:
        raise InputError(f"a control message can't be read: {error}") from None


def encode_parcels(rows: Sequence[Row], kind: Kind = "new") -> Iterator[bytes]:
    """The rows in their order. Only a parcel of one row, or of `latest` rows, can exceed PARCEL_BYTES."""
    if kind == "latest":
        yield _encode(rows, kind)
        return
    parts = math.ceil(len(rows) / _MOST_ROWS)
    if parts == 1:
        payload = _encode(rows, kind)
        if len(payload) <= PARCEL_BYTES or len(rows) == 1:
            yield payload
            return
        parts = math.ceil(1.1 * len(payload) / PARCEL_BYTES)
    for part in range(parts):
        some = rows[len(rows) * part // parts : len(rows) * (part + 1) // parts]
        yield from encode_parcels(some, kind)


def _encode(rows: Sequence[Row], kind: Kind) -> bytes:
    tables = {
        table: msgspec.Raw(pack(list(zip(*map(msgspec.structs.astuple, alike), strict=True))))
        for table, alike in grouped(rows, lambda row: row.table).items()
    }
    packed = pack(_Packed(FORMAT_VERSION, new_id(), kind, tables))
    return zstandard.ZstdCompressor(_LEVEL, write_checksum=True).compress(packed)


def decode_parcel(payload: bytes) -> Parcel:
    """Its rows are sure to fit their tables."""
    try:
        if not 0 <= zstandard.frame_content_size(payload) <= MAX_PAYLOAD_BYTES:
            raise ValueError(f"it unpacks to over {MAX_PAYLOAD_BYTES >> 20} MiB")
        packed, rows = unpack(zstandard.decompress(payload), _Packed), []
        if packed.format != FORMAT_VERSION or packed.tables.keys() - TABLES.keys():
            raise ValueError("it is from a newer Crankwatch, so upgrade this one")
        for table, columns in packed.tables.items():
            row_type = TABLES[table]
            alike = [row_type(*row) for row in zip(*unpack(columns, _columns_type(row_type)), strict=True)]
            to_arrow(row_type, alike)
            rows += alike
    except (zstandard.ZstdError, ValueError, TypeError, OverflowError, NotImplementedError) as error:
        raise InputError(f"a parcel can't be read: {error}") from None
    return Parcel(packed.id, rows, packed.kind)


@cache
def _columns_type(kind: type[Row]) -> Any:
    hints = get_type_hints(kind, include_extras=True)
    checked = {Time: _Time, Optional[Time]: Optional[_Time]}  # noqa: UP045
    return tuple[*(list[checked.get(hints[name], hints[name])] for name in kind.__struct_fields__)]
