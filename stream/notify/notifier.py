"""Alerts go out at least once: from an outbox in the checkpoint, by a thread for each destination."""

from collections.abc import Callable, Sequence
from pathlib import Path

import msgspec

from ...common.batches import grouped
from ...schemas.config.fleet_file import Fleet
from ...schemas.tables import Row
from ...schemas.tables.alerts import AlertRow, CauseRow
from ...schemas.tables.notifications import DestinationRow
from .outbox import Notification, Outbox, notification_of
from .overflow import events_to_drop
from .relay import Relay
from .routes import broker_route, routes_of
from .sender import Sender


class Notifier:
    """`publish(topic, payload)` is called from another thread. It may block, and says if it was acked.

    Only the first worker sends the messages that group alerts. The others pass their events to it through
    `relay_folder`.
    """

    def __init__(
        self,
        outbox: Outbox,
        fleet: Fleet,
        publish: Callable[[str, bytes], bool],
        relay_folder: Path,
        *,
        is_first: bool = True,
    ) -> None:
        routes = {route.key: route for route in [broker_route(publish), *routes_of(fleet)]}
        relays = {key: Relay(relay_folder / key) for key, route in routes.items() if route.group_s}
        if not is_first:
            for key, relay in relays.items():
                routes[key] = msgspec.structs.replace(routes[key], receiver=relay, group_s=0)
        outbox.waiting = {key: outbox.waiting.get(key, []) for key in routes}
        self._outbox, self._fleet, self._relays = outbox, fleet, relays if is_first else {}
        self._unposted = {key: list(waiting) for key, waiting in outbox.waiting.items()}
        self._read_relays()
        self._senders = {key: Sender(routes[key], was_failing=bool(self._unposted[key])) for key in routes}

    def add(self, rows: Sequence[Row], site: str | None = None) -> None:
        """Put the alerts among `rows` in the outbox with their causes, just before all are committed.

        `site` is the one that sent them to head office.
        """
        alerts = [row for row in rows if type(row) is AlertRow]
        if not alerts:
            return
        self._forget_finished()
        causes = grouped((row for row in rows if type(row) is CauseRow), lambda cause: cause.alert)
        for alert in alerts:
            latest_us = max((cause.time for cause in causes[alert.id]), default=None)
            latest = [cause for cause in causes[alert.id] if cause.time == latest_us]
            notification = notification_of(alert, self._fleet, latest, site)
            routed = self._at_highest_severity(alert)
            for key, sender in self._senders.items():
                if sender.route.wants(routed, notification.site):
                    self._outbox.waiting[key].append(notification)
                    self._unposted[key].append(notification)

    def deliver(self) -> None:
        """Start sending what has been committed. It never blocks."""
        self._forget_finished()
        self._read_relays()
        for key, sender in self._senders.items():
            if self._unposted[key]:
                dropped = events_to_drop(self._outbox.waiting[key], sender.name)
                dropped |= events_to_drop(self._relayed(key), sender.name)
                self._forget(key, dropped)
                sender.post(self._unposted[key], dropped)
                self._unposted[key] = []

    def reports(self) -> list[DestinationRow]:
        """The new rows about destinations that fail, or work again."""
        return [one.reports.popleft() for one in self._senders.values() for _ in range(len(one.reports))]

    def close(self) -> None:
        """Stop sending. What is left in the outbox goes out after the next start."""
        for sender in self._senders.values():
            sender.close()
        self._forget_finished()

    def _at_highest_severity(self, alert: AlertRow) -> AlertRow:
        """Whoever was told of a critical alert is told of its end, even if it has eased to a warning."""
        critical = self._outbox.critical
        if alert.severity == "critical":
            critical.add(alert.id)
        routed = msgspec.structs.replace(alert, severity="critical") if alert.id in critical else alert
        if alert.event == "cleared":
            critical.discard(alert.id)
        return routed

    def _read_relays(self) -> None:
        for key, relay in self._relays.items():
            self._unposted[key] += relay.new()

    def _relayed(self, key: str) -> list[Notification]:
        return list(self._relays[key].read.values()) if key in self._relays else []

    def _forget_finished(self) -> None:
        for key, sender in self._senders.items():
            self._forget(key, {sender.finished.popleft() for _ in range(len(sender.finished))})

    def _forget(self, key: str, ids: set[str]) -> None:
        if ids:
            self._outbox.waiting[key] = [one for one in self._outbox.waiting[key] if one.id not in ids]
            if key in self._relays:
                self._relays[key].forget(ids)
