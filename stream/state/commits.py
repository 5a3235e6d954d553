"""Commits a shard's rows and state together.

Rows are staged as Parquet files, the checkpoint that lists them is renamed into place, and then the files are
moved into their tables. That rename is the commit: after a crash, listed files move on and others go.

Each worker stages everything in a folder of its own, and its successor removes that folder. So a worker that
was taken for dead has nothing left to rename from, and can't commit.
"""

import errno
import uuid
from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path

import msgspec

from ...common.errors import InputError
from ...common.files import sync_folder
from ...schemas.tables import Row
from ...storage import parquet
from ...storage.state_files import load, save_pieces
from .checkpoint import Checkpoint

CHECKPOINT = "checkpoint"


class Replaced(InputError):
    """Another worker has taken this shard over."""


class Store:
    def __init__(self, results: Path, folder: Path) -> None:
        self.results, self.path = results, folder / CHECKPOINT
        load(self.path, Checkpoint)  # a damaged one is reported with nothing touched
        self.staging = folder / f"staging-{uuid.uuid4().hex}"
        self.staging.mkdir()
        for other in set(folder.glob("staging-*")) - {self.staging}:
            self._take_over(other)
        self.checkpoint = load(self.path, Checkpoint)
        self.publish()

    def require_ownership(self) -> None:
        if not self.staging.is_dir():
            raise Replaced(f"another worker has taken over {self.path.parent}, or the folder is gone")

    def commit(self, rows: Iterable[Row]) -> None:
        """Commit `rows` with the checkpoint. If this raises, neither is, and it can be called again."""
        self.publish()
        staged = parquet.stage(rows, self.staging)
        sync_folder(self.staging)
        following = msgspec.structs.replace(
            self.checkpoint, staged=staged, generation=self.checkpoint.generation + 1
        )
        save_pieces(following.pieces(), self.path, self.staging / CHECKPOINT)
        self.checkpoint = following

    def publish(self) -> None:
        """Make the last commit outlast a power cut, show its rows to readers, and delete any others."""
        self.require_ownership()
        sync_folder(self.path.parent)
        if staged := list(self.staging.glob("*.parquet")):
            parquet.publish(self.checkpoint.staged, self.staging, self.results)
        for path in staged:
            path.unlink(missing_ok=True)

    def _take_over(self, other: Path) -> None:
        while other.exists():  # its worker may still be adding files
            for path in other.glob("*"):
                with suppress(FileNotFoundError):
                    path.unlink() if path.name == CHECKPOINT else path.rename(self.staging / path.name)
            sync_folder(self.staging)
            try:
                other.rmdir()
            except OSError as error:
                if error.errno not in (errno.ENOTEMPTY, errno.ENOENT):
                    raise
