"""The table of how alerts reach their destinations."""

from typing import ClassVar

from .row import Row, Time


class DestinationRow(Row):
    """A destination of alerts began to fail, still fails, or works."""

    table: ClassVar[str] = "destinations"

    time: Time
    destination: str  # its name, and never its address
    failing: bool
    reason: str | None
    waiting: int  # alert events not yet delivered
