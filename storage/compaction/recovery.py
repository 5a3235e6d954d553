"""Folders that were taken out of a table, and the commits that strayed into them.

A worker on another machine may not see our locks, and may hold on to a folder after it has moved.
"""

import shutil
from collections.abc import Iterable
from pathlib import Path

from ..parquet import publish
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
        strays = {file.name for file in folder.glob("*")} - names
        publish((f"{partition}/{name}" for name in strays), folder, results)
        for name in names:
            (folder / name).unlink(missing_ok=True)
        if folder.exists():
            folder.rmdir()  # fails if another has strayed in meanwhile
    shutil.rmtree(folder.parent)
