"""Counts like rejects together, so that a flood of bad messages can't fill the disk."""

from ..schemas.tables.signal import RejectRow

_BURST_ROWS = 2000
_ROWS_PER_COMMIT = 2
_MAX_TEXT = 300
OVERFLOW = "too many different rejects to list each"


class Rejects:
    def __init__(self) -> None:
        self._rows: dict[tuple[str, str], RejectRow] = {}
        self._allowance = _BURST_ROWS

    def add(self, reject: RejectRow) -> None:
        key = reject.topic[:_MAX_TEXT], reject.reason[:_MAX_TEXT]
        if key not in self._rows and len(self._rows) >= self._allowance:
            key = "#", OVERFLOW
        self._rows.setdefault(key, RejectRow(key[0], reject.time, key[1], 0)).count += reject.count

    def take(self) -> list[RejectRow]:
        """The rows for one commit."""
        rows, self._rows = list(self._rows.values()), {}
        self._allowance = min(max(self._allowance - len(rows), 0) + _ROWS_PER_COMMIT, _BURST_ROWS)
        return rows
