import base64
import json
import struct
from pathlib import Path

import msgspec
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from crankwatch.schemas.config.fleet_file import Engine, Fleet, load_fleet
from crankwatch.schemas.config.mapping import Mapping
from crankwatch.schemas.mapping.decoder import Decoder
from crankwatch.schemas.messages import encode, make_crank, make_frame
from crankwatch.schemas.signals import GRAVITY, Crank
from tests.support.decoding import accepted, refused

EXAMPLES = load_fleet(Path(__file__).parents[2] / "examples/mappings.toml")
T = 1_772_352_000  # 2026-03-01T08:00:00Z
FLAT = {
    "timestamp": "2026-03-01T09:00:00+01:00",
    "amplitudeUnit": "g",
    "spacing": 3.90625e-5,
    "data": [1, -0.5],
    "speed": 1500,
}
NESTED = {"tags": {"unit": "007"}, "fields": {"rpm": 1500, "load_pct": 80}, "timestamp": T}
PACKED = {"ts": T * 1000 + 123, "odr": 1000, "lsb": 0.5, "xyz": "AQACAAMABAAFAAYA"}
CONTROLLER = {"P": 310000, "ECT": 1832, "EGT_A1": 896, "fuel": 255}
FRAGMENT = {"Timestamp": T, "Part": 1, "Data": "D7FF7202"}
BINARY = struct.pack("<HHQQQ2f", 28, 1, T, 250_000_000, 512, 1.5, -2)


def decoded(topic, document, fleet=EXAMPLES):
    return accepted(Decoder(fleet), topic, document)


def informed(memory=None):
    decoder = Decoder(EXAMPLES, memory)
    assert accepted(decoder, "daq/g2/ch1/rate", b"25600\n") == []
    assert accepted(decoder, "daq/g2/ch1/metadata", b'{"sensor": {"unit": "m/s^2"}}') == []
    return decoder


def test_renamed_fields_and_an_interval():
    [frame] = decoded("plant/007/vibration", FLAT)
    assert (frame.engine, frame.channel, frame.t_us) == ("007", "head", T * 10**6)
    assert (frame.rate_hz, frame.rpm) == (25_600, 1500)
    assert frame.samples == pytest.approx([GRAVITY, -GRAVITY / 2])


@pytest.mark.parametrize(
    "stamp", [T, float(T), T * 10**3, T * 10**6, T * 10**9, str(T), "2026-03-01 08:00:00"]
)
def test_nested_fields_with_time_in_any_unit(stamp):
    assert decoded("telegraf/gensets", NESTED | {"timestamp": stamp}) == [Crank("007", T * 10**6, 1500, 0.8)]


def test_binary_layout_with_rate_and_unit_from_siblings():
    [frame] = accepted(informed(), "daq/g2/ch1/data", BINARY)
    assert (frame.engine, frame.channel, frame.index, frame.rate_hz) == ("g2", "ch1", 512, 25_600)
    assert frame.t_us == T * 10**6 + 250_000
    assert frame.samples.tolist() == [1.5, -2]


def test_siblings_belong_to_one_channel_and_outlive_a_restart():
    informed(memory := {})
    restarted = Decoder(EXAMPLES, memory)
    assert accepted(restarted, "daq/g2/ch1/data", BINARY)
    assert "no `rate` has come on daq/g2/ch2/rate" in refused(restarted, "daq/g2/ch2/data", BINARY).reason


def test_interleaved_axes_in_base64():
    decoder = Decoder(EXAMPLES)
    accepted(decoder, "plc/g3/rpm", b"1500.5")
    frames = accepted(decoder, "nodes/node-g3/burst", json.dumps(PACKED).encode())
    assert [(frame.engine, frame.channel, frame.rpm) for frame in frames] == [
        ("g3", a, 1500.5) for a in "xyz"
    ]
    assert np.array([frame.samples for frame in frames]) / GRAVITY * 2 == pytest.approx(
        np.array([[1, 4], [2, 5], [3, 6]])
    )
    assert {frame.t_us for frame in frames} == {T * 10**6 + 122_000}


def test_a_controller_in_fahrenheit():
    [context] = decoded("gensets/g4/status", CONTROLLER)
    assert (context.kw, context.values) == (310, {})
    assert (context.coolant_c, context.exhaust_c["A1"]) == pytest.approx((84, 480), abs=0.01)


def test_a_fragment_in_hex():
    [frame] = decoded("bursts/g5", FRAGMENT)
    assert frame.t_us == T * 10**6 + 625
    assert frame.samples / GRAVITY == pytest.approx([-0.041, 0.626])


