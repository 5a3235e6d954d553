"""How a site reaches head office."""

from typing import Annotated

import msgspec

from ..broker import Broker
from ..names import is_name

HEARTBEAT_S = 120


def is_site_name(text: str) -> bool:
    """It stands in topics as it is, so that a broker's ACL can compare it with a user's name."""
    return is_name(text) and not set(text) & set("/+#")


class HeadOffice(Broker, frozen=True, kw_only=True, forbid_unknown_fields=True):
    """The other settings are those of head office's broker."""

    site: str
    summaries_s: Annotated[float, msgspec.Meta(ge=1, le=3600)] = 600
    heartbeat_s: Annotated[float, msgspec.Meta(ge=1, le=3600)] = HEARTBEAT_S
    allow_unencrypted: bool = False  # for a link that a VPN protects

    def __post_init__(self) -> None:
        if not self.url:
            raise ValueError('give the `url` of head office\'s broker, such as "mqtts://mqtt.example.com"')
        if not is_site_name(self.site):
            raise ValueError("`site` must be a name with none of the signs /, + and #")
