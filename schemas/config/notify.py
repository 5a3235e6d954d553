"""Settings for where alerts go."""

from typing import Annotated, Literal
from urllib.parse import urlsplit

import msgspec

Kind = Literal["drift", "fault", "limit", "sensor", "offline"]
NotifiedEvent = Literal["raised", "escalated", "acknowledged", "shelved", "unshelved", "cleared"]


class Destination(msgspec.Struct, frozen=True, forbid_unknown_fields=True):
    """A person or system that gets alerts. In addresses and headers, ${NAME} is an environment variable."""

    name: Annotated[str, msgspec.Meta(min_length=1)]
    url: str | None = None  # an Apprise address, such as mailtos://... or slack://...
    webhook: str | None = None
    headers: dict[str, str] = {}
    body: str | None = None  # a Jinja template. Without it, a webhook gets the alert as JSON.
    sites: tuple[str, ...] = ()  # with none listed, all sites. So too for `kinds`.
    kinds: tuple[Kind, ...] = ()
    severity: Literal["warning", "critical"] = "warning"  # the lowest that is sent
    events: tuple[NotifiedEvent, ...] = ("raised", "escalated", "cleared")

    def __post_init__(self) -> None:
        if (self.url is None) == (self.webhook is None):
            raise ValueError("give either `url`, for email and chat, or `webhook`")
        if self.url is not None and (self.headers or self.body is not None):
            raise ValueError("`headers` and `body` are for a `webhook`, and this destination has a `url`")


class Notify(msgspec.Struct, frozen=True, forbid_unknown_fields=True):
    webhooks: tuple[str, ...] = ()
    destinations: tuple[Destination, ...] = ()
    dashboard_url: str = "http://localhost:8050"  # for the links in messages
    group_s: Annotated[float, msgspec.Meta(ge=0, le=600)] = 10  # how long a message waits for more alerts

    def __post_init__(self) -> None:
        # A webhook's address is often its secret, so errors name it by position.
        for number, url in enumerate(self.webhooks, 1):
            require_web_address(url, f"webhook {number}")
        require_web_address(self.dashboard_url, "`dashboard_url`")
        names = [destination.name for destination in self.destinations]
        if repeated := [name for name in names if names.count(name) > 1]:
            raise ValueError(f"two destinations are named {repeated[0]!r}: rename one")


def require_web_address(url: str, name: str) -> None:
    parts = urlsplit(url)
    if parts.scheme not in ("http", "https") or not parts.hostname:
        raise ValueError(f"{name} must start with http:// or https:// and a host")
