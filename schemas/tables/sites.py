"""Tables that head office keeps about its sites."""

from typing import ClassVar, Literal

from .row import Row, Time

LinkState = Literal["connected", "catching_up", "cut_off"]
LINK_ROWS_EVERY_S = 300


class LinkRow(Row):
    """A site's link changed its state, or has kept it for another LINK_ROWS_EVERY_S."""

    table: ClassVar[str] = "links"

    site: str
    time: Time
    state: LinkState
    heard: Time | None  # when head office last had the site's current alerts and states
    waiting_bytes: int  # at the site
    reason: str | None  # why it is cut off


class SiteEngineRow(Row):
    """A site first sent rows of an engine."""

    table: ClassVar[str] = "site_engines"

    engine: str  # its name at head office
    time: Time
    site: str
    name: str  # at its site
