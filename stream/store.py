"""Commits rows and state together.

Rows are staged as Parquet files, the checkpoint that lists them is renamed into place, and then the files are
moved into their tables. That rename is the commit: after a crash, listed files move on and others go.
"""

import fcntl
import os
import struct
import zlib
from collections.abc import Iterable
from pathlib import Path

import msgspec

from ..schemas.errors import InputError
from ..schemas.state import pack, unpack
from ..schemas.tables import Row
from . import parquet
from .notify import Outbox

FORMAT_VERSION = 1
_HEADER = struct.Struct("<8sII")  # magic, format version, CRC-32 of the rest
_MAGIC = b"CWCHECKP"


class Checkpoint(msgspec.Struct):
    session: str  # the MQTT client id
    generation: int = 0
    staged: list[str] = []
    engines: dict[str, bytes] = {}  # each one's packed EngineState
    outbox: Outbox = msgspec.field(default_factory=Outbox)
    models: set[str] = set()  # described in the results
    actions: set[str] = set()  # applied
    siblings: dict[str, bytes] = {}  # the last payload of each topic that a mapping refers to
    deliveries: bytes = b""  # see Redeliveries


class Store:
    """A worker's own part of the results folder, which it holds locked."""

    def __init__(self, results: Path, name: str = "worker") -> None:
        self.results, self.folder = results, results / parquet.PRIVATE / name
        self._staging, self._path = self.folder / "staging", self.folder / "checkpoint"
        self._staging.mkdir(parents=True, exist_ok=True)
        self._lock = (self.folder / "lock").open("a")
        try:
            fcntl.flock(self._lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            self._lock.close()
            raise InputError(f"another crankwatch is already running on {results}") from None
        started = self.folder / "started"
        if started.exists() or self._path.exists():
            self.checkpoint = self._load()
            self.publish()
        else:
            self.checkpoint = Checkpoint(f"crankwatch-{os.urandom(6).hex()}")
            self.commit([])
        started.touch()
        parquet.create_tables(results)

    def close(self) -> None:
        self._lock.close()

    def commit(self, rows: Iterable[Row]) -> None:
        """Commit `rows` with the checkpoint. If this raises, neither is, and it can be called again."""
        self.publish()
        staged, temporary = parquet.stage(rows, self._staging), self.folder / "checkpoint.new"
        parquet.sync_folder(self._staging)
        following = msgspec.structs.replace(
            self.checkpoint, staged=staged, generation=self.checkpoint.generation + 1
        )
        body = pack(following)
        with temporary.open("wb") as file:
            file.write(_HEADER.pack(_MAGIC, FORMAT_VERSION, zlib.crc32(body)))
            file.write(body)
            file.flush()
            os.fsync(file.fileno())
        temporary.replace(self._path)
        self.checkpoint = following

    def publish(self) -> None:
        """Make the last commit outlast a power cut, show its rows to readers, and delete any others."""
        parquet.sync_folder(self.folder)
        if staged := list(self._staging.iterdir()):
            parquet.publish(self.checkpoint.staged, self._staging, self.results)
        for path in staged:
            path.unlink(missing_ok=True)

    def damaged(self, why: object) -> InputError:
        return InputError(
            f"the checkpoint in {self.folder} is damaged ({why}): restore that folder from a backup, "
            "or delete it to start with no baselines and no open alerts. The results are not affected"
        )

    def _load(self) -> Checkpoint:
        try:
            data = self._path.read_bytes()
            magic, version, checksum = _HEADER.unpack_from(data)
            if magic == _MAGIC and version > FORMAT_VERSION:
                raise InputError(
                    f"{self._path} has format {version}, from a newer Crankwatch: upgrade this one"
                )
            if magic != _MAGIC or checksum != zlib.crc32(body := memoryview(data)[_HEADER.size :]):
                raise self.damaged("its checksum is wrong")
            return unpack(body, Checkpoint)
        except FileNotFoundError:
            raise self.damaged("it is missing") from None
        except (struct.error, msgspec.DecodeError) as error:
            raise self.damaged(error) from None
