import json

import msgspec
import pytest
from hypothesis import given
from hypothesis import strategies as st

from crankwatch.schemas.config.fleet_file import Fleet
from crankwatch.schemas.mapping.decoder import Decoder
from crankwatch.schemas.messages import encode, make_context
from crankwatch.schemas.signals import Context, Crank
from crankwatch.schemas.topics import Source
from tests.support.decoding import accepted, decode, decoder_of, refused

T = 1_772_352_000
T_US = T * 10**6
OURS = Decoder(Fleet())
CONTEXT, CRANK = "crankwatch/007/context", "crankwatch/007/crank"


def test_a_context_message_survives_the_wire():
    sent = make_context("a/b", T_US, kw=310, coolant_c=84, exhaust_c={"A1": 480}, values={"oil_kpa": 410})
    assert accepted(OURS, *encode(sent)) == [
        Context("a/b", T_US, None, None, 310, 84, {"A1": 480}, {"oil_kpa": 410})
    ]


def test_exhaust_temperatures_may_be_a_list_or_have_numbers_for_names():
    for exhaust in ([480, None, 470], {1: 480, 3: 470}):
        [context] = accepted(OURS, CONTEXT, msgspec.msgpack.encode({"t": T, "exhaust_c": exhaust}))
        assert context.exhaust_c == {"1": 480, "3": 470}


@pytest.mark.parametrize(
    ("field", "codes"),
    [
        ("rpm", [8191.875, 8191.9, 8192, 8191, 8128, 16383.75, 65535, -1, -1e9, None, "N/A", "----", "NaN"]),
        ("load", [-1, 255, 2.55, 1.27]),
        ("kw", [2294967.295, 65535, 32767, 2**31 - 1]),
        ("coolant_c", [215, 255, 382.2, 1774.96875, -32768]),
    ],
)
def test_a_not_available_code_is_no_reading_and_no_reject(field, codes):
    for code in codes:
        message = {"t": T, field: code, "values": {"oil_kpa": 410, "oil_c": 1774.97}}
        assert accepted(OURS, CONTEXT, message) == [Context("007", T_US, values={"oil_kpa": 410})]
        assert accepted(OURS, CONTEXT, {"t": T, field: code}) == []


@pytest.mark.parametrize("bad", [85, "high", [1]])
def test_only_the_bad_value_goes(bad):
    decoded = decode(OURS, CRANK, {"t": T, "rpm": 1500, "load": bad})
    assert decoded.messages == [Crank("007", T_US, 1500)]
    assert [(one.reason, one.partial) for one in decoded.refusals] == [
        ("`load` was left out: it is not a number from 0 to 1.5", True)
    ]


def test_a_bad_speed_costs_neither_samples_nor_teeth_nor_other_cylinders():
    frame = {"t": T, "rate": 100, "samples": [1], "rpm": 8191.875}
    assert accepted(OURS, "crankwatch/007/accel/x", frame)[0].rpm is None
    [crank] = decode(OURS, CRANK, {"t": T, "rpm": 90_000, "teeth": [0.1]}).messages
    assert (crank.rpm, crank.teeth_s.tolist()) == (None, [0.1])
    decoded = decode(OURS, CONTEXT, {"t": T, "exhaust_c": {"1": 480, "2": 3000, "3": 1775}})
    assert decoded.messages[0].exhaust_c == {"1": 480}
    assert ["exhaust_c.2" in one.reason for one in decoded.refusals] == [True]


def test_a_controller_needs_no_speed_and_each_reading_has_its_own_scale():
    decoder = decoder_of("""
        topic = "plc/{engine}"
        fields.t = "ts"
        fields.kw = "gen.watts"
        fields.coolant_c = "coolant"
        fields.exhaust_c = { A1 = "egt.0", B1 = "egt.1", B2 = "egt.2" }
        fields.values = { oil_kpa = "oil", fuel_pct = "fuel", battery_v = "battery" }
        factors = { kw = 0.001, exhaust_c = 0.1, values = { oil_kpa = 4 } }
        offsets = { coolant_c = -40 }
        not_available = [255]
    """)
    payload = {"ts": T, "gen": {"watts": 310_000}, "coolant": "124", "egt": [4800, 65535], "oil": 100}
    assert accepted(decoder, "plc/g", payload | {"fuel": 255, "battery": 27}) == [
        Context("g", T_US, None, None, 310, 84, {"A1": 480}, {"oil_kpa": 400, "battery_v": 27})
    ]


def test_a_bare_number_on_a_topic_of_its_own_is_dated_by_arrival():
    decoder = decoder_of('topic = "plc/{engine}/coolant"\nfields.coolant_c = "$"')
    assert accepted(decoder, "plc/g/coolant", b"84.5", T_US) == [Context("g", T_US, coolant_c=84.5)]


@pytest.mark.parametrize("load", [-1, 255])
def test_a_mapped_load_that_is_not_available_leaves_the_speed(load):
    decoder = decoder_of(
        'topic = "{engine}"\nfields = { t = "t", rpm = "n", load = "l" }\nfactors.load = 0.01'
    )
    assert accepted(decoder, "g", {"t": T, "n": 1500, "l": load}) == [Crank("g", T_US, 1500)]


@pytest.mark.parametrize(
    "name", ["g\x01", "g\n", "\x00", "g\x7f", "g\x85", "g\uffff", "g\ufdd0", "\U0001fffe"]
)
def test_a_name_that_no_topic_may_hold_is_refused(name):
    decoder = decoder_of(
        'topic = "a"\nfields = { engine = "e", channel = "c", samples = "x" }\nvalues.rate = 99'
    )
    for names in ({"e": name, "c": "x"}, {"e": "g", "c": name}):
        refusal = refused(decoder, "a", names | {"x": [1]}, T_US)
        assert "control character" in refusal.reason and refusal.reason.isprintable()
        assert refusal.source is None


def test_a_refusal_names_its_sensor():
    decoder = decoder_of('topic = "a/{channel}"\nfields = { engine = "e", samples = "x" }\nvalues.rate = 99')
    assert refused(decoder, "a/head", {"e": 7}).source == Source("7", "accel", "head")
    assert refused(decoder, "crankwatch/g/crank", b"{").source == Source("g", "crank")


ANYTHING = st.recursive(
    st.none()
    | st.booleans()
    | st.integers(-(10**400), 10**400)
    | st.floats(allow_nan=False)
    | st.text(max_size=4),
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(st.text(max_size=2), inner, max_size=3),
    max_leaves=4,
)


@given(st.sampled_from(["rpm", "load", "coolant_c", "exhaust_c", "values"]), ANYTHING)
def test_no_value_of_one_reading_costs_another(field, value):
    payload = json.dumps({"t": T, "kw": 310, field: value}).replace("Infinity", "1e308").encode()
    assert [context.kw for context in OURS.decode(CONTEXT, payload).messages] == [310]
