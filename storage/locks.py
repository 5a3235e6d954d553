"""Locks on a results folder. The system releases them when a process ends."""

import os
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext
from pathlib import Path

import filelock

from ..common.errors import InputError

PRIVATE = ".crankwatch"  # staged files, checkpoints and locks: even a hidden file breaks a scan of a table
CACHE = f"{PRIVATE}/cache"  # what queries have worked out. It may be deleted.
_PUBLISH_LOCK = f"{PRIVATE}/publish.lock"


def only_one(command: str, results: Path) -> filelock.BaseFileLock:
    """Held for as long as a command of this name works on the folder."""
    return filelock.FileLock(results / PRIVATE / f"{command}.lock")


def running(results: Path) -> AbstractContextManager[object]:
    """Held by the one live command that a folder may have."""
    try:
        return only_one("run", results).acquire(timeout=0.5)  # `is_running` takes it for a moment
    except filelock.Timeout:
        raise InputError(f"another crankwatch is already running on {results}") from None


def is_running(results: Path) -> bool:
    """Whether a live command holds the folder. Asking needs no right to write."""
    try:
        with _flock(Path(only_one("run", results).lock_file), os.O_RDONLY, exclusive=False, wait=False):
            return False
    except OSError as error:
        return isinstance(error, BlockingIOError)


def reading(results: Path) -> AbstractContextManager[None]:
    """Keep compaction and retention from removing any file. New rows still arrive."""
    return lock_folder(results)


def publishing(results: Path, *, exclusive: bool = False) -> AbstractContextManager[None]:
    """Those that add files to the tables share this lock. Compaction and backups take it alone."""
    # NFS grants a shared lock only on a file that is open for reading, and an exclusive one for writing.
    return _flock(results / _PUBLISH_LOCK, os.O_RDWR | os.O_CREAT, exclusive, wait=True)


def pausing_commits(results: Path) -> AbstractContextManager[None]:
    """Take `publishing` alone, also with no right to write."""
    lock = results / _PUBLISH_LOCK
    if os.access(lock if lock.exists() else lock.parent, os.W_OK):
        return publishing(results, exclusive=True)
    return _flock(lock, os.O_RDONLY, exclusive=True, wait=True) if lock.exists() else nullcontext()


def lock_folder(folder: Path, *, exclusive: bool = False) -> AbstractContextManager[None]:
    """The folder itself is the lock, so a reader needs no right to write.

    An exclusive lock raises BlockingIOError in place of waiting.
    """
    return _flock(folder, os.O_RDONLY, exclusive, wait=not exclusive)


@contextmanager
def _flock(path: Path, flags: int, exclusive: bool, *, wait: bool) -> Iterator[None]:
    if not filelock.has_fcntl:  # Windows. Only `run` removes files from the tables, and it needs Unix.
        yield
        return
    import fcntl

    descriptor = os.open(path, flags, 0o666)
    try:
        fcntl.flock(descriptor, (fcntl.LOCK_EX if exclusive else fcntl.LOCK_SH) | (not wait) * fcntl.LOCK_NB)
        yield
    finally:
        os.close(descriptor)
