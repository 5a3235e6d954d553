"""Connections to the broker: MQTT 5 where it is spoken, else 3.1.1."""

import os
import ssl
import time
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import NamedTuple
from urllib.parse import unquote, urlsplit

from paho.mqtt.client import Client
from paho.mqtt.enums import CallbackAPIVersion, MQTTErrorCode, MQTTProtocolVersion
from paho.mqtt.packettypes import PacketTypes
from paho.mqtt.properties import Properties
from paho.mqtt.reasoncodes import ReasonCode

from ...common.errors import InputError
from ...schemas.broker import Broker
from .quick_client import OnMessage, QuickClient

PASSWORD_VARIABLE = "CRANKWATCH_MQTT_PASSWORD"
MAX_IN_FLIGHT = 65_535
_SESSION_EXPIRY_S = 7 * 86_400
_ANSWER_S = 10
_MQTT5_ANSWER_S = 2  # amqtt never answers it, and 3.1.1 will do for a broker that is only slow
_PORTS = {"mqtt": 1883, "tcp": 1883, "mqtts": 8883, "ssl": 8883}


class BrokerError(InputError):
    """The broker can't be reached, or turned us away."""


class Address(NamedTuple):
    host: str
    port: int
    tls: bool
    username: str | None

    def __str__(self) -> str:
        return f"{self.host}:{self.port}"


def address_of(broker: Broker) -> Address:
    """No error here repeats the URL, which could hold a password."""
    if not broker.url:
        raise InputError(
            "no broker: give --broker mqtt://HOST:PORT, or `url` under [broker] in the fleet file"
        )
    try:
        url = urlsplit(broker.url if "://" in broker.url else f"mqtt://{broker.url}")
        port = url.port or _PORTS[url.scheme]
    except (ValueError, KeyError):
        url = port = None
    if (
        not url
        or not port
        or not url.hostname
        or url.scheme not in _PORTS
        or "@" in url.path + url.query + url.fragment
    ):
        raise InputError("the broker's URL must look like mqtt://HOST:PORT, or mqtts://HOST:PORT for TLS")
    if url.password is not None:
        raise InputError(f"other users can see a password in a URL: put it in {PASSWORD_VARIABLE}")
    tls = _PORTS[url.scheme] == _PORTS["mqtts"]
    if (broker.ca_file or broker.cert_file) and not tls:
        raise InputError("certificates are set, but the broker's URL is not encrypted: use mqtts://")
    return Address(url.hostname, port, tls, unquote(url.username) if url.username else broker.username)


def _tls(broker: Broker) -> ssl.SSLContext:
    try:
        context = ssl.create_default_context(cafile=broker.ca_file)
        if broker.cert_file:
            context.load_cert_chain(broker.cert_file, broker.key_file)
    except OSError as error:
        files = ", ".join(filter(None, (broker.ca_file, broker.cert_file, broker.key_file)))
        raise InputError(f"can't load the TLS files ({files}): {error.strerror}") from None
    return context


def _password(broker: Broker) -> bytes | str | None:
    if broker.password_file:
        return Path(broker.password_file).read_bytes().rstrip(b"\r\n")
    return os.environ.get(PASSWORD_VARIABLE)


def _await(client: Client, answers: list[ReasonCode], seconds: float = _ANSWER_S) -> bool:
    deadline = time.monotonic() + seconds
    while not answers and time.monotonic() < deadline:
        if client.loop(0.1) != MQTTErrorCode.MQTT_ERR_SUCCESS:
            break
    return bool(answers)


def _open(client: Client, address: Address, *, lasting: bool) -> ReasonCode | None:
    answers: list[ReasonCode] = []
    client.on_connect = lambda _client, _data, _flags, reason, _properties: answers.append(reason)
    if client.protocol == MQTTProtocolVersion.MQTTv5:
        properties = Properties(PacketTypes.CONNECT)
        properties.ReceiveMaximum = MAX_IN_FLIGHT  # mosquitto's own limit is 20
        properties.SessionExpiryInterval = _SESSION_EXPIRY_S if lasting else 0
        client.connect(address.host, address.port, clean_start=not lasting, properties=properties)
        return answers[0] if _await(client, answers, _MQTT5_ANSWER_S) else None
    client.connect(address.host, address.port)
    return answers[0] if _await(client, answers) else None


def connect(
    broker: Broker,
    on_message: OnMessage = lambda *_: None,
    *,
    session: str | None = None,
    lasting: bool = True,
) -> QuickClient:
    """A connected client with no thread of its own: call its `loop`.

    A `session` outlasts the connection. Messages at QoS 1 must be acknowledged by hand.
    """
    address, reason, lasting = address_of(broker), None, lasting and bool(session)
    for protocol in (MQTTProtocolVersion.MQTTv5, MQTTProtocolVersion.MQTTv311):
        client = QuickClient(
            CallbackAPIVersion.VERSION2,
            client_id=session or f"crankwatch-{os.urandom(6).hex()}",
            clean_session=None if protocol == MQTTProtocolVersion.MQTTv5 else not lasting,
            protocol=protocol,
            reconnect_on_failure=False,
        )
        client.on_delivery = on_message
        if address.tls:
            client.tls_set_context(_tls(broker))
        if address.username:
            client.username_pw_set(address.username, _password(broker))  # pyright: ignore[reportArgumentType]
        try:
            reason = _open(client, address, lasting=lasting)
        except ssl.SSLCertVerificationError as error:
            raise BrokerError(
                f"the broker at {address} is not trusted ({error.verify_message}): "
                "check `ca_file`, and that its certificate names this host"
            ) from None
        except (OSError, UnicodeError) as error:
            raise BrokerError(f"can't reach the broker at {address}: {error}") from None
        if reason is not None and not reason.is_failure:
            return client
        if reason is not None and reason != "Unsupported protocol version":
            raise BrokerError(f"the broker at {address} refused us ({reason}): check the user and password")
    raise BrokerError(f"{address} gave no MQTT answer: check the port, TLS and the client certificate")


def subscribe(client: Client, topics: Iterable[str], qos: int = 1) -> None:
    """Returns once the broker has agreed."""
    answers: list[ReasonCode] = []
    if not (filters := [(topic, qos) for topic in topics]):
        return
    client.on_subscribe = lambda _client, _data, _id, reasons, _properties: answers.extend(reasons)
    client.subscribe(filters)
    if not _await(client, answers):
        raise BrokerError("the broker did not answer our subscription")
    require_granted([topic for topic, _ in filters], answers)


def require_granted(topics: list[str], reasons: list[ReasonCode]) -> None:
    for topic, reason in zip(topics, reasons, strict=False):
        if reason.is_failure:
            raise BrokerError(f"the broker refused our subscription to {topic} ({reason}): check its ACL")


def forget_session(broker: Broker, session: str) -> None:
    """Have the broker stop queueing messages for a session."""
    connect(broker, session=session, lasting=False).disconnect()


def listen(broker: Broker, topics: Iterable[str], seconds: float) -> Iterator[tuple[str, bytes, int]]:
    """The topic, payload and time of arrival of each message, for a while. It disturbs no worker."""
    heard: list[tuple[str, bytes, int]] = []
    client = connect(broker, lambda topic, payload, _: heard.append((topic, payload, time.time_ns() // 1000)))
    try:
        subscribe(client, topics, qos=0)
        deadline = time.monotonic() + seconds
        while time.monotonic() < deadline:
            if client.loop(0.1) != MQTTErrorCode.MQTT_ERR_SUCCESS:
                raise BrokerError(f"the broker at {address_of(broker)} closed the connection")
            yield from heard
            heard.clear()
    finally:
        client.disconnect()
