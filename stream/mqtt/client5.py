"""MQTT 5 with the packet codec of the `mqtt5` package. paho takes several times longer for each message."""

import socket
import ssl
import struct
import time
from collections.abc import Sequence
from contextlib import suppress
from functools import partial
from itertools import cycle

import mqtt5

from ...common.errors import InputError
from .address import password_of, tls_context
from .client import ANSWER_S, MAX_IN_FLIGHT, SESSION_EXPIRY_S, USUAL_ASKS, Asks, BrokerError, Client, Terms
from .delivery import Delivery

_READ_BYTES = 120_000  # malloc would map a larger buffer anew for each read
_WOULD_BLOCK = (BlockingIOError, ssl.SSLWantReadError, ssl.SSLWantWriteError)
_QOS = (mqtt5.QoS.AT_MOST_ONCE, mqtt5.QoS.AT_LEAST_ONCE)
_CONNACK, _PUBLISH, _QOS_BITS, _RETAIN_BIT = 0x20, 0x30, 0b110, 0b1  # in the first byte of a packet
_PUBACK = struct.Struct(">2sH")  # its type and length, and the packet id
_FIRST_FAILURE = 128  # among reason codes


class OldBroker(BrokerError):
    """It has said that it does not speak MQTT 5."""


def _span(data: bytearray, at: int) -> tuple[int, int]:
    """The start and end of what follows a length in MQTT's encoding. IndexError if the length is cut off."""
    length = shift = 0
    while (byte := data[at]) > 127:
        length, shift, at = length | (byte - 128) << shift, shift + 7, at + 1
    return at + 1, at + 1 + (length | byte << shift)


def _words(code: object, detail: str | None = None) -> str:
    name = str(getattr(code, "name", code)).replace("_", " ").lower()
    return f"{name}: {detail[:200]!r}" if detail else name


