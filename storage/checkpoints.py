"""The stored form of a checkpoint: a whole one now and then, and a file of changes for each other commit.

Changes are compressed with what they replace as their dictionary, so what is the same takes next to no bytes.
"""

import struct
from collections.abc import Callable, Collection, Iterator, Mapping
from contextlib import suppress
from pathlib import Path
from typing import TypeVar

import msgspec
import zstandard

from ..common.errors import InputError
from ..common.files import sync_folder
from ..schemas.packing import pack, unpack
from .state_files import damaged, load, save_pieces

CHECKPOINT, _CHANGES = "checkpoint", "changes"
_WHOLE_AFTER = 8  # once the changes have taken this many times the bytes of a whole one
_MOST_FILES = 2000  # of changes
_KEPT_BYTES = 128 * 1024  # a larger state holds much waiting signal, which a copy in memory would double
_LEVEL = 1
_MAP32 = struct.Struct(">BI")  # the head of a MessagePack map


class Commit(msgspec.Struct):
    """What the checkpoints of `run` and `analyze` have in common."""

    generation: int = 0
    staged: list[str] = []  # the files of its commit
    actions: set[str] = set()  # the ids of those that have been applied
    engines: Mapping[str, bytes] = {}  # packed states


class _File(msgspec.Struct):
    generation: int = 0
    whole: int = 0  # the generation that these changes apply to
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


def _changes_in(folder: Path) -> list[Path]:
    return sorted(file for file in folder.glob(f"{_CHANGES}*") if not file.suffix)


def _changes_file(folder: Path, generation: int) -> Path:
    return folder / f"{_CHANGES}-{generation:012}"


def load_checkpoint(folder: Path, kind: type[C]) -> C:
    """A writer may be at work. It deletes changes only once a new whole checkpoint holds them."""
    files, whole = _changes_in(folder), load(folder / CHECKPOINT, _File)
    if not whole.rest:
        return load(folder / CHECKPOINT, kind)
    engines, rest, generation = whole.engines, whole.rest, whole.generation
    for file in files:
        try:
            changes = load(file, _File)
        except InputError:
            if file.exists():
                raise
            return load_checkpoint(folder, kind)
        if changes.generation <= generation:
            continue
        if changes.whole != generation:
            raise damaged(folder / CHECKPOINT, f"the changes before `{file.name}` are missing")
        rest, generation = _patched(rest, changes.rest), changes.generation
        for name, difference in changes.engines.items():
            before = engines.pop(name, b"")
            if difference:
                engines[name] = _patched(before, difference)
    return msgspec.structs.replace(unpack(rest, kind), engines=engines)


class CheckpointWriter:
    """If `save` raises, the files are as they were, and it can be called again."""

    def __init__(self, folder: Path, temporary: Path | None = None) -> None:
        self._folder, self._temporary = folder, temporary
        self._saved = _File()  # as last saved, but for large states
        self._bytes_left = self._files_left = 0

    def save(self, checkpoint: Commit, changed: Collection[str] | None = None, *, only: bool = False) -> None:
        """`changed` names the engines that differ from the last save. Without it, any may.

        With `only`, others may differ too, and must stay as they were saved. The first save can't have it.
        """
        rest = pack(msgspec.structs.replace(checkpoint, engines={}))
        if changed is None or (not only and min(self._bytes_left, self._files_left) <= 0):
            self._save_whole(checkpoint, rest)
        else:
            self._save_changes(checkpoint, rest, changed)

    def _save_whole(self, checkpoint: Commit, rest: bytes) -> None:
        head, kept = _File(checkpoint.generation, checkpoint.generation, rest), {}

        def entry(name: str) -> bytes:
            kept[name] = _kept(state := checkpoint.engines[name])
            return state

        size = save_pieces(
            _pieces(head, checkpoint.engines, entry), self._folder / CHECKPOINT, self._temporary
        )
        self._saved = msgspec.structs.replace(head, engines=kept)
        self._bytes_left, self._files_left = _WHOLE_AFTER * size, _MOST_FILES
        with suppress(OSError):  # the commit is made, and the next whole one tries again
            sync_folder(self._folder)
            for file in _changes_in(self._folder):
                if file <= _changes_file(self._folder, checkpoint.generation):  # not a successor's
                    file.unlink()

    def _save_changes(self, checkpoint: Commit, rest: bytes, changed: Collection[str]) -> None:
        saved = self._saved
        head, kept = _File(checkpoint.generation, saved.generation, _difference(saved.rest, rest)), {}

        def entry(name: str) -> bytes:
            kept[name] = _kept(state := checkpoint.engines.get(name, b""))
            return state and _difference(saved.engines.pop(name, b""), state)

        file = _changes_file(self._folder, checkpoint.generation)
        self._bytes_left -= save_pieces(_pieces(head, changed, entry), file, self._temporary)
        self._files_left -= 1
        saved.generation, saved.rest = checkpoint.generation, rest
        saved.engines |= kept


def _kept(state: bytes) -> bytes:
    """What the next state is compared with. A difference from nothing can be applied to anything."""
    return state if len(state) <= _KEPT_BYTES else b""
