"""Settings for the results folder."""

import msgspec


class Storage(msgspec.Struct, frozen=True, forbid_unknown_fields=True):
    keep_all_features: bool = False