class Client5(Client):
    mqtt5 = True

    def open(self, client_id: str, *, lasting: bool, asks: Asks = USUAL_ASKS) -> None:
        self._socket = socket.create_connection(self.address[:2], ANSWER_S)
        self._socket.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        if self.address.tls:
            self._socket = tls_context(self.broker).wrap_socket(
                self._socket, server_hostname=self.address.host
            )
        self._socket.setblocking(False)
        self._unread, self._packet_ids = bytearray(), cycle(range(1, 2**16))
        self._ping_at, self._read_at = time.monotonic(), time.monotonic()
        self._unwritten = bytearray(
            mqtt5.ConnectPacket(
                client_id,
                username=self.address.username,
                password=password_of(self.broker) if self.address.username else None,
                clean_start=not lasting,
                keep_alive=self._keep_alive_s,
                session_expiry_interval=asks.session_expiry_s if lasting else 0,
                max_packet_size=asks.max_packet_bytes,
                receive_max=MAX_IN_FLIGHT,
            ).write()
        )

    def read(self) -> bool:
        try:
            data = self._socket.recv(_READ_BYTES)
        except _WOULD_BLOCK:
            if self._read_at < self._ping_at < time.monotonic() - self._keep_alive_s:
                raise self._lost("it does not answer") from None
            return False
        except OSError as error:
            raise self._lost(error.strerror) from None
        if not data:
            raise self._lost()
        self._unread += data
        self._read_at = time.monotonic()
        try:
            with memoryview(self._unread) as view:
                done = self._handle_whole_packets(view)
        except InputError:
            raise
        except (IndexError, ValueError) as error:
            if not self.accepted and self._unread[0] == _CONNACK:  # that of an older version
                raise OldBroker from None
            raise self._lost(f"it broke the rules of MQTT: {error}") from None
        del self._unread[:done]
        return True

    def write(self) -> None:
        if self._ping_at < min(self._read_at, time.monotonic() - self._keep_alive_s / 2):
            self.ping()
            self._ping_at = time.monotonic()
        self._publish_unsent()
        with suppress(OSError):  # `read` reports a lost connection, with any reason that the broker gave
            while self._unwritten:
                del self._unwritten[: self._socket.send(self._unwritten)]
                if self._unwritten and self._read_at < self._ping_at:  # it waits behind a long message
                    self._ping_at = time.monotonic()

    def ping(self) -> None:
        self._unwritten += mqtt5.PingReqPacket().write()
        self.awaits_ping = True

    def acknowledge(self, packet_ids: Sequence[int]) -> None:
        self._unwritten += b"".join(map(partial(_PUBACK.pack, b"\x40\x02"), packet_ids))
        self.write()

    def disconnect(self) -> None:
        with self._socket, suppress(OSError):
            self._socket.settimeout(1)
            self._socket.sendall(self._unwritten + mqtt5.DisconnectPacket().write())
            # Closing with data unread resets the connection, and the broker may then miss our last packets.
            deadline = time.monotonic() + 1
            while self.accepted and self._socket.recv(_READ_BYTES) and time.monotonic() < deadline:
                pass

    def _handle_whole_packets(self, view: memoryview) -> int:
        """Gives the number of bytes that they took."""
        done, data, arrival_us = 0, self._unread, time.time_ns() // 1000
        while True:
            try:
                at, end = _span(data, done + 1)
            except IndexError:
                return done
            if end > len(data):
                return done
            if (header := data[done]) & 0xF0 == _PUBLISH:
                # The codec crashes on text that is not UTF-8, which RabbitMQ passes on from any publisher.
                packet_id, after = 0, at + 2 + (data[at] << 8 | data[at + 1])
                topic = data[at + 2 : after].decode(errors="replace")
                if header & _QOS_BITS:
                    packet_id, after = data[after] << 8 | data[after + 1], after + 2
                after = _span(data, after)[1] if data[after] else after + 1  # no property matters to us
                payload = view[after:end].tobytes()
                self.on_delivery(Delivery(topic, payload, arrival_us, packet_id, bool(header & _RETAIN_BIT)))
            else:
                self._handle(mqtt5.read(memoryview(data[done:end]))[0])
            done = end

    def _handle(self, packet: "mqtt5.Packet") -> None:
        match packet:
            case mqtt5.PubAckPacket(packet_id=packet_id, reason_code=code):
                self._on_published(packet_id, _words(code) if int(code) >= _FIRST_FAILURE else None)
            case mqtt5.SubAckPacket(packet_id=packet_id, reason_codes=codes):
                self._on_subscribed(
                    packet_id, [_words(c) if int(c) >= _FIRST_FAILURE else None for c in codes]
                )
            case mqtt5.UnsubAckPacket():
                self._on_subscribed(packet.packet_id)
            case mqtt5.PingRespPacket():
                self.awaits_ping = False
            case mqtt5.DisconnectPacket():
                raise self._lost(_words(packet.reason_code, packet.reason_str))
            case mqtt5.ConnAckPacket(reason_code=mqtt5.ConnAckReasonCode.UNSUPPORTED_PROTOCOL_VERSION):
                raise OldBroker
            case mqtt5.ConnAckPacket() if int(packet.reason_code) >= _FIRST_FAILURE:
                self.refusal = _words(packet.reason_code, packet.reason_str)
            case mqtt5.ConnAckPacket():
                expiry_s = packet.session_expiry_interval
                self.accepted, self._keep_alive_s = True, packet.server_keep_alive or self._keep_alive_s
                self.terms = Terms(
                    packet.session_present,
                    min(packet.receive_max, 1000),  # which leaves packet ids for subscriptions
                    packet.max_packet_size or self.terms.max_packet_bytes,
                    SESSION_EXPIRY_S if expiry_s is None else expiry_s,
                )

    def _connection(self) -> tuple[socket.socket, bool]:
        return self._socket, bool(self._unwritten)

    def _next_id(self) -> int:
        return next(n for n in self._packet_ids if n not in self._published and n not in self._asked)

    def _publish(self, topic: str, payload: bytes, qos: int) -> int:
        packet_id = self._next_id() if qos else None
        self._unwritten += mqtt5.PublishPacket(topic, payload, qos=_QOS[qos], packet_id=packet_id).write()
        return packet_id or 0

    def _subscribe(self, filters: Sequence[str], qos: int) -> int:
        wanted = [mqtt5.TopicFilter(one, max_qos=_QOS[qos], retain_as_published=False) for one in filters]
        self._unwritten += mqtt5.SubscribePacket(packet_id := self._next_id(), wanted).write()
        return packet_id

    def _unsubscribe(self, filters: Sequence[str]) -> int:
        self._unwritten += mqtt5.UnsubscribePacket(packet_id := self._next_id(), list(filters)).write()
        return packet_id
