"""Copies a results folder as it was at one moment, while workers go on writing to it."""

import os
import shutil
import stat
from contextlib import suppress
from fnmatch import fnmatch
from pathlib import Path

from ..common.errors import InputError
from ..common.files import atomic_write, sync_folder
from ..common.progress import OnProgress, silent
from .checkpoints import CHECKPOINT, Commit, load_checkpoint
from .locks import CACHE, PRIVATE, pausing_commits, reading
from .outgoing import LINK

BACKED_UP = "backed-up"  # beside each checkpoint of a backup, until a worker goes on from it


def back_up(results: Path, backup: Path, progress: OnProgress = silent) -> None:
    """Make the folder `backup`, whole or not at all."""
    results, backup = results.resolve(), backup.resolve()
    if not (results / PRIVATE).is_dir():
        raise InputError(f"{results} holds no results: name the --out folder of `run`, `analyze` or `demo`")
    if backup.is_relative_to(results) or (backup.exists() and any(backup.iterdir())):
        raise InputError(f"the backup needs a new or empty folder outside the results, unlike {backup}")
    partial = backup.with_name(f"{backup.name}.partial-{os.getpid()}")
    (partial / PRIVATE).mkdir(parents=True)
    try:
        with reading(results):
            with pausing_commits(results):  # workers wait with their next commit
                _copy_state(results, partial)
                files = _files_in(results)
            for number, file in enumerate(files):
                progress("Copying", number / len(files))
                _copy(file, partial / file.relative_to(results))
        for folder, _, _ in os.walk(partial):
            sync_folder(Path(folder))
        if backup.exists():
            backup.rmdir()
        partial.rename(backup)
        sync_folder(backup.parent)
    finally:
        shutil.rmtree(partial, ignore_errors=True)


def _files_in(folder: Path, *skipped: str) -> list[Path]:
    """In order of their names, and without those that are half written or match a pattern."""
    files, patterns = [], (".*", "*.tmp", "*.new", *skipped)
    for parent, subfolders, names in os.walk(folder, followlinks=True):
        subfolders[:] = [name for name in subfolders if not any(fnmatch(name, one) for one in patterns)]
        files += [
            Path(parent, name) for name in sorted(names) if not any(fnmatch(name, one) for one in patterns)
        ]
    return files


def _copy_state(results: Path, backup: Path) -> None:
    """Rows that are committed but still staged go straight into the backup's tables."""
    # A checkpoint's changes come before it in order of names, as `load_checkpoint` needs.
    # A folder without the state of its link is sent, or sends, all that the other end lacks.
    skipped = "staging-*", "compacting", "removed.*", "empty-*", "*.lock", Path(LINK).name, Path(CACHE).name
    for file in _files_in(results / PRIVATE, *skipped):
        with suppress(FileNotFoundError):
            _copy(file, backup / file.relative_to(results))
    for checkpoint in list((backup / PRIVATE).rglob(CHECKPOINT)):
        checkpoint.with_name(BACKED_UP).touch()
        for path in load_checkpoint(checkpoint.parent, Commit).staged:
            if path.startswith(LINK):
                continue
            for staged in (results / checkpoint.parent.relative_to(backup)).glob(
                f"staging-*/{Path(path).name}"
            ):
                _copy(staged, backup / path)


def _copy(source: Path, target: Path) -> None:
    target.parent.mkdir(parents=True, exist_ok=True)
    with source.open("rb") as original, atomic_write(target) as copy:
        shutil.copyfileobj(original, copy)
    target.chmod(source.stat().st_mode | stat.S_IWUSR)  # a worker may have to go on from it
