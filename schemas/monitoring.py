"""Settings for alerts: the user's limits, and where alerts go."""

import msgspec


class Limits(msgspec.Struct, frozen=True, forbid_unknown_fields=True):
    """Limits on broadband vibration."""


class Notify(msgspec.Struct, frozen=True, forbid_unknown_fields=True):
    webhooks: tuple[str, ...] = ()
