"""Finds out what the broker lets us do. No CONNACK or SUBACK says so: mosquitto grants any subscription."""

import logging
import os
from contextlib import suppress
from typing import NamedTuple

from ...schemas.broker import Broker
from ...schemas.receipts import COMMITTED
from ...schemas.topics import engine_topic
from .client import SESSION_EXPIRY_S, BrokerError, Refused, Terms
from .connection import connect, subscribe
from .delivery import Delivery

log = logging.getLogger(__name__)

NOTHING_COMES = "the broker delivers nothing to us: check that its ACL lets this user read crankwatch/#"
SESSION_LOST = (
    "the broker has lost our session, and any messages that were sent while we were away: "
    "check that it keeps sessions (`persistence` and `persistent_client_expiration` in mosquitto)"
)
_ECHO_S = 5


class Access(NamedTuple):
    can_write: bool
    can_read: bool  # false too where it could not be tried
    splits_at_dots: bool  # as RabbitMQ does


def probe(broker: Broker) -> Access:
    """Send a message to ourselves, on a connection of its own: mosquitto hangs up on one that it denies."""
    topic, answers, heard = engine_topic(f"probe.{os.urandom(4).hex()}", COMMITTED), [], list[Delivery]()
    with connect(broker, heard.append) as client, suppress(BrokerError):
        with suppress(Refused):
            subscribe(client, [topic], qos=0)
        client.publish(topic, b"{}", answers.append)
        if client.loop_until(lambda: answers) and answers == [None]:
            client.loop_until(lambda: heard, _ECHO_S)
    return Access(answers == [None], bool(heard), bool(heard) and heard[0].topic != topic)


def report_limits(access: Access, terms: Terms) -> None:
    if terms.session_expiry_s < SESSION_EXPIRY_S:
        hours = terms.session_expiry_s / 3600
        log.warning("the broker keeps messages for a stopped worker for only %.3g h (session expiry)", hours)
    if not access.can_write:
        log.warning("the broker won't let us publish receipts, nor test that we may read: check its ACL")
    elif not access.can_read:
        log.error(NOTHING_COMES)
