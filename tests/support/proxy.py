"""A port on loopback in front of a broker, which makes it a distant one or a stricter one."""

import asyncio
import threading
import time
from contextlib import suppress
from dataclasses import dataclass, field

import mqtt5

Reason = mqtt5.DisconnectReasonCode


@dataclass
class Proxy:
    """A client that breaks a limit gets a DISCONNECT, as the MQTT 5 standard has it."""

    upstream_port: int
    bytes_a_second: float = float("inf")  # towards the client
    delay_s: float = 0  # each way
    connack_delay_s: float = 0
    announces: dict = field(default_factory=dict)  # arguments of mqtt5.ConnAckPacket
    filters_a_packet: int = 2**16
    filters_a_session: int = 2**16
    hangs_up_on: str | None = None  # the end of a topic
    offences: list = field(default_factory=list)

    def __enter__(self):
        self._loop = asyncio.new_event_loop()
        self._server = self._loop.run_until_complete(asyncio.start_server(self._serve, "127.0.0.1", 0))
        self.url = f"mqtt://127.0.0.1:{self._server.sockets[0].getsockname()[1]}"
        threading.Thread(target=self._loop.run_forever, daemon=True).start()
        return self

    def __exit__(self, *_):
        self._loop.call_soon_threadsafe(self._server.close)

    async def _serve(self, client, to_client):
        unanswered, filters = set(), set()

        def from_client(packet):
            if reason := self._offence(packet, unanswered):
                self.offences.append(reason)
                to_client.write(mqtt5.DisconnectPacket(reason_code=reason).write())
                raise ConnectionError
            if isinstance(packet, mqtt5.SubscribePacket):
                filters.update(one.pattern for one in packet.topic_filters)
                if len(filters) > self.filters_a_session:
                    codes = [mqtt5.SubAckReasonCode.QUOTA_EXCEEDED] * len(packet.topic_filters)
                    to_client.write(mqtt5.SubAckPacket(packet.packet_id, codes).write())
                    return None
            return packet

        def from_broker(packet):
            if isinstance(packet, mqtt5.ConnAckPacket):
                return mqtt5.ConnAckPacket(session_present=packet.session_present, **self.announces)
            if isinstance(packet, mqtt5.PubAckPacket):
                unanswered.discard(packet.packet_id)
            return packet

        with suppress(OSError):
            broker, to_broker = await asyncio.open_connection("127.0.0.1", self.upstream_port)
            await asyncio.sleep(self.connack_delay_s)
            await asyncio.gather(
                self._relay(client, to_broker, from_client, float("inf")),
                self._relay(broker, to_client, from_broker, self.bytes_a_second),
            )
        to_client.close()

    def _offence(self, packet, unanswered):
        if isinstance(packet, mqtt5.SubscribePacket) and len(packet.topic_filters) > self.filters_a_packet:
            return Reason.QUOTA_EXCEEDED
        if not isinstance(packet, mqtt5.PublishPacket):
            return None
        unanswered.update({packet.packet_id} - {None})
        if len(unanswered) > self.announces.get("receive_max", 2**16):
            return Reason.RECEIVE_MAX_EXCEEDED
        if len(packet.write()) > self.announces.get("max_packet_size", 2**28):
            return Reason.PACKET_TOO_LARGE
        return (
            Reason.TOPIC_NAME_INVALID
            if self.hangs_up_on and packet.topic.endswith(self.hangs_up_on)
            else None
        )

    async def _relay(self, reader, writer, inspect, bytes_a_second):
        unread = bytearray()
        with suppress(OSError, ValueError):  # it speaks only MQTT 5
            while data := await reader.read(2**16):
                due = time.monotonic() + self.delay_s + len(data) / bytes_a_second
                unread += data
                await asyncio.sleep(due - time.monotonic())
                for packet in filter(None, map(inspect, list(_whole_packets(unread)))):
                    writer.write(packet.write())
                    await writer.drain()
        writer.close()


def _whole_packets(data):
    with suppress(IndexError):
        while data:
            packet, size = mqtt5.read(memoryview(bytes(data)))
            del data[:size]
            yield packet
