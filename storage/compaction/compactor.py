"""Keep the results folder fit to read for years: merge small files, and archive or delete old days."""

import fcntl
import logging
import shutil
import tempfile
import threading
import time
import uuid
from collections.abc import Mapping, Sequence
from contextlib import suppress
from datetime import UTC, date, datetime
from functools import cached_property
from pathlib import Path
from typing import Any

from ...common.errors import InputError
from ...schemas.config.storage import Storage
from ...schemas.tables import TABLES
from ..archive import ARCHIVED, keys, take_back, trouble_with, upload
from ..parquet import PRIVATE
from ..partitions import files_in, partitions, steady, written_ns
from . import recovery as leftovers
from .merging import THINNED, due, merge
from .swap import alone_in, exchange, swap

log = logging.getLogger(__name__)

_FOLDER = "files"
_EVERY_S = 60
_GRACE_NS = 30 * 10**9
_RETRY_NS = 3600 * 10**9


def _older(limits: Mapping[Any, int], table: str, day: date, files: Sequence[Path], now: datetime) -> bool:
    """Age counts from the rows' date and from their writing, as recordings may be old."""
    days = limits.get(table)
    if days is None or (now.date() - day).days <= days:
        return False
    written = [written_ns(file) for file in files]
    return all(written) and now.timestamp() - max(written, default=0) / 1e9 > days * 86_400


class Compactor:
    """Tidies once a minute in a thread. Of several on one folder, one works at a time."""

    def __init__(self, results: Path, storage: Storage) -> None:
        if storage.archive:
            keys()  # say so now, and not a week into the run
        self._results, self._storage = results, storage
        self._scratch = results / PRIVATE / "compacting"
        self._stopping = threading.Event()
        self._thread = threading.Thread(target=self._run, name="compactor", daemon=True)
        self._failed_ns: dict[Path, int] = {}

    def start(self) -> None:
        self._thread.start()

    def stop(self) -> None:
        self._stopping.set()
        if self._thread.is_alive():
            self._thread.join()

    def _run(self) -> None:
        if (bucket := self._storage.archive) and (trouble := trouble_with(bucket)):
            log.warning("check the archive's endpoint, bucket and keys, or no day will move: %s", trouble)
        while not self._stopping.wait(_EVERY_S):
            with suppress(OSError):  # the worker says so if the folder is full or gone
                self.tidy(time.time_ns())

    def tidy(self, now_ns: int) -> None:
        self._scratch.mkdir(parents=True, exist_ok=True)
        with suppress(BlockingIOError), steady(self._scratch, fcntl.LOCK_EX | fcntl.LOCK_NB):
            # A folder that was swapped out stays a while, as a reader may be half way through listing it.
            for leftover in self._scratch.iterdir():
                if now_ns - leftover.stat().st_ctime_ns > _GRACE_NS:
                    leftovers.clear(leftover / _FOLDER, self._results)
            for table in TABLES.keys() - {"actions"}:  # few, and the worker knows them by file
                for day, partition in partitions(self._results, table).items():
                    if not self._stopping.is_set() and now_ns - self._failed_ns.get(partition, 0) > _RETRY_NS:
                        self._tidy_partition(table, day, partition, now_ns)

    def _tidy_partition(self, table: str, day: date, partition: Path, now_ns: int) -> None:
        now = datetime.fromtimestamp(now_ns / 1e9, UTC)
        fresh = self._scratch / uuid.uuid4().hex / _FOLDER
        try:
            files = files_in(partition)
            if (self._results / ARCHIVED / table / partition.name).exists():
                take_back(files)
            expired = _older(self._storage.retention_days, table, day, files, now)
            bucket, moving = self._storage.archive, _older(self._storage.archive_days, table, day, files, now)
            unthinned = [file for file in files if not file.name.endswith(THINNED)]
            merging = unthinned if expired else due(files, day < now.date(), now_ns)
            if expired and table != "waveforms":
                self._remove(partition, files, fresh)
            elif merging and self._can_swap:
                fresh.mkdir(parents=True)
                shutil.copymode(partition, fresh)
                merge(table, merging, fresh, self._stopping, thin=expired)
                swap(self._results, partition, fresh, merging, self._stopping)
            elif bucket and moving and upload(files, bucket, self._stopping):
                self._remove(partition, files, fresh)
        except (OSError, InputError) as error:
            with suppress(OSError):
                leftovers.clear(fresh, self._results)
            self._failed_ns[partition] = now_ns
            log.warning("%s stays as it is for now: %s", partition, error)

    def _remove(self, partition: Path, files: Sequence[Path], scratch: Path) -> None:
        """Take a whole day out in one step once no reader of ours holds it, unless it has grown meanwhile."""
        while not self._stopping.is_set():
            with suppress(BlockingIOError), alone_in(self._results):
                if files_in(partition) == files:
                    scratch.parent.mkdir()
                    leftovers.expect(scratch, partition, files)
                    partition.rename(scratch)
                return
            self._stopping.wait(0.1)

    @cached_property
    def _can_swap(self) -> bool:
        one, other = (Path(tempfile.mkdtemp(dir=self._scratch)) for _ in range(2))
        try:
            exchange(one, other)
        except OSError as error:
            log.warning(
                "small files in %s will not be merged, as folders can't be exchanged: %s",
                self._results,
                error,
            )
            return False
        return True
