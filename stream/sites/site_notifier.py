"""Notifies head office's destinations of what arrives from the sites."""

from collections.abc import Callable
from pathlib import Path

import msgspec

from ...schemas.config.fleet_file import Fleet
from ...schemas.parcels import Parcel
from ...schemas.signals import SECOND
from ...schemas.tables import Row
from ...schemas.tables.alerts import AlertRow
from ...schemas.tables.listings import ListingRow
from ...storage.locks import PRIVATE
from ..notify.notifier import Notifier
from ..notify.outbox import Outbox
from .stored import all_rows

_NEWS_US = 86_400 * SECOND  # of a site's history, only alerts this new are notified


class SiteNotifier(Notifier):
    """It gives each site's own time, as the dashboard does."""

    def __init__(
        self, outbox: Outbox, fleet: Fleet, announce: Callable[[str, bytes], bool], results: Path
    ) -> None:
        self._time_zones = dict(fleet.time_zones)
        self._learn_zones(all_rows(results, ListingRow.table))
        fleet = msgspec.structs.replace(fleet, time_zones=self._time_zones)
        super().__init__(outbox, fleet, announce, results / PRIVATE / "relay")

    def add_parcel(self, parcel: Parcel, site: str, now_us: int) -> None:
        self._learn_zones(parcel.rows)
        self.add(_without_old_alerts(parcel.rows, now_us) if parcel.kind == "old" else parcel.rows, site)

    def _learn_zones(self, rows: list[Row]) -> None:
        listings = (row for row in rows if type(row) is ListingRow)
        self._time_zones.update({row.site: row.time_zone for row in listings if row.site and row.time_zone})


def _without_old_alerts(rows: list[Row], now_us: int) -> list[Row]:
    """Leaves out those that are long past, or that were raised and have cleared."""
    alerts = [row for row in rows if type(row) is AlertRow]
    raised, cleared = ({row.id for row in alerts if row.event == event} for event in ("raised", "cleared"))
    over, since_us = raised & cleared, now_us - _NEWS_US
    return [row for row in rows if type(row) is not AlertRow or (row.time > since_us and row.id not in over)]
