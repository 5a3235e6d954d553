"""Keep the results folder fit to read for years: merge small files, and archive or delete old days."""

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
from ..archive import keys, pointer_of, trouble_with, upload
from ..locks import PRIVATE, lock_folder
from ..partitions import TRENDS, files_in, partitions, written_ns
from . import recovery
from .merging import THINNED, due, due_by_size, merge
from .swap import alone_in, exchange, swap

log = logging.getLogger(__name__)

_FOLDER = "files"
_THINNED_TABLE = "waveforms"  # retention keeps those of baselines and alerts
_EVERY_S = 60
_GRACE_NS = 30 * 10**9
_RETRY_NS = 3600 * 10**9


def _date_of(time_ns: int) -> date:
    return datetime.fromtimestamp(time_ns / 1e9, UTC).date()


def _older(limits: Mapping[Any, int], table: str, day: date, files: Sequence[Path], now_ns: int) -> bool:
    """Age counts from the rows' date and from their writing, as recordings may be old."""
    days = limits.get(table)
    if days is None or (_date_of(now_ns) - day).days <= days:
        return False
    written = [written_ns(file) for file in files]
    return all(written) and now_ns - max(written, default=0) > days * 86_400 * 10**9


class Compactor:
    """In a `with` block, a thread tidies once a minute. Of several on one folder, one works at a time."""

    def __init__(self, results: Path, storage: Storage) -> None:
        if storage.archive:
            keys()  # say so now, and not a week into the run
        self._results, self._storage = results, storage
        self._scratch = results / PRIVATE / "compacting"
        self._stopping = threading.Event()
        self._thread = threading.Thread(target=self._run, name="compactor", daemon=True)
        self._failed_ns: dict[Path, int] = {}

    def __enter__(self) -> None:
        self._thread.start()

    def __exit__(self, *_: object) -> None:
        self._stopping.set()
        self._thread.join()

    def _run(self) -> None:
        if (bucket := self._storage.archive) and (trouble := trouble_with(bucket)):
            log.warning("check the archive's endpoint, bucket and keys, or no day will move: %s", trouble)
        while not self._stopping.wait(_EVERY_S):
            with suppress(OSError):  # the worker says so if the folder is full or gone
                self.tidy(time.time_ns())

    def tidy(self, now_ns: int) -> None:
        self.delete_expired(now_ns)
        self._scratch.mkdir(exist_ok=True)
        with suppress(BlockingIOError), lock_folder(self._scratch, exclusive=True):
            # A folder that was swapped out stays a while, as a reader may be half way through listing it.
            for swapped_out in self._scratch.iterdir():
                if now_ns - swapped_out.stat().st_ctime_ns > _GRACE_NS:
                    recovery.clear(swapped_out / _FOLDER, self._results)
            for table in TABLES.keys() - {"actions"}:  # few, and the worker knows them by file
                for day, partition in partitions(self._results, table).items():
                    if not self._stopping.is_set() and now_ns - self._failed_ns.get(partition, 0) > _RETRY_NS:
                        self._tidy_partition(table, day, partition, now_ns)

    def delete_expired(self, now_ns: int, *, wait: bool = True) -> None:
        """This writes nothing, so it makes room on a full disk. `wait` is for any reader to finish."""
        for removed in recovery.removed_days(self._results):
            if now_ns - removed.stat().st_ctime_ns > _GRACE_NS:
                recovery.clear_removed(removed, self._results)
        for table in self._storage.retention_days.keys() - {_THINNED_TABLE}:
            for day, partition in partitions(self._results, table).items():
                if _older(self._storage.retention_days, table, day, files := files_in(partition), now_ns):
                    for file in files:  # of a move to the archive that was cut short, under other settings
                        pointer_of(file).unlink(missing_ok=True)
                    self._remove(partition, files, wait=wait)

    def _tidy_partition(self, table: str, day: date, partition: Path, now_ns: int) -> None:
        fresh, storage = self._scratch / uuid.uuid4().hex / _FOLDER, self._storage
        try:
            files = files_in(partition)
            thin = table == _THINNED_TABLE and _older(storage.retention_days, table, day, files, now_ns)
            if thin:
                merging = [file for file in files if not file.name.endswith(THINNED)]
            else:  # a file that may be in the archive already must keep its name
                here, past = [file for file in files if not pointer_of(file).exists()], day < _date_of(now_ns)
                merging = due(here, past, now_ns)
                if not merging and table in TRENDS:
                    merging = due_by_size(here, past, now_ns)
            if merging and self._can_swap:
                fresh.mkdir(parents=True)
                shutil.copymode(partition, fresh)
                merge(table, merging, fresh, self._stopping, thin=thin)
                swap(self._results, partition, fresh, merging, self._stopping)
            elif (
                storage.archive
                and _older(storage.archive_days, table, day, files, now_ns)
                and upload(files, storage.archive, self._stopping)
            ):
                self._remove(partition, files)
        except (OSError, InputError) as error:
            with suppress(OSError):
                recovery.clear(fresh, self._results)
            self._failed_ns[partition] = now_ns
            log.warning("%s stays as it is for now: %s", partition, error)

    def _remove(self, partition: Path, files: Sequence[Path], *, wait: bool = True) -> None:
        """Take a whole day out in one step once no reader of ours holds it, unless it has grown meanwhile."""
        while not self._stopping.is_set():
            with suppress(BlockingIOError), alone_in(self._results):
                if files_in(partition) == files:
                    recovery.remove_day(partition, files, self._results)
                return
            if not wait:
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
