import pytest
from hypothesis import given
from hypothesis import strategies as st

from crankwatch.common.errors import InputError
from crankwatch.schemas.mapping.sparkplug import rebirth_request
from crankwatch.schemas.signals import Context
from tests.support.decoding import accepted, decode, decoder_of, refused
from tests.support.sparkplug import field, metric, payload

MS = 1_772_352_000_000
BIRTH, DATA = "spBv1.0/plant/DBIRTH/gw/g1", "spBv1.0/plant/DDATA/gw/g1"
TOPIC = 'topic = "spBv1.0/plant/DDATA/+/{engine}"\nformat = "sparkplug"\nvalues.channel = "head"\n'
MAPPING = TOPIC + 'fields = { samples = "Vib/Wave", rate = "Vib/Rate", rpm = "Speed", coolant_c = "Water.C" }'
BORN = payload(
    MS,
    metric("int16s", [0], "Vib/Wave", 0),
    metric("int32", 6400, "Vib/Rate", 1),
    metric("float", 1500.0, "Speed", 2),
    metric("int16", -5, "Water.C", 3),
)


def born(memory=None):
    decoder = decoder_of(MAPPING, memory)
    assert accepted(decoder, BIRTH, BORN) == [Context("g1", MS * 1000, 1500, coolant_c=-5)]
    return decoder


def test_aliases_types_and_unchanged_values_come_from_the_birth_and_outlive_a_restart():
    memory = {}
    assert "spBv1.0/plant/DBIRTH/+/+" in born(memory).topics
    decoder = decoder_of(MAPPING, memory)
    [context] = accepted(decoder, DATA, payload(MS + 50, metric("float", 1510.0, alias=2)))
    assert context == Context("g1", (MS + 50) * 1000, 1510, coolant_c=-5)
    wave = metric("int16s", [1, -2], alias=0, time_ms=MS + 100)
    frame, _ = accepted(decoder, DATA, payload(MS + 400, wave, metric("int16", 7, alias=3)))
    assert (frame.t_us, frame.rate_hz, frame.rpm) == ((MS + 100) * 1000, 6400, 1510)
    assert frame.samples.tolist() == [1, -2]
    [context] = accepted(decoder, DATA, payload(MS + 500, metric("float", None, alias=2)))
    assert context == Context("g1", (MS + 500) * 1000, coolant_c=7)


def test_a_refused_message_changes_no_held_value():
    decoder = born()
    refused(decoder, DATA, payload(MS, metric("float", 1.0, "Other", 2), metric("float", 1.0, alias=99)))
    assert accepted(decoder, DATA, payload(MS, metric("float", 1510.0, alias=2)))[0].rpm == 1510


def test_a_new_birth_gives_new_aliases():
    decoder = born()
    again = [metric("floats", [], "Vib/Wave", 7), metric("int32", 100, "Vib/Rate", 8)]
    assert accepted(decoder, BIRTH, payload(MS, *again)) == []
    assert accepted(decoder, DATA, payload(MS, metric("floats", [0.5], alias=7)))[0].rate_hz == 100
    assert decode(decoder, DATA, payload(MS, metric("int16s", [1], alias=0))).missed_birth


def test_stored_readings_keep_their_times_and_replace_no_live_one():
    decoder = born()
    old = [metric("float", 900.0 + n, alias=2, time_ms=MS - 9000 + n, historical=True) for n in range(2)]
    assert accepted(decoder, DATA, payload(MS, *old))[1].t_us == (MS - 8999) * 1000
    assert accepted(decoder, DATA, payload(MS, metric("int16", 9, alias=3)))[0].rpm == 1500


@pytest.mark.parametrize(
    ("path", "wave"),
    [
        ("acc", metric("floats", [0.5, -1], "acc")),
        ("acc", metric("bytes", b"\0\0\0\x3f\0\0\x80\xbf", "acc")),
        ("acc.z", metric("dataset", {"x": [9.0, 9.0], "z": [0.5, -1.0]}, "acc")),
        ("Sensor/acc", metric("template", [metric("floats", [0.5, -1], "acc")], "Sensor")),
    ],
    ids=["array", "bytes", "data set", "template"],
)
def test_named_metrics_need_no_birth(path, wave):
    decoder = decoder_of(TOPIC + f'fields.samples = "{path}"\nvalues.rate = 800\ndtype = "float32"')
    [frame] = accepted(decoder, DATA, payload(MS, wave))
    assert (frame.engine, frame.t_us, frame.samples.tolist()) == ("g1", MS * 1000, [0.5, -1])
    assert accepted(decoder, DATA, payload(MS, metric("int16", 1, "other"))) == []


def test_a_missed_birth_is_asked_for_unless_that_is_turned_off():
    data = payload(MS, metric("int16s", [1], alias=0))
    assert "birth message has not come" in refused(decoder_of(MAPPING), DATA, data).reason
    assert decode(decoder_of(MAPPING), DATA, data).missed_birth
    assert not decode(decoder_of(MAPPING + "\nrebirth = false"), DATA, data).missed_birth
    command = field(1, "Node Control/Rebirth") + field(4, 11) + field(14, True)
    assert rebirth_request(DATA, MS * 1000) == ("spBv1.0/plant/NCMD/gw", field(1, MS) + field(2, command))


def test_a_misspelt_metric_is_refused():
    decoded = decode(decoder_of(MAPPING.replace("Wave", "Wav")), BIRTH, BORN)
    assert "no `Vib/Wav`" in decoded.refusals[0].reason and not decoded.missed_birth


def test_a_mapping_with_no_format_is_told_the_key():
    decoder = decoder_of(MAPPING.replace('format = "sparkplug"', ""))
    assert 'add format = "sparkplug"' in refused(decoder, DATA, BORN).reason


def test_a_node_s_own_metrics_are_read_and_other_topics_are_a_mistake():
    node = 'format = "sparkplug"\nfields.kw = "P"\ntopic = "spBv1.0/+/NDATA/{engine}"'
    birth = payload(MS, metric("int32", 310, "P", 1))
    assert accepted(decoder_of(node), "spBv1.0/a/NBIRTH/g", birth) == [Context("g", MS * 1000, kw=310)]
    with pytest.raises(InputError, match="DDATA/NODE/DEVICE"):
        decoder_of(node.replace("NDATA", "+"))


@given(st.integers(0, len(BORN)), st.binary(min_size=1, max_size=4), st.sampled_from([BIRTH, DATA]))
def test_a_damaged_payload_is_decoded_or_refused_and_the_next_birth_heals_it(at, damage, topic):
    decoder = born()
    decoder.decode(topic, BORN[:at] + damage + BORN[at + len(damage) :])
    decoder.decode(DATA, payload(MS, metric("int16s", [1], alias=0)))
    assert accepted(decoder, BIRTH, BORN)[0].rpm == 1500
