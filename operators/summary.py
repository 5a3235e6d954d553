"""Sum an engine's windows by the minute."""

from collections.abc import Sequence

import msgspec

from ..schemas.signals import SECOND
from ..schemas.tables import Row
from ..schemas.tables.signal import WindowRow
from ..schemas.tables.summaries import MinuteRow

MINUTE = 60 * SECOND
LONGEST_PAUSE = 60 * MINUTE  # after a longer silence, nothing says that the engine kept running
_SILENT = 10 * SECOND  # a channel this far behind the others can't be trusted to close its own minute


class Mean(msgspec.Struct, array_like=True, gc=False):
    total: float = 0.0
    count: int = 0

    def add(self, value: float | None) -> None:
        if value is not None:
            self.total += float(value)
            self.count += 1

    @property
    def value(self) -> float | None:
        return self.total / self.count if self.count else None


class Tally(msgspec.Struct, array_like=True):
    """A row of `minutes` in the making."""

    label: str | None
    model: str | None
    start_us: int
    end_us: int
    windows: int = 0
    impaired: int = 0
    analysed_s: float = 0.0
    rms_max: float | None = None
    rpm: Mean = msgspec.field(default_factory=Mean)
    load: Mean = msgspec.field(default_factory=Mean)
    rms: Mean = msgspec.field(default_factory=Mean)
    health: Mean = msgspec.field(default_factory=Mean)
    confidence: Mean = msgspec.field(default_factory=Mean)

    def add(self, window: WindowRow, end_us: int) -> None:
        if end_us > self.end_us:
            self.end_us = end_us
        self.windows += 1
        self.impaired += window.quality != "ok"
        self.analysed_s += float(window.duration)
        if window.rms is not None and (self.rms_max is None or window.rms > self.rms_max):
            self.rms_max = float(window.rms)
        self.rpm.add(window.rpm)
        self.load.add(window.load)
        self.rms.add(None if window.quality == "flat" else window.rms)  # a dead sensor tells no level
        self.health.add(window.health)
        self.confidence.add(window.confidence)


class OpenMinute(msgspec.Struct, array_like=True):
    """One channel's minute so far."""

    minute_us: int
    end_us: int  # of the channel's latest window
    paused_us: int = 0
    tallies: list[Tally] = []

    def add(self, window: WindowRow, stopped_us: int | None) -> None:
        pause_us = window.start - self.end_us
        if 0 < pause_us <= LONGEST_PAUSE and (stopped_us is None or stopped_us < self.end_us):
            self.paused_us += pause_us
        end_us = window.start + round(window.duration * SECOND)
        if not -LONGEST_PAUSE < end_us - self.end_us < 0:  # pass over a late window, but not a clock's jump
            self.end_us = end_us
        for tally in self.tallies:
            if tally.label == window.label and tally.model == window.model:
                break
        else:
            tally = Tally(window.label, window.model, window.start, end_us)
            self.tallies.append(tally)
        tally.add(window, end_us)

    def close(self, engine: str, channel: str, rows: list[Row]) -> None:
        analysed_s = sum(tally.analysed_s for tally in self.tallies)
        rows.extend(
            MinuteRow(
                engine,
                channel,
                self.minute_us,
                tally.start_us,
                tally.end_us,
                tally.label,
                tally.model,
                tally.windows,
                tally.impaired,
                tally.analysed_s,
                tally.analysed_s * (1 + self.paused_us / SECOND / analysed_s),
                tally.rpm.value,
                tally.load.value,
                tally.rms.value,
                tally.rms_max,
                tally.health.value,
                tally.confidence.value,
            )
            for tally in self.tallies
        )
        self.tallies, self.paused_us = [], 0


class Summary(msgspec.Struct):
    """One engine's open minutes."""

    engine: str
    channels: dict[str, OpenMinute] = {}
    stopped_us: int | None = None

    def add(self, windows: Sequence[WindowRow], rows: list[Row]) -> None:
        """Take new windows, and append the minutes that they close to `rows`."""
        for window in windows:
            minute_us = window.start - window.start % MINUTE
            current = self.channels.get(window.channel)
            if current is None:
                current = self.channels[window.channel] = OpenMinute(minute_us, window.start)
            elif current.minute_us != minute_us:
                for channel, other in self.channels.items():
                    if other is current or other.end_us < minute_us - _SILENT:
                        other.close(self.engine, channel, rows)
                current.minute_us = minute_us
            current.add(window, self.stopped_us)

    def stopped(self, t_us: int, rows: list[Row]) -> None:
        """The engine stood still, so the time until its next window is not running time."""
        self.stopped_us = t_us
        self.flush(rows)

    def flush(self, rows: list[Row]) -> None:
        for channel, current in self.channels.items():
            current.close(self.engine, channel, rows)
