"""A site's connection to head office's broker, which uses as few bytes as it can."""

import time
from contextlib import suppress
from ipaddress import ip_address

import msgspec

from ...common.error_text import at
from ...common.errors import InputError
from ...schemas.config.head_office import HeadOffice
from ...schemas.parcels import CONTROL, Heartbeat, topic_of
from ..mqtt.address import address_of, password_of, tls_context
from ..mqtt.client import Client, Distrusted
from ..mqtt.connection import connect, subscribe
from ..mqtt.delivery import Delivery

_RETRY_S, _LONGEST_WAIT_S = 3, 300  # a handshake takes about 5 kB
_STALLED_S = 45  # a heartbeat may wait behind a few parcels


def checked_settings(office: HeadOffice) -> HeadOffice:
    """The settings with the site's name as the user, unless they name another."""
    with at("[head_office]"):
        address = address_of(office)
        if address.tls:
            tls_context(office)
        elif not (office.allow_unencrypted or _is_loopback(address.host)):
            raise InputError("the link would not be encrypted: use mqtts://, or set `allow_unencrypted`")
        if address.username and not office.password_file:  # the environment's is for the site's own broker
            raise InputError("a user needs a `password_file`")
        if not office.password_file:
            return office
        password_of(office)
        return msgspec.structs.replace(office, username=address.username or office.site)


def _is_loopback(host: str) -> bool:
    with suppress(ValueError):
        return ip_address(host).is_loopback
    return host == "localhost"


class OfficeConnection:
    """Connects when it can. The heartbeat takes the place of MQTT's pings."""

    def __init__(self, office: HeadOffice) -> None:
        self._office = checked_settings(office)
        self.client: Client | None = None
        self.arrived: list[Delivery] = []
        self._retry_at, self._retry_s = 0.0, _RETRY_S
        self._asked_at: float | None = None  # of the first heartbeat that the broker has yet to take
        self._stalled_s = _STALLED_S

    @property
    def awaits_broker(self) -> bool:
        return self._asked_at is not None

    def connect(self) -> bool:
        """Whether that has made a new connection."""
        if self.client or time.monotonic() < self._retry_at:
            return False
        site, keep_alive_s = self._office.site, round(60 + 4 * self._office.heartbeat_s)
        self.client = connect(
            self._office,
            self.arrived.append,
            session=f"cw-site-{site}",
            lasting=False,
            keep_alive_s=keep_alive_s,
        )
        subscribe(self.client, [topic_of(site, "down", "+")], qos=0)
        return True

    def loop(self, timeout_s: float) -> None:
        if not self.client:
            return time.sleep(timeout_s)
        self.client.loop(timeout_s)
        if self._asked_at and time.monotonic() - self._asked_at > self._stalled_s:
            self._stalled_s = min(2 * self._stalled_s, _LONGEST_WAIT_S)  # it may be only very slow
            raise InputError(f"the broker at {self.client.address} does not answer")

    def send_heartbeat(self, heartbeat: Heartbeat) -> None:
        if self.client:
            self._asked_at = self._asked_at or time.monotonic()
            topic = topic_of(self._office.site, "up", CONTROL)
            self.client.publish(topic, msgspec.msgpack.encode(heartbeat), self._on_taken)

    def answered(self) -> None:
        self._retry_s = _RETRY_S

    def lose(self, error: InputError) -> None:
        """A link that is down is tried again soon, and one that costs a handshake each time less often."""
        self._retry_at = time.monotonic() + _RETRY_S
        if self.client or isinstance(error, Distrusted):
            self._retry_at = time.monotonic() + self._retry_s
            self._retry_s = min(2 * self._retry_s, _LONGEST_WAIT_S)
        self.close()

    def close(self) -> None:
        if self.client:
            self.client.disconnect()
        self.client = self._asked_at = None

    def _on_taken(self, refusal: str | None) -> None:
        if self._asked_at:
            took_s, self._asked_at = time.monotonic() - self._asked_at, None
            self._stalled_s = max(_STALLED_S, 2 * took_s, 0.9 * self._stalled_s)
        if refusal:
            raise InputError(f"head office's broker refuses this site's messages ({refusal}): check its ACL")
