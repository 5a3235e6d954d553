"""Connections to the broker: MQTT 5 where it is spoken, else 3.1.1."""

import logging
import os
import ssl
import time
from collections.abc import Iterable, Iterator
from contextlib import suppress

from ...schemas.broker import Broker
from .address import Address, address_of
from .client import KEEP_ALIVE_S, USUAL_ASKS, Asks, BrokerError, Client, Distrusted, OnDelivery
from .client5 import Client5, OldBroker
from .client311 import Client311
from .delivery import Delivery

log = logging.getLogger(__name__)

_SILENT, _CLOSED = "did not answer", "closed the connection"
_ignore_mqtt5: set[Address] = set()  # brokers that leave it unanswered, as amqtt does


def connect(
    broker: Broker,
    on_delivery: OnDelivery = lambda _: None,
    *,
    session: str | None = None,
    lasting: bool = True,
    keep_alive_s: int = KEEP_ALIVE_S,
    asks: Asks = USUAL_ASKS,
) -> Client:
    """A `session` outlasts the connection."""
    address, client_id = address_of(broker), session or f"crankwatch-{os.urandom(6).hex()}"
    lasting, trouble = lasting and bool(session), None
    if address not in _ignore_mqtt5:
        with suppress(OldBroker):
            client = Client5(broker, on_delivery, keep_alive_s)
            if not (trouble := _open(client, client_id, asks, lasting)):
                return client
    if _open(client := Client311(broker, on_delivery, keep_alive_s), client_id, asks, lasting):
        raise BrokerError(f"{address} gave no MQTT answer: check the port, TLS and the client certificate")
    if trouble:
        log.warning(
            "the broker at %s %s when asked for MQTT 5: using 3.1.1, which is slower", address, trouble
        )
        if trouble == _SILENT:
            _ignore_mqtt5.add(address)
    return client


def _open(client: Client, client_id: str, asks: Asks, lasting: bool) -> str | None:
    """Connect, or say what the broker did in place of answering."""
    try:
        client.open(client_id, lasting=lasting, asks=asks)
    except ssl.SSLCertVerificationError as error:
        raise Distrusted(
            f"the broker at {client.address} is not trusted ({error.verify_message}): "
            "check `ca_file`, and that its certificate names this host"
        ) from None
    except (OSError, UnicodeError) as error:
        raise BrokerError(f"can't reach the broker at {client.address}: {error}") from None
    trouble = _SILENT
    try:
        client.loop_until(lambda: client.accepted or client.refusal)
    except OldBroker:
        raise
    except BrokerError:
        trouble = _CLOSED
    finally:
        if not client.accepted:
            client.disconnect()
    if client.refusal:
        raise Distrusted(
            f"the broker at {client.address} refused us ({client.refusal}): check the user and password"
        )
    return None if client.accepted else trouble


def subscribe(client: Client, topics: Iterable[str], qos: int = 1) -> None:
    """Returns once the broker has agreed."""
    client.subscribe(list(topics), qos)
    if not client.loop_until(lambda: client.subscribed):
        raise BrokerError("the broker did not answer our subscription")


def forget_session(broker: Broker, session: str) -> None:
    """Have the broker stop queueing messages for a session."""
    connect(broker, session=session, lasting=False).disconnect()


def listen(broker: Broker, topics: Iterable[str], seconds: float) -> Iterator[tuple[str, bytes, int]]:
    """The topic, payload and time of arrival of each message, for a while. It disturbs no worker."""
    heard: list[Delivery] = []
    with connect(broker, heard.append) as client:
        subscribe(client, topics, qos=0)
        deadline = time.monotonic() + seconds
        while time.monotonic() < deadline:
            client.loop(0.1)
            yield from ((one.topic, one.payload, one.arrival_us) for one in heard)
            heard.clear()
