"""paho's client, with the two steps that it takes for every message made cheap.

paho builds a table of all MQTT 5 properties for each message, and writes each acknowledgement by itself:
a fifth of a worker's time. This leans on paho's private names, which is why its version is capped.
"""

import struct
from collections.abc import Callable, Sequence

from paho.mqtt.client import Client
from paho.mqtt.enums import MessageType, MQTTErrorCode, MQTTProtocolVersion
from paho.mqtt.properties import VariableByteIntegers

OnMessage = Callable[[str, bytes, int], None]  # topic, payload, and packet id or 0 at QoS 0

_PUBACK = struct.Struct("!BBH")


class QuickClient(Client):
    """Subscribe at QoS 0 or 1, and acknowledge what has a packet id."""

    on_delivery: OnMessage

    def acknowledge(self, packet_ids: Sequence[int]) -> None:
        if packet_ids:
            packets = b"".join([_PUBACK.pack(0x40, 2, packet_id) for packet_id in packet_ids])
            self._packet_queue(MessageType.PUBACK, packets, 0, 1)

    def _handle_publish(self) -> MQTTErrorCode:
        packet, packet_id = self._in_packet["packet"], 0
        at = 2 + (packet[0] << 8 | packet[1])
        topic = packet[2:at].decode(errors="replace")
        if self._in_packet["command"] & 0b110:
            packet_id, at = packet[at] << 8 | packet[at + 1], at + 2
        if self._protocol == MQTTProtocolVersion.MQTTv5:  # no property matters to us
            at += sum(VariableByteIntegers.decode(packet[at : at + 4])) if packet[at] else 1
        self.on_delivery(topic, bytes(memoryview(packet)[at:]), packet_id)
        return MQTTErrorCode.MQTT_ERR_SUCCESS
