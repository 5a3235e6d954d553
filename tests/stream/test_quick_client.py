import socket

from hypothesis import given
from hypothesis import strategies as st
from paho.mqtt.client import CallbackAPIVersion, MQTTv5

from crankwatch.stream.mqtt.quick_client import QuickClient
from tests.support.load import sized

PINGRESP = b"\xd0\x00"
payloads = st.sampled_from([0, 1, 120, 127, 128, 16_384]).map(lambda size: b"\x90" * size)
deliveries = st.tuples(st.text("aß/", min_size=1), payloads, st.integers(0, 65_535))


def packet(topic, payload, packet_id, properties):
    head = len(name := topic.encode()).to_bytes(2) + name + (packet_id.to_bytes(2) if packet_id else b"")
    return (b"\x32" if packet_id else b"\x30") + sized(head + sized(properties) + payload)


@given(st.lists(deliveries, max_size=5), st.binary(max_size=200), st.lists(st.integers(1, 300), max_size=30))
def test_messages_come_whole_wherever_the_stream_is_cut(sent, properties, cuts):
    stream, heard = PINGRESP.join(packet(*message, properties) for message in sent), []
    client = QuickClient(CallbackAPIVersion.VERSION2, protocol=MQTTv5)
    client.on_delivery = lambda *message: heard.append(message)
    client._sock, broker = socket.socketpair()
    client._sock.setblocking(False)
    with broker, client._sock:
        for size in [*cuts, len(stream)]:
            broker.sendall(stream[:size])
            stream = stream[size:]
            assert client.loop_read() == 0
    assert heard == sent
