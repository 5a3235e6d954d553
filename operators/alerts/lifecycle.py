"""The life of an engine's alerts: one for each kind and cause, however many sources see it."""

import hashlib
from collections.abc import Callable

import msgspec
from msgspec.structs import astuple, replace

from ...schemas.packing import State
from ...schemas.tables import Row
from ...schemas.tables.alerts import ActionRow, AlertEvent, AlertRow, CauseRow, ShiftRow
from ...schemas.times import format_time
from .latch import CRITICAL, QUIET, WARNING
from .updates import AlertUpdate

LIVE_BLOCKS = 15  # of newer signal, after which what only a backlog showed is over


class View(State):
    """What one source sees of an alert."""

    channel: str | None
    update: AlertUpdate
    late_blocks: int | None = None  # for a backlog: the live blocks that it still lasts


class Alert(State):
    row: AlertRow  # as it was last raised, escalated or updated
    views: list[View]

    @property
    def level(self) -> int:
        return CRITICAL if self.row.severity == "critical" else WARNING


class Alerts(State):
    open: dict[str, Alert] = {}  # by kind and cause
    shelved: dict[str, tuple[int, int]] = {}  # until when, and at what level. It outlasts the alert.

    @property
    def has_late(self) -> bool:
        return any(view.late_blocks for alert in self.open.values() for view in alert.views)

    def update(
        self, engine: str, update: AlertUpdate, channel: str | None, time_us: int, *, late: bool = False
    ) -> list[Row]:
        """A `late` update comes from a backlog. It can raise an alert, but not change a live one."""
        key = f"{update.kind}/{update.cause}"
        alert = self.open.get(key)
        view = View(
            channel, replace(update, shifts=[], waveform=None, worse=False), LIVE_BLOCKS if late else None
        )
        if alert is None:
            if not update.level:
                return []
            name = hashlib.sha256(msgspec.json.encode([engine, key, time_us])).hexdigest()[:16]
            row = AlertRow(
                engine, time_us, name, update.kind, update.cause, "raised", "warning", "", update.since_us
            )
            self.open[key] = Alert(row, [view])
            return self._announce(key, "raised", update, channel, time_us)
        if late and any(other.late_blocks is None for other in alert.views):
            return []
        same = [
            other
            for other in alert.views
            if other.channel == channel and (other.late_blocks is not None) == late
        ]
        alert.views = [other for other in alert.views if other not in same] + [view] * bool(update.level)
        if update.level > alert.level or update.worse:
            return self._announce(key, "escalated", update, channel, time_us)
        leads = same and channel == alert.row.channel and update.level == alert.level
        if leads and same[0].update != view.update:
            return self._announce(key, "updated", update, channel, time_us)
        return self._follow_views(key, time_us, update.cleared_by)

    def note_live_block(self, time_us: int) -> list[Row]:
        """Let what only a backlog showed run out."""
        for view in (view for alert in self.open.values() for view in alert.views if view.late_blocks):
            view.late_blocks = (view.late_blocks or 0) - 1
        return self._drop(lambda view: view.late_blocks == 0, time_us, "Newer signal no longer shows it")

    def reset(self, channel: str | None, time_us: int, sensor_causes: set[str]) -> list[Row]:
        """Clear the engine's troubles and these of its sensors, as seen by one channel or by any."""

        def is_reset(view: View) -> bool:
            kind, cause = view.update.kind, view.update.cause
            return (
                channel in (None, view.channel)
                and kind != "offline"
                and (kind != "sensor" or cause.split()[0] in sensor_causes)
            )

        rows = self._drop(is_reset, time_us, "The baseline was reset")
        self.shelved = {key: shelving for key, shelving in self.shelved.items() if key in self.open}
        return rows

    def clear_all(self, time_us: int, reason: str) -> list[Row]:
        return self._drop(lambda _: True, time_us, reason)

    def apply(self, action: ActionRow) -> list[Row]:
        key = next((key for key, alert in self.open.items() if alert.row.id == action.alert), None)
        if key is None or (action.severity == "warning" and self.open[key].level == CRITICAL):
            return []  # the alert cleared or got worse before the action reached it
        if action.action == "acknowledge":
            return [self._change(key, "acknowledged", action.time)]
        if action.end is not None and action.end > action.time:
            self.shelved[key] = action.end, self.open[key].level
            return [self._change(key, "shelved", action.time)]
        return [self._change(key, "unshelved", action.time)] if self.shelved.pop(key, None) else []

    def unshelve(self, now_us: int) -> list[Row]:
        over = {key: until_us for key, (until_us, _) in self.shelved.items() if until_us <= now_us}
        self.shelved = {key: shelving for key, shelving in self.shelved.items() if key not in over}
        return [
            self._change(key, "unshelved", until_us) for key, until_us in over.items() if key in self.open
        ]

    def _drop(self, unwanted: Callable[[View], bool], time_us: int, reason: str) -> list[Row]:
        rows: list[Row] = []
        for key, alert in list(self.open.items()):
            alert.views = [view for view in alert.views if not unwanted(view)]
            rows += self._follow_views(key, time_us, reason)
        return rows

    def _follow_views(self, key: str, time_us: int, reason: str) -> list[Row]:
        """Clear an alert that no source sees, and lower one that none sees as critical."""
        alert = self.open[key]
        if not alert.views:
            alert.row = replace(alert.row, message=f"{reason}. It was: {alert.row.message}")
            row = self._change(key, "cleared", max(time_us, alert.row.time + 1))
            del self.open[key]
            return [row]
        worst = max(alert.views, key=lambda view: view.update.level)
        lower = QUIET < worst.update.level < alert.level
        return self._announce(key, "updated", worst.update, worst.channel, time_us) if lower else []

    def _announce(
        self, key: str, event: AlertEvent, update: AlertUpdate, channel: str | None, time_us: int
    ) -> list[Row]:
        alert, last = self.open[key], self.open[key].row
        if event == "escalated" or update.level > self.shelved.get(key, (0, CRITICAL))[1]:
            self.shelved.pop(key, None)
        where = "" if channel is None else f" on channel {channel}"
        alert.row = replace(
            last,
            severity="critical" if update.level == CRITICAL else "warning",
            message=f"{update.message}. Seen{where} since {format_time(last.since)}.",
            channel=channel,
            baseline=update.baseline_us,
        )
        # Readers order an alert's events by time, which must hold when the sensor's clock is set back.
        row = alert.row = self._change(key, event, max(time_us, last.time + (event != "raised")))
        rows: list[Row] = [row, *(CauseRow(row.engine, row.id, row.time, *astuple(c)) for c in update.causes)]
        if update.waveform and channel is not None:
            rows.append(replace(update.waveform, alert=row.id))
            rows += [ShiftRow(row.engine, channel, row.time, row.id, *astuple(s)) for s in update.shifts]
        return rows

    def _change(self, key: str, event: AlertEvent, time_us: int) -> AlertRow:
        until_us = self.shelved[key][0] if key in self.shelved else None
        return replace(self.open[key].row, event=event, time=time_us, until=until_us)
