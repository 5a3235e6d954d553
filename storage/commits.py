"""Commits rows and state together.

Rows are staged as Parquet files, the checkpoint that lists them is renamed into place, and then the files are
moved into their tables. That rename is the commit: after a crash, listed files move on and others go.

Each writer stages everything in a folder of its own, and its successor removes that folder. So a writer that
was wrongly thought to be dead has nothing left to rename from, and can't commit.
"""

import errno
import shutil
import uuid
from collections.abc import Collection, Iterable
from contextlib import suppress
from pathlib import Path
from typing import Generic, TypeVar

import msgspec

from ..common.errors import InputError
from ..common.files import sync_folder
from ..schemas.tables import Row
from . import parquet
from .checkpoints import CHECKPOINT, CheckpointWriter, Commit, load_checkpoint
from .outgoing import with_outgoing


class Replaced(InputError):
    """Another worker has taken this shard over."""


C = TypeVar("C", bound=Commit)


class Store(Generic[C]):
    """Making one finishes the last commit in `folder`, and shuts out any earlier writer.

    Unless it `forwards`, its rows stay here even if their tables are sent to a site or to head office.
    """

    def __init__(self, results: Path, folder: Path, kind: type[C], *, forwards: bool = True) -> None:
        self.results, self.path, self._forwards = results, folder / CHECKPOINT, forwards
        load_checkpoint(self.path.parent, kind)  # a damaged one is reported with nothing touched
        self.staging = folder / f"staging-{uuid.uuid4().hex}"
        self._writer = CheckpointWriter(folder, self.staging / CHECKPOINT)
        self.interrupted = False  # whether the last writer did not call `close`
        try:
            self.staging.mkdir()
            for other in set(folder.glob("staging-*")) - {self.staging}:
                self.interrupted = True
                self._take_over(other)
            self.checkpoint = load_checkpoint(self.path.parent, kind)
            self.publish()
        except KeyboardInterrupt:
            if not self.interrupted:  # else it holds the last writer's files, for the next one
                shutil.rmtree(self.staging, ignore_errors=True)
            raise

    def require_ownership(self) -> None:
        if not self.staging.is_dir():
            raise Replaced(f"another worker has taken over {self.path.parent}, or the folder is gone")

    def commit(
        self, rows: Iterable[Row], changed: Collection[str] | None = None, *, only: bool = False
    ) -> None:
        """Commit `rows` with the checkpoint. If this raises, neither is, and it can be called again.

        `changed` names the engines whose states must be written. With `only`, no other's is.
        """
        self.publish()
        self.commit_files(parquet.stage(rows, self.staging), changed, only=only)

    def commit_files(
        self, staged: list[str], changed: Collection[str] | None = None, *, only: bool = False
    ) -> None:
        """As `commit`, for rows that were staged since the last `publish`."""
        if self._forwards:
            staged = with_outgoing(staged, self.staging, self.results)
        sync_folder(self.staging)
        following = msgspec.structs.replace(
            self.checkpoint, staged=staged, generation=self.checkpoint.generation + 1
        )
        self._writer.save(following, changed, only=only)
        self.checkpoint = following

    def publish(self) -> None:
        """Make the last commit outlast a power cut, show its rows to readers, and delete any others."""
        self.require_ownership()
        sync_folder(self.path.parent)
        if staged := list(self.staging.glob("*.*")):
            parquet.publish(self.checkpoint.staged, self.staging, self.results)
        for path in staged:
            path.unlink(missing_ok=True)

    def close(self) -> None:
        """Publish what is committed, and remove the rest."""
        self.checkpoint = load_checkpoint(
            self.path.parent, type(self.checkpoint)
        )  # Ctrl-C may have come within a commit
        self.publish()
        self.staging.rmdir()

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
