"""What readers of the results need to know of the fleet file."""

from typing import ClassVar

from .row import Row, Time


class ListingRow(Row):
    """An engine as the fleet file listed it, whether or not it has ever been heard."""

    table: ClassVar[str] = "listings"

    engine: str
    time: Time
    type: str | None
    site: str | None
    time_zone: str | None
    topics: list[str]  # the MQTT filters of its mapped messages
    cycle_deg: int
    cylinders: list[str]  # their names, where their number is known
    firing_deg: list[float]  # of each, after the start of a window that is cut by angle
    has_vibration: bool = True  # false for an engine with only a crank sensor


class LimitRow(Row):
    """A limit that the fleet file set on a column of `broadband`."""

    table: ClassVar[str] = "limits"

    engine: str
    channel: str | None  # null for all that have none of their own
    time: Time  # as in `listings`
    measure: str
    warning: float | None
    critical: float | None
