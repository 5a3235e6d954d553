"""Settings for alerts: the user's limits, and where alerts go."""

from typing import Annotated
from urllib.parse import urlsplit

import msgspec

Positive = Annotated[float, msgspec.Meta(gt=0)]


class Limit(msgspec.Struct, frozen=True, forbid_unknown_fields=True):
    warning: Positive | None = None
    critical: Positive | None = None

    def __post_init__(self) -> None:
        if self.warning and self.critical and self.warning > self.critical:
            raise ValueError("the warning limit is above the critical one: swap them")


class Limits(msgspec.Struct, frozen=True, forbid_unknown_fields=True):
    """Limits on RMS vibration from 2 to 1000 Hz. There are none unless the user sets them."""

    acceleration_m_s2: Limit | None = None
    velocity_mm_s: Limit | None = None
    displacement_um: Limit | None = None


class Notify(msgspec.Struct, frozen=True, forbid_unknown_fields=True):
    webhooks: tuple[str, ...] = ()

    def __post_init__(self) -> None:
        # A webhook's address is often its secret, so errors name it by position.
        for number, url in enumerate(map(urlsplit, self.webhooks), 1):
            if url.scheme not in ("http", "https") or not url.hostname:
                raise ValueError(f"webhook {number} must start with http:// or https:// and a host")
