"""Keep the results folder fit to read for years: merge small files, and delete what the user lets expire."""

import fcntl
import logging
import shutil
import tempfile
import threading
import time
import uuid
from collections.abc import Sequence
from contextlib import suppress
from datetime import UTC, date, datetime
from functools import cached_property
from pathlib import Path

from ..schemas.storage import Storage
from ..schemas.tables import TABLES
from .merging import THINNED, due, merge
from .parquet import PRIVATE
from .partitions import files_in, partitions, steady, written_ns
from .swap import alone_in, exchange, swap

log = logging.getLogger(__name__)

_EVERY_S = 60
_GRACE_NS = 30 * 10**9
_RETRY_NS = 3600 * 10**9


class Compactor:
    """Tidies once a minute in a thread. Of several on one folder, one works at a time."""

    def __init__(self, results: Path, storage: Storage) -> None:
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
        while not self._stopping.wait(_EVERY_S):
            with suppress(OSError):  # the worker says so if the folder is full or gone
                self.tidy(time.time_ns())

    def tidy(self, now_ns: int) -> None:
        self._scratch.mkdir(parents=True, exist_ok=True)
        with suppress(BlockingIOError), steady(self._scratch, fcntl.LOCK_EX | fcntl.LOCK_NB):
            # A folder that was swapped out stays a while, as a reader may be half way through listing it.
            for leftover in self._scratch.iterdir():
                if now_ns - leftover.stat().st_ctime_ns > _GRACE_NS:
                    shutil.rmtree(leftover)
            for table in TABLES.keys() - {"actions"}:  # few, and the worker knows them by file
                for day, partition in partitions(self._results, table).items():
                    if not self._stopping.is_set() and now_ns - self._failed_ns.get(partition, 0) > _RETRY_NS:
                        self._tidy_partition(table, day, partition, now_ns)

    def _tidy_partition(self, table: str, day: date, partition: Path, now_ns: int) -> None:
        now = datetime.fromtimestamp(now_ns / 1e9, UTC)
        fresh = self._scratch / uuid.uuid4().hex
        try:
            files = files_in(partition)
            expired = self._expired(table, day, files, now)
            if expired and table != "waveforms":
                with suppress(BlockingIOError), alone_in(self._results):
                    if files_in(partition) == files:
                        partition.rename(fresh)
                return
            unthinned = [file for file in files if not file.name.endswith(THINNED)]
            files = unthinned if expired else due(files, day < now.date(), now_ns)
            if files and self._can_swap:
                fresh.mkdir()
                shutil.copymode(partition, fresh)
                merge(table, files, fresh, self._stopping, thin=expired)
                swap(self._results, partition, fresh, files, self._stopping)
        except OSError as error:
            shutil.rmtree(fresh, ignore_errors=True)
            self._failed_ns[partition] = now_ns
            log.warning("%s stays as it is for now: %s", partition, error)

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

    def _expired(self, table: str, day: date, files: Sequence[Path], now: datetime) -> bool:
        """Retention counts from the rows' date and from their writing, as recordings may be old."""
        days = self._storage.retention_days.get(table)  # pyright: ignore[reportArgumentType]
        if days is None or (now.date() - day).days <= days:
            return False
        written = [written_ns(file) for file in files]
        return all(written) and now.timestamp() - max(written, default=0) / 1e9 > days * 86_400
