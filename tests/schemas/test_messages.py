import json

import msgspec
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from crankwatch.common.errors import InputError
from crankwatch.schemas.messages import decode, encode, make_crank, make_frame
from crankwatch.schemas.topics import escape, unescape

ACCEL, CRANK = "crankwatch/007/accel/x", "crankwatch/007/crank"
FRAME = {"t": 1772348400.5, "rate": 25600, "samples": [1, -2.0, 3]}


def as_json(fields):
    return json.dumps(fields).encode()


@pytest.mark.parametrize(
    "payload",
    [
        as_json(FRAME),
        b" \n" + as_json(FRAME | {"vendor": {"serial": [1]}, "index": None, "unit": None}),
        as_json(FRAME | {"t": "2026-03-01T08:00:00.5+01:00"}),
        as_json(FRAME | {"t": "2026-03-01T07:00:00.5"}),
        as_json(FRAME | {"unit": "g", "scale": 1 / 9.80665}),
        as_json(FRAME | {"unit": "mg", "scale": 1000 / 9.80665}),
        msgspec.msgpack.encode(FRAME),
        msgspec.msgpack.encode(
            FRAME | {"samples": np.array([1, -2, 3], "<f4").tobytes(), "dtype": "float32"}
        ),
        msgspec.msgpack.encode(
            FRAME | {"samples": np.array([10, -20, 30], "<i2").tobytes(), "dtype": "int16", "scale": 0.1}
        ),
    ],
)
def test_every_spelling_gives_the_same_frame(payload):
    frame = decode(ACCEL, payload)
    assert (frame.engine, frame.channel, frame.t_us, frame.rate_hz) == ("007", "x", 1772348400_500_000, 25600)
    np.testing.assert_allclose(frame.samples, [1, -2, 3], rtol=1e-6)


@pytest.mark.parametrize(
    ("topic", "payload", "cause"),
    [
        (ACCEL, as_json(FRAME)[:-5], "truncated"),
        (ACCEL, b"", "not a whole JSON"),
        (ACCEL, as_json(FRAME | {"samples": [float("nan")]}), "send null"),
        (ACCEL, b"[1]", "Expected `object`"),
        (ACCEL, b'{"x": ' + b"[" * 100_000, "nested"),
        (ACCEL, b" " * (2**24 + 1), "16 MiB"),
        (ACCEL, as_json({"t": 1, "samples": [1]}), "`rate`"),
        (ACCEL, as_json(FRAME | {"rate": 0}), "`rate` is 0"),
        (ACCEL, as_json(FRAME | {"t": 1772348400500}), "milliseconds"),
        (ACCEL, as_json(FRAME | {"t": "yesterday"}), "RFC3339"),
        (ACCEL, as_json(FRAME | {"unit": "mm/s"}), "not a unit of acceleration"),
        (ACCEL, as_json(FRAME | {"samples": []}), "at least one"),
        (ACCEL, as_json(FRAME | {"samples": [1, "2"]}), r"samples\[1\]"),
        (ACCEL, msgspec.msgpack.encode(FRAME | {"samples": b"abcd"}), "`dtype`"),
        (ACCEL, msgspec.msgpack.encode(FRAME | {"samples": b"abc", "dtype": "int16"}), "whole number"),
        (ACCEL, as_json(FRAME | {"samples": "D7FF7202" * 8, "dtype": "int16"}), "look like hex"),
        ("crankwatch//accel/x", as_json(FRAME), "names"),
        ("crankwatch/7/accel", as_json(FRAME), "topic"),
        (CRANK, as_json({"t": 1}), "`rpm` or `teeth`"),
        ("crankwatch/007/context", as_json({"t": 1, "power": 3}), "needs `rpm`, `load`, `kw`"),
        (CRANK, as_json({"t": 1, "teeth": [0.2, 0.1]}), "ascend"),
    ],
    ids=lambda value: str(value)[:30],
)
def test_a_malformed_message_is_refused_with_its_cause(topic, payload, cause):
    with pytest.raises(InputError, match=cause):
        decode(topic, payload)


@given(
    st.text(min_size=1, max_size=9).filter(str.isprintable),
    st.text("/+#%25FB3", min_size=1),
    st.integers(0, 4 * 10**15),
    st.lists(st.floats(width=32), min_size=1),
)
def test_a_frame_survives_the_wire(engine, channel, t_us, samples):
    frame = make_frame(engine, channel, t_us, 1000, samples, index=3, rpm=1500, window_s=0.5)
    topic, payload = encode(frame)
    assert topic.count("/") == 3
    assert not set("+#") & set(topic)
    np.testing.assert_equal(msgspec.structs.astuple(decode(topic, payload)), msgspec.structs.astuple(frame))


def test_a_null_sample_is_nan():
    np.testing.assert_equal(decode(ACCEL, as_json(FRAME | {"samples": [1, None]})).samples, [1, np.nan])


def test_a_crank_message_survives_the_wire():
    crank = make_crank("Süd 1", 10**15 + 1, load=0.5, teeth_s=[0.01, 0.02], cam_s=[])
    np.testing.assert_equal(msgspec.structs.astuple(decode(*encode(crank))), msgspec.structs.astuple(crank))


@given(
    st.integers(0, 40), st.integers(0, 60), st.sampled_from([0, 1, 203, None, "0", float("nan"), [0.5], 0.5])
)
def test_packed_teeth_are_read_as_each_number_would_be(count, at, odd):
    teeth = np.linspace(0.1, 0.9, count).tolist()
    teeth[at : at + 1] = [odd] * (at < count)
    payload = msgspec.msgpack.encode({"t": 1, "teeth": teeth})
    if all(isinstance(tooth, int | float) and tooth < 60 for tooth in teeth) and teeth == sorted(teeth):
        assert decode(CRANK, payload).teeth_s.tolist() == teeth
    else:
        with pytest.raises(InputError, match="teeth"):
            decode(CRANK, payload)


@given(st.lists(st.sampled_from(["%", "25", "2F", "23", "a"])).map("".join))
def test_no_two_topic_levels_name_the_same_engine(level):
    assert escape(unescape(level)) == level


values = st.recursive(
    st.none() | st.integers(-(2**63), 2**64 - 1) | st.floats() | st.text(max_size=5) | st.binary(max_size=8),
    st.lists,
    max_leaves=5,
)
fields = st.dictionaries(
    st.sampled_from(
        ["t", "rate", "samples", "dtype", "unit", "scale", "index", "rpm", "window", "load", "teeth", "cam"]
    ),
    values,
    max_size=3,
)


@settings(max_examples=400)
@given(st.sampled_from([ACCEL, CRANK]), fields, st.sampled_from([msgspec.json, msgspec.msgpack]))
def test_any_payload_gives_a_message_or_one_line(topic, changes, codec):
    try:
        assert decode(topic, codec.encode(FRAME | {"rpm": 1500} | changes)).t_us >= 0
    except InputError as error:
        assert len(str(error).splitlines()) == 1
