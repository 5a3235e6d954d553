"""The life of an engine's alerts: one for each kind and cause, however many sensors see it."""

import hashlib

import msgspec

from ...schemas.signals import format_time
from ...schemas.tables import Row
from ...schemas.tables.alerts import ActionRow, AlertRow, CauseRow, Event, ShiftRow
from .latch import CRITICAL
from .updates import AlertUpdate


class Alert(msgspec.Struct):
    row: AlertRow  # as it was last raised or escalated
    channels: list[str | None]  # that still see it
    level: int


class Alerts(msgspec.Struct):
    open: dict[str, Alert] = {}  # by kind and cause
    shelved: dict[str, int] = {}  # until when. It outlasts an alert, in case that comes and goes.

    def kinds(self) -> set[str]:
        return {alert.row.kind for alert in self.open.values()}

    def claim(
        self, engine: str, claim: AlertUpdate, channel: str | None, time_us: int, rows: list[Row]
    ) -> None:
        key = f"{claim.kind}/{claim.cause}"
        alert = self.open.get(key)
        if not claim.level:
            if alert and channel in alert.channels:
                alert.channels.remove(channel)
                if not alert.channels:
                    self._clear(key, time_us, "No longer seen", rows)
        elif alert is None:
            name = hashlib.sha256(msgspec.json.encode([engine, key, time_us])).hexdigest()[:16]
            self.open[key] = Alert(
                self._announce(engine, name, "raised", claim, channel, time_us, rows), [channel], claim.level
            )
        else:
            if channel not in alert.channels:
                alert.channels.append(channel)
            if claim.level > alert.level:
                alert.level = claim.level
                self.shelved.pop(key, None)
                claim.since_us = alert.row.since
                alert.row = self._announce(engine, alert.row.id, "escalated", claim, channel, time_us, rows)

    def apply(self, action: ActionRow, rows: list[Row]) -> None:
        key = next((key for key, alert in self.open.items() if alert.row.id == action.alert), None)
        if key is None or action.severity not in (None, self.open[key].row.severity):
            return  # the alert cleared or got worse before the action reached it
        if action.action == "acknowledge":
            self._change(key, "acknowledged", action.time, rows)
        elif action.end is not None and action.end > action.time:
            self.shelved[key] = action.end
            self._change(key, "shelved", action.time, rows)
        elif self.shelved.pop(key, None):
            self._change(key, "unshelved", action.time, rows)

    def unshelve(self, now_us: int, rows: list[Row]) -> None:
        for key, until_us in list(self.shelved.items()):
            if until_us <= now_us:
                del self.shelved[key]
                if key in self.open:
                    self._change(key, "unshelved", until_us, rows)

    def reset(self, time_us: int, rows: list[Row]) -> None:
        """Clear all that the signal raised. What is still wrong is raised again."""
        for key, alert in list(self.open.items()):
            if alert.row.kind != "offline" and key != "sensor/clock":
                self._clear(key, max(time_us, alert.row.time + 1), "The baseline was reset", rows)

    def _announce(
        self,
        engine: str,
        name: str,
        event: Event,
        claim: AlertUpdate,
        channel: str | None,
        time_us: int,
        rows: list[Row],
    ) -> AlertRow:
        where = "" if channel is None else f" on channel {channel}"
        until_us = self.shelved.get(f"{claim.kind}/{claim.cause}")
        row = AlertRow(
            engine=engine,
            time=time_us,
            id=name,
            kind=claim.kind,
            cause=claim.cause,
            event=event,
            severity="critical" if claim.level >= CRITICAL else "warning",
            message=f"{claim.message}. Seen{where} since {format_time(claim.since_us)}.",
            since=claim.since_us,
            channel=channel,
            until=until_us,
            baseline=claim.baseline_us,
        )
        rows.append(row)
        rows += [CauseRow(engine, name, time_us, *msgspec.structs.astuple(cause)) for cause in claim.causes]
        if claim.waveform and channel is not None:
            rows.append(msgspec.structs.replace(claim.waveform, alert=name))
            for shift in claim.shifts:
                rows.append(ShiftRow(engine, channel, time_us, name, *msgspec.structs.astuple(shift)))
        return row

    def _change(self, key: str, event: Event, time_us: int, rows: list[Row]) -> None:
        row = self.open[key].row
        rows.append(msgspec.structs.replace(row, event=event, time=time_us, until=self.shelved.get(key)))

    def _clear(self, key: str, time_us: int, reason: str, rows: list[Row]) -> None:
        row = self.open[key].row
        row = self.open[key].row = msgspec.structs.replace(row, message=f"{reason}. It was: {row.message}")
        self._change(key, "cleared", time_us, rows)
        del self.open[key]
