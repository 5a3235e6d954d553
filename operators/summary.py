"""Sums an engine's windows by the minute, or its cycles if it has no windows."""

import math
from collections.abc import Sequence

import msgspec

from ..schemas.packing import State
from ..schemas.signals import SECOND, ClockStep
from ..schemas.tables import Row
from ..schemas.tables.crank import CycleRow
from ..schemas.tables.signal import WindowRow
from ..schemas.tables.summaries import CrankMinuteRow, MinuteRow
from .running_time import Pause, RunningTime

MINUTE = 60 * SECOND
_SILENT_US = 10 * SECOND  # a channel this far behind the others can't be trusted to close its own minute
_OPEN_MINUTES = 4  # a backlog has its own beside the newest


class Mean(State):
    total: float = 0.0
    count: int = 0

    @property
    def value(self) -> float | None:
        return self.total / self.count if self.count else None


class LabelSums(State):
    """A minute's windows with one label and model."""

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
        if window.start < self.start_us:
            self.start_us = window.start
        self.windows += 1
        self.impaired += window.quality != "ok"
        self.analysed_s += float(window.duration)
        if window.rms is not None and (self.rms_max is None or window.rms > self.rms_max):
            self.rms_max = float(window.rms)
        level = None if window.quality == "flat" else window.rms  # a dead sensor tells no level
        for mean, value in (
            (self.rpm, window.rpm),
            (self.load, window.load),
            (self.rms, level),
            (self.health, window.health),
            (self.confidence, window.confidence),
        ):
            if value is not None:
                mean.total += float(value)
                mean.count += 1

    def row(self, engine: str, channel: str, minute_us: int, running_s: float) -> MinuteRow:
        key = engine, channel, minute_us, self.start_us, self.end_us, self.label, self.model
        amounts = self.windows, self.impaired, self.analysed_s, running_s
        levels = self.rpm.value, self.load.value, self.rms.value, self.rms_max
        return MinuteRow(*key, *amounts, *levels, self.health.value, self.confidence.value)


class OpenMinute(State):
    minute_us: int
    extra_us: int = 0  # running time beyond that of its windows
    labels: list[LabelSums] = []

    def add(self, window: WindowRow, end_us: int) -> None:
        for sums in self.labels:
            if sums.label == window.label and sums.model == window.model:
                break
        else:
            sums = LabelSums(window.label, window.model, window.start, end_us)
            self.labels.append(sums)
        sums.add(window, end_us)


class ChannelSummary(State):
    minutes: dict[int, OpenMinute] = {}
    time: RunningTime = msgspec.field(default_factory=RunningTime)

    def close(self, engine: str, channel: str, before_us: float) -> list[MinuteRow]:
        """The rows of the minutes before this time, and those that take back pauses which were filled."""
        rows = []
        for minute_us in [minute_us for minute_us in self.minutes if minute_us < before_us]:
            minute = self.minutes.pop(minute_us)
            analysed_s = sum(sums.analysed_s for sums in minute.labels)
            running_s = max(analysed_s + minute.extra_us / SECOND, 0.0)
            shares = [(sums.label, sums.model, sums.analysed_s / analysed_s) for sums in minute.labels]
            for sums, (_, _, share) in zip(minute.labels, shares, strict=True):
                rows.append(sums.row(engine, channel, minute_us, share * running_s))
            for pause in self.time.pauses:
                if not pause.shares and _minute_of(pause.end_us) == minute_us:
                    pause.shares = shares
        for pause in self.time.pauses:
            if pause.filled_us and pause.shares:
                rows += _corrections(engine, channel, pause)
                pause.filled_us = 0
        return rows


class CycleSums(State):
    start_us: int
    end_us: int
    running_us: int = 0


class Summary(State):
    """One engine's open minutes. Each method returns the rows that it closes."""

    engine: str
    channels: dict[str, ChannelSummary] = {}
    stop_us: int = 0  # the latest, for a channel that is yet to be heard
    cycles: dict[int, CycleSums] = {}  # by minute

    def add_cycles(self, cycles: Sequence[CycleRow]) -> list[Row]:
        """Head office gets no cycles, so it needs their sums for an engine that sends no vibration."""
        rows: list[Row] = []
        if self.channels:
            self.cycles.clear()
            return rows
        for cycle in cycles:
            minute_us = _minute_of(cycle.start)
            if (sums := self.cycles.get(minute_us)) is None:
                rows += self._close_cycles(math.inf if len(self.cycles) >= _OPEN_MINUTES else minute_us)
                sums = self.cycles[minute_us] = CycleSums(cycle.start, cycle.end)
            sums.start_us, sums.end_us = min(sums.start_us, cycle.start), max(sums.end_us, cycle.end)
            sums.running_us += cycle.end - cycle.start
        return rows

    def add(self, windows: Sequence[WindowRow]) -> list[MinuteRow]:
        rows = []
        for window in windows:
            minute_us, channel = _minute_of(window.start), self.channels.get(window.channel)
            if channel is None:
                channel = self.channels[window.channel] = ChannelSummary(
                    time=RunningTime(stop_us=self.stop_us)
                )
            if (minute := channel.minutes.get(minute_us)) is None:
                rows += self._close_before(minute_us, channel)
                minute = channel.minutes[minute_us] = OpenMinute(minute_us)
            end_us = window.start + round(window.duration * SECOND)
            minute.extra_us += channel.time.count(window.start, end_us, window.label, window.model)
            minute.add(window, end_us)
        return rows

    def stopped(self, t_us: int) -> list[Row]:
        """The engine stood still, so the time until its next window is not running time."""
        self.stop_us = t_us
        for channel in self.channels.values():
            channel.time.stop(t_us)
        return self.flush(t_us + 1)

    def set_back(self, step: ClockStep) -> list[MinuteRow]:
        """The engine ran in both passes of the time that a clock repeats."""
        if step.channel is None or (channel := self.channels.get(step.channel)) is None:
            return []
        rows = channel.close(self.engine, step.channel, math.inf)
        channel.time.set_back(step.t_us)
        return rows

    def flush(self, before_us: float = math.inf) -> list[Row]:
        rows = self._close_cycles(before_us)
        for name, channel in self.channels.items():
            rows += channel.close(self.engine, name, before_us)
        return rows

    def _close_cycles(self, before_us: float) -> list[Row]:
        closed = [self.cycles.pop(minute_us) for minute_us in list(self.cycles) if minute_us < before_us]
        return [
            CrankMinuteRow(self.engine, sums.start_us, sums.end_us, sums.running_us / SECOND)
            for sums in closed
        ]

    def _close_before(self, minute_us: int, opening: ChannelSummary) -> list[MinuteRow]:
        rows = []
        for name, channel in self.channels.items():
            if channel is opening:
                is_full = len(channel.minutes) >= _OPEN_MINUTES
                rows += channel.close(self.engine, name, math.inf if is_full else minute_us)
            elif channel.time.end_us < minute_us - _SILENT_US:
                rows += channel.close(self.engine, name, minute_us)
        return rows


def _minute_of(t_us: int) -> int:
    return t_us - t_us % MINUTE


def _corrections(engine: str, channel: str, pause: Pause) -> list[MinuteRow]:
    """Rows with no window that correct the running time, in the minute and labels that got the pause."""
    t_us, filled_s = pause.end_us, pause.filled_us / SECOND
    return [
        LabelSums(label, model, t_us, t_us).row(engine, channel, _minute_of(t_us), -share * filled_s)
        for label, model, share in pause.shares
    ]
