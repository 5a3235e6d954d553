"""One engine's state, verdict and alerts, from all its channels and its crank."""

import math

import msgspec

from ...schemas.config.fleet_file import TypeSettings
from ...schemas.model import UNKNOWN, is_fault, label_parts
from ...schemas.signals import SECOND, Diagnosis, Window
from ...schemas.tables import Row
from ...schemas.tables.alerts import ActionRow, State, StatusRow
from ...schemas.tables.crank import CycleRow
from ..alerts.lifecycle import Alerts
from ..alerts.updates import AlertUpdate, Condition, Note
from ..crank.misfire_alerts import Misfires
from .channel import Assessment, Channel
from .merge import Merge
from .presence import STREAMING_US, Presence


class Monitor(msgspec.Struct):
    engine: str
    channels: dict[str, Channel] = {}
    misfires: Misfires = msgspec.field(default_factory=Misfires)
    merge: Merge = msgspec.field(default_factory=Merge)
    presence: Presence = msgspec.field(default_factory=Presence)
    alerts: Alerts = msgspec.field(default_factory=Alerts)
    conditions: dict[str, Condition] = {}  # by channel
    crank: Condition = msgspec.field(default_factory=Condition)
    stopped_us: tuple[int, int] | None = None  # the first and last time it was seen standing
    status: StatusRow | None = None

    @property
    def open_alerts(self) -> int:
        return len(self.alerts.open)

    def add(
        self, window: Window, diagnosis: Diagnosis | None, settings: TypeSettings, rows: list[Row]
    ) -> Assessment:
        """Take a channel's next window. Alerts and states follow at the next `settle`."""
        channel = self.channels.get(window.channel)
        if channel is None:
            channel = self.channels[window.channel] = Channel(standing=self.stopped_us is not None)
        assessment = channel.add(window, diagnosis, settings, self.merge.notes, rows)
        self.merge.advance(window.channel, (window.start_us + channel.end_us) // 2)
        return assessment

    def crank_cycles(self, cycles: list[CycleRow], rows: list[Row]) -> None:
        """Take cycles before the windows that were cut from them."""
        self.settle(rows)
        for cycle in cycles:
            self.merge.notes += [Note(cycle.start, None, news) for news in self.misfires.add(cycle)]
            self.merge.advance(None, cycle.end)

    def stopped(self, t_us: int, rows: list[Row]) -> None:
        self.settle(rows, t_us)
        self.stopped_us = self.stopped_us[0] if self.stopped_us else t_us, t_us
        for channel in self.channels.values():
            channel.stop()
        for condition in self.conditions.values():
            condition.state = "stopped"
        self._report(t_us, rows)

    def heard(self, t_us: int, arrival_us: int, rows: list[Row]) -> None:
        reached_us = {name: channel.end_us for name, channel in self.channels.items()}
        if claims := self.presence.heard(t_us, arrival_us, reached_us, running=self.stopped_us is None):
            for channel, claim in claims:
                self.alerts.claim(self.engine, claim, channel, arrival_us, rows)
            self._report(t_us, rows)

    def tick(self, now_us: int, rows: list[Row]) -> None:
        if self.alerts.shelved:
            self.alerts.unshelve(now_us, rows)
        unbroken_us = max(
            (channel.end_us - channel.burst_us for channel in self.channels.values()), default=0
        )
        if claim := self.presence.tick(now_us, unbroken_us):
            self.flush(rows)
            # A gateway that falls silent just after a stop was switched off with its engine.
            if not self.stopped_us or self.stopped_us[1] - self.stopped_us[0] > STREAMING_US:
                self.alerts.claim(self.engine, claim, None, now_us, rows)
            self._report(self._latest_us(), rows)

    def apply(self, action: ActionRow, rows: list[Row]) -> None:
        if action.action in ("acknowledge", "shelve"):
            self.alerts.apply(action, rows)
        elif action.action == "reset":
            self.flush(rows)
            self.alerts.reset(action.time, rows)
            latest_us = self._latest_us()
            self.channels, self.conditions, self.misfires, self.crank = {}, {}, Misfires(), Condition()
            self.presence.channels = {}
            self._report(latest_us, rows)

    def flush(self, rows: list[Row]) -> None:
        """Stop waiting for the other channels, as when a recording has ended."""
        self.settle(rows, math.inf)

    def _latest_us(self) -> int:
        ends = [channel.end_us for channel in self.channels.values()]
        return max([*ends, *(self.stopped_us or ()), self.status.time if self.status else 0])

    def settle(self, rows: list[Row], until_us: float = -math.inf) -> None:
        """Act on what all channels have got past."""
        notes = self.merge.release(until_us) if self.merge.notes else []
        for index, note in enumerate(notes):
            if isinstance(note.news, AlertUpdate):
                self.alerts.claim(self.engine, note.news, note.channel, note.time_us, rows)
            elif note.channel is None:
                self.crank = note.news
            else:
                self.conditions[note.channel] = msgspec.structs.replace(note.news)
                self.stopped_us = None
            if index + 1 == len(notes) or notes[index + 1].time_us != note.time_us:
                self._report(note.time_us, rows)

    def _state(self) -> State:
        kinds, states = self.alerts.kinds(), {condition.state for condition in self.conditions.values()}
        if self.presence.offline:
            return "offline"
        if kinds & {"drift", "fault", "limit"}:
            return "alerting"
        if "sensor" in kinds:
            return "bad_sensor"
        if self.stopped_us or states == {"stopped"}:
            return "stopped"
        return "starting" if "starting" in states else "healthy" if "healthy" in states else "learning"

    def _verdict(self) -> Condition:
        """Any fault that a source sees, else a sound engine if one sees that, else unknown."""
        views = [
            view
            for view in (self.crank, *(self.conditions[name] for name in sorted(self.conditions)))
            if view.verdict
        ]
        known = [view for view in views if view.verdict != UNKNOWN]
        faulty = [view for view in known if is_fault(view.verdict or "")]
        if not faulty:
            return (known or views or [Condition()])[0]
        parts = sorted({part for view in faulty for part in label_parts(view.verdict or "")})
        evidence = {view.verdict: view.evidence or "" for view in reversed(faulty)}
        return Condition(None, "+".join(parts), ". ".join(evidence.values()))

    def _report(self, time_us: int, rows: list[Row]) -> None:
        state, view, last = self._state(), self._verdict(), self.status
        if last and (state, view.verdict) == (last.state, last.verdict):
            return
        if last and 0 <= last.time - time_us < 3600 * SECOND:
            time_us = last.time + 1  # readers take the latest row for the present state
        self.status = StatusRow(self.engine, time_us, state, view.verdict, view.evidence)
        rows.append(self.status)
