"""Copies a results folder as it was at one moment, while workers go on writing to it."""

import os
import shutil
from contextlib import suppress
from pathlib import Path

from ..common.errors import InputError
from ..common.files import atomic_write, sync_folder
from ..common.progress import OnProgress, silent
from .analysis_state import ANALYSIS
from .commits import CHECKPOINT, Commit
from .locks import PRIVATE, publishing, reading
from .state_files import STATE, load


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
            with publishing(results, exclusive=True):  # workers wait with their next commit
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


def _files_in(results: Path) -> list[Path]:
    """All but hidden and half-written ones."""
    files = []
    for folder, subfolders, names in os.walk(results, followlinks=True):
        subfolders[:] = [name for name in subfolders if name != PRIVATE]
        files += [Path(folder, name) for name in names if not (name.startswith(".") or name.endswith(".tmp"))]
    return files


def _copy_state(results: Path, backup: Path) -> None:
    """Rows that are committed but still staged go straight into the backup's tables."""
    for file in filter(Path.is_file, (results / STATE).glob("*")):
        with suppress(FileNotFoundError):  # a temporary one
            _copy(file, backup / STATE / file.name)
    for checkpoint in [*(results / STATE).glob(f"*/{CHECKPOINT}"), *(results / ANALYSIS).glob(CHECKPOINT)]:
        _copy(checkpoint, copy := backup / checkpoint.relative_to(results))
        for path in load(copy, Commit).staged:
            for staged in checkpoint.parent.glob(f"staging-*/{Path(path).name}"):
                _copy(staged, backup / path)


def _copy(source: Path, target: Path) -> None:
    target.parent.mkdir(parents=True, exist_ok=True)
    with source.open("rb") as original, atomic_write(target) as copy:
        shutil.copyfileobj(original, copy)
    shutil.copymode(source, target)
