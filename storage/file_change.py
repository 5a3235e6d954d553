"""Notices that a file was replaced or written."""

from pathlib import Path


class FileChange:
    def __init__(self, path: Path) -> None:
        self.path = path
        self._last = self._read()

    def changed(self) -> bool:
        """Since the last call."""
        last, self._last = self._last, self._read()
        return last != self._last

    def _read(self) -> tuple[int, int, int] | None:
        try:
            status = self.path.stat()
        except OSError:
            return None
        return status.st_ino, status.st_size, status.st_ctime_ns
