"""Tables that complete `actions`: who did each, and whether the worker has applied it."""

from typing import ClassVar

from .row import Row, Time


class AuthorRow(Row):
    table: ClassVar[str] = "authors"

    action: str  # its id
    time: Time
    name: str | None


class AppliedRow(Row):
    table: ClassVar[str] = "applied"

    action: str  # its id
    time: Time  # of the action
