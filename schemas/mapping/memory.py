"""What decoding remembers from one message to the next."""

from typing import Any, TypeVar

import msgspec

from ...common.errors import InputError
from .. import limits

T = TypeVar("T")
_MAX_ENTRIES = 8 * limits.MAX_ENGINES
_MAX_ENTRY_BYTES = 2**20


class Memory:
    """Bytes by key, kept up to date in `entries`, which the worker saves with each commit.

    A sibling's payload is kept under its topic. Other keys start with `#`, which no topic does.
    """

    def __init__(self, entries: dict[str, bytes]) -> None:
        self.entries = entries
        self.uses = 0
        self._decoded: dict[str, tuple[bytes, Any]] = {}  # what was last saved under each key

    def get(self, key: str) -> bytes | None:
        self.uses += 1
        return self.entries.get(key)

    def put(self, key: str, data: bytes) -> None:
        self.uses += 1
        if key not in self.entries and len(self.entries) >= _MAX_ENTRIES:
            raise InputError(f"over the limit of {_MAX_ENTRIES:,} sibling topics, devices and sensors")
        if len(data) > _MAX_ENTRY_BYTES:
            raise InputError(f"a device's metrics are over the limit of {_MAX_ENTRY_BYTES >> 20} MiB")
        self.entries[key] = data

    def load(self, key: str, kind: type[T]) -> T | None:
        data = self.get(f"#{key}")
        saved, state = self._decoded.pop(key, (None, None))  # the caller may change it, and then fail
        if data is None:
            return None
        return state if data is saved else msgspec.msgpack.decode(data, type=kind)

    def save(self, key: str, state: object) -> None:
        self.put(f"#{key}", data := msgspec.msgpack.encode(state))
        self._decoded[key] = data, state
