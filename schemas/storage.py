"""Settings for the results folder."""

from typing import Annotated, Literal

import msgspec

# The other tables are small, and an engine's state or an open alert can rest on their oldest rows.
Expiring = Literal["windows", "features", "cycles", "broadband", "waveforms", "minutes", "gaps", "rejects"]
Days = Annotated[int, msgspec.Meta(ge=1)]


class Storage(msgspec.Struct, frozen=True, forbid_unknown_fields=True):
    keep_all_features: bool = False
    retention_days: dict[Expiring, Days] = {}  # a table that is not named is kept for good
