"""Settings for the results folder."""

from typing import Annotated, Literal

import msgspec

# The other tables are small, and an open alert or a finding can rest on their oldest rows.
Expiring = Literal["windows", "features", "cycles", "broadband", "minutes", "gaps", "rejects"]


class Storage(msgspec.Struct, frozen=True, forbid_unknown_fields=True):
    keep_all_features: bool = False
    retention_days: dict[
        Expiring, Annotated[int, msgspec.Meta(ge=1)]
    ] = {}  # a table not named is kept for good
