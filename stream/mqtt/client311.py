"""MQTT 3.1.1 through paho, for older brokers."""

import select
import socket
import ssl
import time
from collections.abc import Sequence
from typing import Any

from paho.mqtt import client as paho
from paho.mqtt.enums import CallbackAPIVersion, MQTTErrorCode
from paho.mqtt.reasoncodes import ReasonCode

from .address import password_of, tls_context
from .client import USUAL_ASKS, Asks, Client, Terms
from .delivery import Delivery

_UNUSED_TOPIC = "crankwatch/ping"


def _refusal(reason: ReasonCode) -> str | None:
    return str(reason).lower() if reason.is_failure else None


class Client311(Client):
    mqtt5 = False

    def open(self, client_id: str, *, lasting: bool, asks: Asks = USUAL_ASKS) -> None:
        client = self._paho = paho.Client(
            CallbackAPIVersion.VERSION2, client_id, not lasting, reconnect_on_failure=False, manual_ack=True
        )
        client.on_connect, client.on_message = self._on_connect, self._on_message
        client.on_publish = lambda _client, _data, packet_id, *_: self._on_published(packet_id, None)
        client.on_unsubscribe = self._on_unsubscribe
        client.on_subscribe = lambda _client, _data, packet_id, reasons, _: self._on_subscribed(
            packet_id, list(map(_refusal, reasons))
        )
        if self.address.tls:
            client.tls_set_context(tls_context(self.broker))
        if self.address.username:
            client.username_pw_set(self.address.username, password_of(self.broker))  # pyright: ignore[reportArgumentType]
        client.connect(self.address.host, self.address.port, self._keep_alive_s)
        if isinstance(connection := client.socket(), socket.socket):
            connection.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)

    def read(self) -> bool:
        connection = self._connection()[0]
        buffered = isinstance(connection, ssl.SSLSocket) and connection.pending()
        if not (buffered or select.select([connection], [], [], 0)[0]):
            return False
        self._check(self._paho.loop_read())
        return True

    def write(self) -> None:
        self._publish_unsent()
        self._check(self._paho.loop_write() or self._paho.loop_misc())

    def ping(self) -> None:
        """paho can't be told to ping, but a broker also answers when we leave a topic that we never had."""
        self._unsubscribe([_UNUSED_TOPIC])
        self.awaits_ping = True

    def acknowledge(self, packet_ids: Sequence[int]) -> None:
        for packet_id in packet_ids:
            self._paho.ack(packet_id, 1)

    def disconnect(self) -> None:
        self._paho.disconnect()
        if connection := self._paho.socket():
            connection.close()

    def _check(self, code: MQTTErrorCode) -> None:
        if code != MQTTErrorCode.MQTT_ERR_SUCCESS:
            raise self._lost()

    def _on_connect(self, _: Any, __: Any, flags: paho.ConnectFlags, reason: ReasonCode, ___: Any) -> None:
        self.accepted, self.refusal = not reason.is_failure, _refusal(reason)
        self.terms = Terms(flags.session_present)

    def _on_unsubscribe(self, _: Any, __: Any, packet_id: int, *___: Any) -> None:
        self.awaits_ping = False
        self._on_subscribed(packet_id)

    def _on_message(self, _: Any, __: Any, message: paho.MQTTMessage) -> None:
        try:
            topic = message.topic
        except UnicodeDecodeError:
            topic = "(not UTF-8)"
        packet_id = message.mid if message.qos else 0
        self.on_delivery(
            Delivery(topic, bytes(message.payload), time.time_ns() // 1000, packet_id, message.retain)
        )

    def _connection(self) -> tuple[socket.socket, bool]:
        if not isinstance(connection := self._paho.socket(), socket.socket):
            raise self._lost()
        return connection, self._paho.want_write()

    def _publish(self, topic: str, payload: bytes, qos: int) -> int:
        return self._paho.publish(topic, payload, qos).mid

    def _subscribe(self, filters: Sequence[str], qos: int) -> int:
        return self._paho.subscribe([(one, qos) for one in filters])[1] or 0

    def _unsubscribe(self, filters: Sequence[str]) -> int:
        return self._paho.unsubscribe(list(filters))[1] or 0
