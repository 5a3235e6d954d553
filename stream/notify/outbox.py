"""The alert events that wait to be sent. They are saved in the checkpoint."""

from collections.abc import Sequence
from typing import Any

import msgspec

from ...schemas.config.fleet_file import Engine, Fleet
from ...schemas.tables.alerts import AlertRow, CauseRow
from ...schemas.times import to_datetime
from ...schemas.topics import engine_topic

FORMAT_VERSION = 1
ALL_ENGINES = "all engines"  # the engine of an alert for a whole site


class Notification(msgspec.Struct, frozen=True):
    """One event of an alert. The names of the fields are part of the checkpoint's format."""

    id: str
    topic: str
    body: bytes  # the alert's row as JSON
    site: str | None = None
    causes: tuple[CauseRow, ...] = ()
    time_zone: str | None = None  # of the site

    def alert(self) -> dict[str, Any]:
        return msgspec.json.decode(self.body)


class Outbox(msgspec.Struct):
    """By destination: `mqtt`, or a hash of its name or of a plain webhook's address."""

    waiting: dict[str, list[Notification]] = {}
    critical: set[str] = set()  # the ids of open alerts that have been critical
    outage_us: int | None = None  # when the broker was lost, while the alert for that is open


def notification_of(
    alert: AlertRow, fleet: Fleet, causes: Sequence[CauseRow] = (), site: str | None = None
) -> Notification:
    fields = msgspec.structs.asdict(alert)
    for name in ("time", "since", "until", "baseline"):
        if fields[name] is not None:
            fields[name] = to_datetime(fields[name])
    event_id = f"{alert.id}-{alert.event}-{alert.time}"
    body = msgspec.json.encode({"format": FORMAT_VERSION, "event_id": event_id, **fields})
    site = site or fleet.engines.get(alert.engine, Engine()).site
    time_zone = fleet.time_zones.get(site or "", fleet.time_zone)
    return Notification(event_id, engine_topic(alert.engine, "alert"), body, site, tuple(causes), time_zone)
