"""Chooses the windows that are kept as records: about two seconds of unbroken signal, for spectra.

Each window becomes a row at once, so a checkpoint holds no signal for this.
"""

import zlib

from ..schemas.packing import State
from ..schemas.signals import SECOND, Window
from ..schemas.tables.precision import rounded
from ..schemas.tables.records import RecordRow

EVERY_US = 6 * 3600 * SECOND
LENGTH_US = 2 * SECOND
_ALERT_HEALTH, _LOW_HEALTH = 0.5, 0.25
_TRIES = 2  # a record that begins at the end of a burst is short, so the next burst gets another try
_REMEMBERED = 16  # enough for live signal and a backlog that arrive in turns
_BITS = 11  # of a sample's 23, which halves its size on disk


class Recorder(State):
    """One channel's records. In each 6 hours it keeps one for each range of health that the channel is in."""

    taken: list[tuple[int, int]] = []  # which 6 hours, and which range
    record_us: int | None = None
    next_us: int = 0  # where the record's next window must start
    is_alert: bool = False

    def add(self, window: Window, health: float | None) -> RecordRow | None:
        w, start_us = window, window.start_us
        if self.record_us is None or abs(start_us - self.next_us) > w.duration_s * SECOND / 4:
            self.record_us = None
            # The 6 hours start at another time for each engine, so that a fleet does not record all at once.
            hours = (start_us + zlib.crc32(w.engine.encode()) * SECOND) // EVERY_US
            grade = -1 if health is None else 2 if health < _LOW_HEALTH else int(health < _ALERT_HEALTH)
            if self.taken.count(turn := (hours, grade)) >= _TRIES:
                return None
            self.taken = [*self.taken[-_REMEMBERED:], turn]
            self.record_us, self.is_alert = start_us, grade > 0
        record_us, self.next_us = self.record_us, start_us + round(w.duration_s * SECOND)
        if (
            start_us - record_us < LENGTH_US // 2 <= self.next_us - record_us
        ):  # long enough to need no more tries
            self.taken.append(self.taken[-1])
        if self.next_us - record_us >= LENGTH_US:
            self.record_us = None
        about = start_us, record_us, "alert" if self.is_alert else "routine", w.rate_hz, w.rpm, w.load, w.cut
        return RecordRow(w.engine, w.channel, *about, rounded(w.samples, _BITS))
