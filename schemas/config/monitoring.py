"""The user's limits on vibration."""

from typing import Annotated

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
