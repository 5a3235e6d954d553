"""Tells people that a worker has lost its broker, as it then watches nothing."""

from ..schemas.config.fleet_file import Fleet
from ..schemas.signals import SECOND
from ..schemas.tables.alerts import AlertRow
from ..schemas.times import format_time
from .notify.notifier import Notifier
from .notify.outbox import ALL_ENGINES, Outbox

PATIENCE_S = 60  # as for a silent stream


class BrokerOutage:
    """It sends one alert for each site. That is not stored: the engines' states are its record."""

    def __init__(self, fleet: Fleet, outbox: Outbox, notifier: Notifier, *, is_first: bool) -> None:
        self._outbox, self._notifier = outbox, notifier
        sites = sorted({engine.site for engine in fleet.engines.values() if engine.site}) or [None]
        self._sites = sites if is_first else []
        self._lost_us: int | None = None

    def goes_on(self, now_us: int) -> bool:
        """Call it while there is no broker. It says if that has lasted too long."""
        self._lost_us = self._lost_us or now_us
        is_long = now_us - self._lost_us > PATIENCE_S * SECOND
        if is_long and self._outbox.outage_us is None:
            self._outbox.outage_us = self._lost_us
            message = f"Crankwatch can't reach its broker since {format_time(self._lost_us)}."
            self._send(message, self._lost_us, now_us, is_over=False)
        return is_long

    def end(self, now_us: int) -> None:
        if since_us := self._outbox.outage_us:
            self._send("The broker answers again.", since_us, now_us, is_over=True)
        self._lost_us = self._outbox.outage_us = None

    def _send(self, message: str, since_us: int, now_us: int, *, is_over: bool) -> None:
        event = "cleared" if is_over else "raised"
        for number, site in enumerate(self._sites):
            name = f"broker-{since_us // SECOND}-{number}"
            alert = AlertRow(
                ALL_ENGINES, now_us, name, "offline", "broker", event, "warning", message, since_us
            )
            self._notifier.add([alert], site)
