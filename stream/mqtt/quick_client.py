"""paho's client, with the steps that it takes for every message made cheap.

paho reads each packet in three or four system calls, builds a table of all MQTT 5 properties for it, and
writes each acknowledgement by itself. This leans on paho's private names, which is why its version is pinned.
"""

import struct
import time
from collections.abc import Callable, Sequence

from paho.mqtt.client import Client
from paho.mqtt.enums import MessageType, MQTTErrorCode, MQTTProtocolVersion
from paho.mqtt.exception import MalformedPacket

OnMessage = Callable[[str, bytes, int], None]  # topic, payload, and packet id or 0 at QoS 0

_PUBACK = struct.Struct("!BBH")
_PUBLISH, _QOS = MessageType.PUBLISH.value, 0b110
_READ_BYTES = 120_000  # malloc would map a larger buffer anew for each read


def _span(data: bytes | bytearray, at: int) -> tuple[int, int]:
    """The start and end of what follows a length in MQTT's encoding. IndexError if the length is cut off."""
    length = shift = 0
    while (byte := data[at]) > 127:
        length, shift, at = length | (byte - 128) << shift, shift + 7, at + 1
    return at + 1, at + 1 + (length | byte << shift)


class QuickClient(Client):
    """Subscribe at QoS 0 or 1, and acknowledge what has a packet id."""

    on_delivery: OnMessage
    exhausted = False  # the last read found nothing
    _unread: bytearray | None = None

    def acknowledge(self, packet_ids: Sequence[int]) -> None:
        if packet_ids:
            packets = b"".join([_PUBACK.pack(0x40, 2, packet_id) for packet_id in packet_ids])
            self._packet_queue(MessageType.PUBACK, packets, 0, 1)

    def _packet_read(self) -> MQTTErrorCode:
        try:
            data = self._sock_recv(_READ_BYTES)
        except BlockingIOError:
            self.exhausted = True
            return MQTTErrorCode.MQTT_ERR_AGAIN
        except OSError:
            data = b""
        if not data:
            return MQTTErrorCode.MQTT_ERR_CONN_LOST
        self.exhausted, self._last_bytes_received = False, time.monotonic()
        unread = self._unread = self._unread or bytearray()
        unread += data
        try:
            return self._handle_whole_packets(unread)
        except (MalformedPacket, IndexError):  # as from a port that speaks something else
            return MQTTErrorCode.MQTT_ERR_PROTOCOL

    def _handle_whole_packets(self, data: bytearray) -> MQTTErrorCode:
        done, code, mqtt5 = 0, MQTTErrorCode.MQTT_ERR_SUCCESS, self._protocol == MQTTProtocolVersion.MQTTv5
        with memoryview(data) as view:
            while not code:
                try:
                    at, end = _span(data, done + 1)
                except IndexError:
                    break
                if end > len(data):
                    break
                command, done = data[done], end
                if command & 0xF0 != _PUBLISH:
                    self._in_packet.update(command=command, packet=data[at:end], remaining_length=end - at)
                    code = self._packet_handle()
                    continue
                packet_id, after = 0, at + 2 + (data[at] << 8 | data[at + 1])
                topic = data[at + 2 : after].decode(errors="replace")
                if command & _QOS:
                    packet_id, after = data[after] << 8 | data[after + 1], after + 2
                if mqtt5:  # no property matters to us
                    after = _span(data, after)[1] if data[after] else after + 1
                self.on_delivery(topic, view[after:end].tobytes(), packet_id)
        del data[:done]
        return code