def test_every_mapping_of_a_topic_applies():
    mappings = [
        Mapping("a/{engine}/#", {"t": "t", "samples": f"points.*.{axis}"}, {"channel": axis, "rate": 100})
        for axis in "xy"
    ]
    document = {"t": T, "points": [{"x": 1, "y": 2}, {"x": 3, "y": 4}]}
    frames = decoded("a/e/b/c", document, Fleet(mappings=tuple(mappings)))
    assert {frame.channel: frame.samples.tolist() for frame in frames} == {"x": [1, 3], "y": [2, 4]}


def test_big_endian_messagepack_with_teeth_in_microseconds():
    fields = {"t": "t", "samples": "raw", "teeth": "edges", "engine": "id"}
    mapping = Mapping(
        "a", fields, {"channel": "c", "rate": 100}, factors={"teeth": 1e-6}, dtype="int32", byte_order="big"
    )
    payload = msgspec.msgpack.encode({"t": T, "raw": struct.pack(">2i", 7, -9), "edges": [0, 500], "id": 7})
    frame, crank = accepted(Decoder(Fleet(mappings=(mapping,))), "a", payload)
    assert (frame.engine, frame.samples.tolist(), crank.teeth_s.tolist()) == ("7", [7, -9], [0, 0.0005])


def test_a_sibling_under_a_wildcard_is_not_taken_for_samples():
    document = {"topic": "d/{engine}/{channel}", "fields": {"t": "t", "samples": "x"}}
    mapping = msgspec.convert(document | {"siblings": {"rate": {"topic": "d/{engine}/rate"}}}, Mapping)
    assert accepted(Decoder(Fleet(mappings=(mapping,))), "d/e/rate", b"100") == []


def test_subscribes_to_siblings_first_and_to_our_own_topics():
    topics = Decoder(EXAMPLES).topics
    assert topics.index("daq/+/+/rate") < topics.index("daq/+/+/data")
    assert {"nodes/+/burst", "crankwatch/+/crank"} <= set(topics)


def test_only_listed_channels_are_watched():
    decoder = Decoder(Fleet(engines={"a": Engine(channels=("x",))}))
    sent = [make_frame(e, c, 0, 100, [1]) for e, c in ("ax", "ay", "by")] + [make_crank("a", 0, rpm=900)]
    assert [len(accepted(decoder, *encode(message))) for message in sent] == [1, 0, 1, 1]


@pytest.mark.parametrize(
    ("topic", "document", "cause"),
    [
        ("plant/g/vibration", FLAT | {"amplitudeUnit": None}, "no `amplitudeUnit`"),
        ("plant/g/vibration", FLAT | {"amplitudeUnit": "mm/s"}, "not a unit of acceleration"),
        ("plant/g/vibration", FLAT | {"spacing": 0}, "`rate` is 0"),
        ("plant/g/vibration", FLAT | {"data": [[1, 2], [3, 4]]}, "not a list of numbers"),
        ("plant/g/vibration", FLAT | {"data": "AAAA"}, "needs `dtype`"),
        ("plant/g/vibration", FLAT | {"timestamp": "01/03/2026 08:00"}, "neither a Unix time"),
        ("telegraf/gensets", NESTED | {"fields": {}}, "none of the readings"),
        ("nodes/node-g/burst", PACKED | {"xyz": base64.b64encode(bytes(8)).decode()}, "groups of 3"),
    ],
)
def test_refusals_name_the_cause(topic, document, cause):
    assert cause in refused(Decoder(EXAMPLES), topic, document).reason


ANYTHING = st.recursive(
    st.none() | st.booleans() | st.integers(-(10**400), 10**400) | st.floats() | st.text(max_size=8),
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(st.sampled_from(["unit", "rpm"]), inner),
    max_leaves=4,
)


@given(st.data(), ANYTHING)
def test_any_value_in_any_field_is_decoded_or_refused(data, value):
    examples = [("plant/g/vibration", FLAT), ("telegraf/gensets", NESTED), ("nodes/node-g/burst", PACKED)]
    examples += [("gensets/g/status", CONTROLLER), ("bursts/g", FRAGMENT), ("phones/g", {"payload": []})]
    topic, document = data.draw(st.sampled_from(examples))
    payload = json.dumps(document | {data.draw(st.sampled_from(list(document))): value}).encode()
    result = Decoder(EXAMPLES).decode(topic, payload)
    assert result.messages or result.refusals
    assert all(isinstance(message.t_us, int) for message in result.messages)


@given(st.binary(max_size=48), st.sampled_from(["data", "rate", "metadata"]))
def test_any_bytes_are_decoded_or_refused(payload, leaf):
    decoder = informed()
    decoder.decode(f"daq/g2/ch1/{leaf}", payload)
    result = decoder.decode("daq/g2/ch1/data", BINARY)
    assert result.refusals or result.messages[0].samples.dtype == np.float32
