"""An engine's alerts and state, from the notes of its channels and its crank."""

import msgspec

from ...schemas.packing import State
from ...schemas.tables import Row
from ...schemas.tables.alerts import STANDS
from ..alerts.lifecycle import Alerts
from ..alerts.updates import AlertUpdate, Note, Status
from .status import StatusLog, overall_state, overall_verdict


class Board(State):
    engine: str
    alerts: Alerts = msgspec.field(default_factory=Alerts)
    channels: dict[str, Status] = {}
    crank: Status = msgspec.field(default_factory=Status)
    stopped_us: tuple[int, int] | None = None  # the first and last time it was seen standing
    offline: bool = False
    unheard: bool = False  # it has started, and no vibration has come
    log: StatusLog = msgspec.field(default_factory=StatusLog)
    crank_state: Status | None = None  # of an engine with only a crank sensor
    no_broker: bool = False

    def act(self, notes: list[Note]) -> list[Row]:
        rows: list[Row] = []
        for index, note in enumerate(notes):
            if isinstance(note.news, AlertUpdate):
                rows += self.alerts.update(self.engine, note.news, note.channel, note.time_us, late=note.late)
            elif note.channel is not None:
                self.channels[note.channel] = note.news
                self.stopped_us = (note.time_us, note.time_us) if note.news.state == "stopped" else None
            elif note.news.state:
                self.crank_state, self.stopped_us = note.news, None
            elif not note.late:
                self.crank = note.news
            if index + 1 == len(notes) or notes[index + 1].time_us != note.time_us:
                rows += self.report(note.time_us)
        return rows

    def stop(self, time_us: int) -> None:
        self.stopped_us = self.stopped_us[0] if self.stopped_us else time_us, time_us

    def note_gateway(
        self, offline: bool, updates: list[AlertUpdate], now_us: int, signal_us: int
    ) -> list[Row]:
        """Its alerts are dated by the wall clock, but its state by the signal's, as all states are."""
        self.offline = offline
        rows = [row for update in updates for row in self.alerts.update(self.engine, update, None, now_us)]
        return rows + self.report(signal_us)

    def report(self, time_us: int) -> list[Row]:
        """A row of `status`, if the state or the verdict has changed."""
        state = self._state()
        view = overall_verdict([self.crank, *(self.channels[name] for name in sorted(self.channels))])
        return self.log.report(
            self.engine, time_us, Status(state.state, view.verdict, view.evidence, state.reason)
        )

    def _state(self) -> Status:
        rows = [alert.row for alert in self.alerts.open.values()]
        if self.offline:
            return Status("offline", reason="No message arrives")
        if self.no_broker:
            return Status("offline", reason="Crankwatch can't reach its broker")
        state = self._state_without_alerts()
        stands = [STANDS] if state.state == "stopped" else []
        if any(row.kind in ("drift", "fault", "limit") for row in rows):
            return Status("alerting", reason=STANDS if stands else None)
        if causes := sorted(row.cause for row in rows if row.kind == "sensor"):
            return Status("bad_sensor", reason=". ".join([*stands, f"Sensor alert: {', '.join(causes)}"]))
        return state

    def _state_without_alerts(self) -> Status:
        if self.crank_state and not self.channels:
            standing = Status("starting" if self.unheard else "stopped")
            return standing if self.stopped_us else self.crank_state
        state = overall_state(self.channels.values() or [Status("stopped")] * bool(self.stopped_us))
        if state.state == "stopped" and not state.reason and self.unheard:
            return Status("starting", reason="No vibration has arrived since the start")
        return state
