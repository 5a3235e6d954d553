"""Files whose rows are yet to be forwarded to another results folder.

Each is a hard link to a file of a table, and is committed and published with it. So no row is missed or taken
twice, whoever writes it, and compaction need not wait for the network.
"""

import os
from collections.abc import Collection, Iterable
from pathlib import Path

from ..common.files import atomic_write, sync_folder
from .locks import PRIVATE, publishing, reading
from .partitions import files_in, partitions, written_ns

LINK = f"{PRIVATE}/link"  # within the results folder
_OUTGOING = f"{LINK}/outgoing"
_NEW, _OLD = ".new.parquet", ".old.parquet"


def with_outgoing(staged: list[str], staging: Path, results: Path) -> list[str]:
    """Stage a second name for each file whose table is forwarded."""
    links = []
    for path in map(Path, staged):
        if (results / _OUTGOING / path.parts[0]).is_dir():
            link = staging / (path.stem + _NEW)
            link.hardlink_to(staging / path.name)
            links.append(f"{_OUTGOING}/{path.parts[0]}/{link.name}")
    return staged + links


def is_old(file: Path) -> bool:
    """Whether it came from `start_over`, so that the receiver may have its rows."""
    return file.name.endswith(_OLD)


class Outgoing:
    """Making one has these tables forwarded from now on."""

    def __init__(self, results: Path, tables: Collection[str]) -> None:
        self._results, self._folder, self._tables = results, results / _OUTGOING, tables
        for table in tables:
            (self._folder / table).mkdir(parents=True, exist_ok=True)
        sync_folder(self._folder)

    def files(self, tables: Collection[str]) -> list[Path]:
        """Oldest first, and of whole commits."""
        if not any(os.listdir(self._folder / table) for table in tables):  # noqa: PTH208
            return []
        with publishing(self._results, exclusive=True):
            return sorted(
                (file for table in tables for file in files_in(self._folder / table)), key=written_ns
            )

    def name_of(self, file: Path) -> str:
        return file.relative_to(self._folder).as_posix()

    def remove(self, names: Iterable[str]) -> None:
        files = [self._folder / name for name in names]
        for file in files:
            file.unlink(missing_ok=True)
        for folder in {file.parent for file in files}:
            sync_folder(folder)

    def start_over(self) -> None:
        """Forward all that the tables hold, in place of what waits now."""
        with reading(self._results), publishing(self._results, exclusive=True):
            for table in self._tables:
                self.remove(map(self.name_of, files_in(self._folder / table)))
                for partition in partitions(self._results, table).values():
                    for file in filter(written_ns, files_in(partition)):
                        _link(file, self._folder / table / (file.stem + _OLD))
                sync_folder(self._folder / table)


def _link(file: Path, link: Path) -> None:
    try:
        link.hardlink_to(file)
    except PermissionError:  # Linux refuses that for another user's file, such as an action from a shell
        with atomic_write(link) as copy:
            copy.write(file.read_bytes())
