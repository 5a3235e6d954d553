"""Folders that were taken out of a table, and the commits that reached them too late.

A worker on another machine may not see our locks, and may hold on to a folder after it has moved.
"""

import shutil
from collections.abc import Iterable, Sequence
from pathlib import Path

from ...common.files import sync_folder
from ..locks import PRIVATE
from ..parquet import publish
from ..partitions import files_in, written_ns
from ..state_files import load, save

_NOTE = "note"


def expect(folder: Path, partition: Path, files: Iterable[Path]) -> None:
    """Note that `folder` is about to hold the partition's old files, and that these are accounted for."""
    names = [file.name for file in [*files, *folder.glob("*")]]
    save((f"{partition.parent.name}/{partition.name}", names), folder.with_name(_NOTE))


def clear(folder: Path, results: Path) -> None:
    """Delete the folder and its parent, but first return to its table any file that is not accounted for."""
    if (note := folder.with_name(_NOTE)).exists():
        partition, names = load(note, tuple[str, set[str]])
        late = {file.name for file in folder.glob("*")} - names
        publish((f"{partition}/{name}" for name in late), folder, results)
        for name in names:
            (folder / name).unlink(missing_ok=True)
        if folder.exists():
            folder.rmdir()  # fails if another has come in meanwhile
    shutil.rmtree(folder.parent)


def remove_day(partition: Path, files: Sequence[Path], results: Path) -> None:
    """Delete a partition in one step. No note is written: its new name tells `clear_removed` all."""
    newest_ns = max(map(written_ns, files), default=0)
    removed = results / PRIVATE / f"removed.{partition.parent.name}.{partition.name}.{newest_ns}"
    partition.rename(removed)
    sync_folder(partition.parent)
    for file in files:
        (removed / file.name).unlink()


def removed_days(results: Path) -> list[Path]:
    return list((results / PRIVATE).glob("removed.*"))


def clear_removed(removed: Path, results: Path) -> None:
    """Delete the folder, but first return to its table any file newer than those that were removed."""
    _, table, partition, newest_ns = removed.name.split(".")
    for file in files_in(removed):
        if written_ns(file) > int(newest_ns):
            publish([f"{table}/{partition}/{file.name}"], removed, results)
        else:
            file.unlink()
    removed.rmdir()
