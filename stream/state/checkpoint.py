"""A shard's state, as each commit saves it."""

import struct
from collections.abc import Iterator, Mapping

import msgspec

from ...schemas.packing import pack
from ...storage.commits import Commit
from ..notify.outbox import Outbox

_MAP32 = struct.Struct(">BI")  # the head of a MessagePack map


class Checkpoint(Commit):
    outbox: Outbox = msgspec.field(default_factory=Outbox)
    models: set[str] = set()  # described in the results
    actions: set[str] = set()  # applied
    topics: list[str] = []  # that its session subscribes to
    siblings: dict[str, bytes] = {}  # the last payload of each topic that a mapping refers to
    deliveries: bytes = b""  # see Redeliveries
    engines: Mapping[str, bytes] = {}  # each one's packed EngineState. It stands last, for `pieces`.

    def pieces(self) -> Iterator[bytes]:
        """`pack(self)`, an engine at a time: a second copy of them all would set the worker's peak memory."""
        yield pack(msgspec.structs.replace(self, engines={})).removesuffix(pack({}))
        yield _MAP32.pack(0xDF, len(self.engines))
        for name, engine in self.engines.items():
            yield pack(name) + pack(engine)
