"""The stored form of a checkpoint: a whole one now and then, and at other commits what has changed since.

Changes are compressed with the whole one as their dictionary, so what is the same takes next to no bytes.
"""

import struct
from collections.abc import Callable, Collection, Iterator, Mapping
from functools import partial
from pathlib import Path
from typing import TypeVar

import msgspec
import zstandard

from ..schemas.packing import pack, unpack
from .state_files import damaged, load, save_pieces

CHECKPOINT, CHANGES = "checkpoint", "changes"
_WHOLE_AFTER = 8  # once the changes have taken this many times the bytes of a whole one
_KEPT_BYTES = 128 * 1024  # a larger state holds much waiting signal, which a copy in memory would double
_LEVEL = -3  # level 1 takes twice the time, and saves 3% more
_MAP32 = struct.Struct(">BI")  # the head of a MessagePack map


class Commit(msgspec.Struct):
    """What the checkpoints of `run` and `analyze` have in common."""

    generation: int = 0
    staged: list[str] = []  # the files of its commit
    actions: set[str] = set()  # the ids of those that have been applied
    engines: Mapping[str, bytes] = {}  # packed states


class _File(msgspec.Struct):
    generation: int = 0
    whole: int = 0  # the generation of the whole checkpoint
    rest: bytes = b""  # all fields but the engines. Format 1 has them here, one by one.
    engines: dict[str, bytes] = {}  # among changes, a forgotten one is empty. It stands last, for `_pieces`.


C = TypeVar("C", bound=Commit)


def _dictionary(before: bytes) -> zstandard.ZstdCompressionDict:
    return zstandard.ZstdCompressionDict(before, dict_type=zstandard.DICT_TYPE_RAWCONTENT)


def _difference(before: bytes, after: bytes) -> bytes:
    return zstandard.ZstdCompressor(_LEVEL, _dictionary(before)).compress(after)


def _patched(before: bytes, difference: bytes) -> bytes:
    return zstandard.ZstdDecompressor(_dictionary(before)).decompress(difference)


def _pieces(head: _File, names: Collection[str], entry: Callable[[str], bytes]) -> Iterator[bytes]:
    """The packed file, an engine at a time: a second copy of them all would set the worker's peak memory."""
    yield pack(head).removesuffix(pack({})) + _MAP32.pack(0xDF, len(names))
    for name in names:
        yield pack(name) + pack(entry(name))


def load_checkpoint(folder: Path, kind: type[C]) -> C:
    """A writer may be at work: the changes are read first, so the whole one is never too old for them."""
    changes = load(folder / CHANGES, _File) if (folder / CHANGES).exists() else _File()
    whole = load(folder / CHECKPOINT, _File)
    if not whole.rest:
        return load(folder / CHECKPOINT, kind)
    engines, rest = whole.engines, whole.rest
    if changes.generation > whole.generation:
        if changes.whole != whole.generation:
            raise damaged(folder / CHECKPOINT, f"it does not belong to the file `{CHANGES}`")
        rest = _patched(rest, changes.rest)
        for name, difference in changes.engines.items():
            before = engines.pop(name, b"")
            if difference:
                engines[name] = _patched(before, difference)
    return msgspec.structs.replace(unpack(rest, kind), engines=engines)


class CheckpointWriter:
    """If `save` raises, the files are as they were, and it can be called again."""

    def __init__(self, folder: Path, temporary: Path | None = None) -> None:
        self._folder, self._temporary = folder, temporary
        self._whole = _File()  # as last saved, but for large states
        self._differences: dict[str, bytes | None] = {}  # None where it must be made again
        self._bytes_left = 0

    def save(self, checkpoint: Commit, changed: Collection[str] | None = None) -> None:
        """`changed` names the engines that differ from the last save. Without it, any may."""
        rest = pack(msgspec.structs.replace(checkpoint, engines={}))
        if changed is None or self._bytes_left <= 0:
            self._save_whole(checkpoint, rest)
            return
        self._differences |= dict.fromkeys(changed)
        head = _File(checkpoint.generation, self._whole.generation, _difference(self._whole.rest, rest))
        pieces = _pieces(head, self._differences, partial(self._difference_of, checkpoint.engines))
        self._bytes_left -= save_pieces(pieces, self._folder / CHANGES, self._temporary)

    def _save_whole(self, checkpoint: Commit, rest: bytes) -> None:
        head, kept = _File(checkpoint.generation, checkpoint.generation, rest), {}

        def entry(name: str) -> bytes:
            if len(state := checkpoint.engines[name]) <= _KEPT_BYTES:
                kept[name] = state
            return state

        size = save_pieces(
            _pieces(head, checkpoint.engines, entry), self._folder / CHECKPOINT, self._temporary
        )
        self._whole, self._differences = msgspec.structs.replace(head, engines=kept), {}
        self._bytes_left = _WHOLE_AFTER * size

    def _difference_of(self, engines: Mapping[str, bytes], name: str) -> bytes:
        if (difference := self._differences[name]) is None:
            state = engines.get(name)
            difference = _difference(self._whole.engines.get(name, b""), state) if state else b""
            if len(difference) <= _KEPT_BYTES:
                self._differences[name] = difference
        return difference
