"""Settings for the results folder."""

import re
from typing import Annotated, Literal

import msgspec

# The other tables are small, and an engine's state or an open alert can rest on their oldest rows.
Expiring = Literal[
    "windows",
    "features",
    "cycles",
    "events",
    "broadband",
    "waveforms",
    "records",
    "minutes",
    "context",
    "gaps",
    "rejects",
]
Movable = Literal["windows", "features", "cycles", "events", "broadband", "minutes", "context"]
Days = Annotated[int, msgspec.Meta(ge=1)]


class Bucket(msgspec.Struct, frozen=True, forbid_unknown_fields=True):
    """A place in an S3-compatible store. Its keys are never part of these settings."""

    url: str  # s3://BUCKET or s3://BUCKET/PREFIX
    endpoint: str
    region: str = "us-east-1"

    def __post_init__(self) -> None:
        if not re.fullmatch(r"s3://[\w.-]+(/[\w=-][\w.=-]*)*/?", self.url, re.ASCII):
            raise ValueError("write `url` as s3://BUCKET/PREFIX, in letters, digits and . _ - =")
        if not re.fullmatch(r"https?://[^/@?#\s]+/?", self.endpoint):
            raise ValueError("write `endpoint` as https://HOST or https://HOST:PORT")


class Storage(msgspec.Struct, frozen=True, forbid_unknown_fields=True):
    keep_all_features: bool = False
    retention_days: dict[Expiring, Days] = {}  # a table that is not named is kept for good
    archive: Bucket | None = None
    archive_days: dict[Movable, Days] = {}  # a table that is not named stays in the folder

    def __post_init__(self) -> None:
        if bool(self.archive) != bool(self.archive_days):
            raise ValueError("`archive` says where days go and `archive_days` says when: give both")
        if both := self.retention_days.keys() & self.archive_days.keys():
            raise ValueError(f"`{min(both)}` can be deleted or archived, not both: name it only once")
