"""Our reading of messages, against paho's, wherever the stream is cut."""

import socket
from contextlib import contextmanager

from hypothesis import given, settings
from hypothesis import strategies as st
from paho.mqtt import client as paho

from crankwatch.schemas.broker import Broker
from crankwatch.stream.mqtt.client5 import Client5
from tests.support.load import sized

CONNACK, PINGRESP = b"\x20\x03\x00\x00\x00", b"\xd0\x00"
payloads = st.sampled_from([0, 1, 120, 127, 128, 16_384]).map(lambda size: b"\x90" * size)
messages = st.tuples(st.text("aß/", min_size=1), payloads, st.integers(0, 65_535), st.booleans())


def packet(topic, payload, packet_id, retained, content_type=b""):
    head = len(topic).to_bytes(2) + topic + (packet_id.to_bytes(2) if packet_id else b"")
    properties = b"\x03" + len(content_type).to_bytes(2) + content_type if content_type else b""
    return bytes([0x30 | bool(packet_id) << 1 | retained]) + sized(head + sized(properties) + payload)


@contextmanager
def served(connect):
    """The broker's end of the connection that `connect(port)` makes."""
    with socket.create_server(("127.0.0.1", 0)) as server:
        client = connect(server.getsockname()[1])
        with server.accept()[0] as end:
            end.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
            yield client, end
        client.disconnect()


def read_by_us(stream, count, cuts=()):
    def connect(port):
        client = Client5(Broker(f"mqtt://127.0.0.1:{port}"), heard.append)
        client.open("us", lasting=False)
        return client

    heard = []
    with served(connect) as (client, broker):
        for size in [*cuts, len(stream)]:
            broker.sendall(stream[:size])
            stream = stream[size:]
            client.read()
        client.loop_until(lambda: len(heard) == count)
    return [(one.topic, one.payload, one.packet_id, one.retained) for one in heard]


def read_by_paho(stream, count):
    heard, client = [], paho.Client(paho.CallbackAPIVersion.VERSION2, protocol=paho.MQTTv5)
    client.on_message = lambda _client, _data, one: heard.append(
        (one.topic, one.payload, one.mid, one.retain)
    )
    with served(lambda port: client.connect("127.0.0.1", port) or client) as (_, broker):
        broker.sendall(stream)
        while len(heard) < count:
            assert client.loop(1) == 0
    return heard


@settings(max_examples=60)
@given(st.lists(messages, max_size=5), st.integers(0, 200), st.lists(st.integers(1, 300), max_size=30))
def test_messages_come_whole_and_as_paho_reads_them(sent, property_size, cuts):
    packets = [packet(topic.encode(), *rest, b"x" * property_size) for topic, *rest in sent]
    stream = CONNACK + PINGRESP.join(packets)
    assert read_by_us(stream, len(sent), cuts) == sent == read_by_paho(stream, len(sent))


def test_text_that_is_not_utf_8_stops_nothing():
    stream = (
        CONNACK + packet("Süd".encode("latin-1"), b"first", 1, False, b"\xff") + packet(b"a", b"", 2, False)
    )
    assert read_by_us(stream, 2) == [("S\ufffdd", b"first", 1, False), ("a", b"", 2, False)]
