"""The ways in which gateways write samples, and date them."""

import base64

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from crankwatch.common.batches import grouped
from crankwatch.common.errors import InputError
from crankwatch.operators.pipeline import Pipeline
from crankwatch.schemas.config.fleet_file import Fleet
from tests.support.decoding import accepted, decoder_of, refused
from tests.support.streams import rows, run

T = 1_772_352_000
T_US = T * 10**6
BASE = 'topic = "{engine}"\nvalues = { channel = "x", rate = 1000 }\n'
COUNTS = np.arange(-8, 8, dtype="<i2") * 100


def reading(path, more=""):
    return decoder_of(BASE + f'fields = {{ t = "t", samples = "{path}" }}\n{more}')


def samples(decoder, data):
    return [frame.samples.tolist() for frame in accepted(decoder, "g", {"t": T, "d": data})]


@pytest.mark.parametrize(("path", "rpm"), [("d.1", 1500), ("$.d[-1]", 900), ("speed", None)])
def test_another_field_may_lie_within_the_samples(path, rpm):
    decoder = decoder_of(BASE + f'fields = {{ t = "t", samples = "d", rpm = "{path}" }}')
    [frame] = accepted(decoder, "g", {"t": T, "d": [1, 1500, 900]})
    assert (frame.samples.tolist(), frame.rpm) == ([1, 1500, 900], rpm)


def test_a_list_beside_the_samples_is_not_taken_for_them():
    for other in ([7, 8], "[7, 8]"):
        [frame] = accepted(reading("d"), "g", {"t": T, "other": other, "d": "1,2"})
        assert frame.samples.tolist() == [1, 2]


def test_hex_is_read_when_the_mapping_says_so_and_is_never_taken_for_base64():
    text = COUNTS.tobytes().hex().upper()
    for spelling in (text, text.lower(), "0x" + text, COUNTS.tobytes().hex(" ")):
        assert samples(reading("d", 'dtype = "int16"\nencoding = "hex"'), spelling) == [COUNTS.tolist()]
    assert 'encoding = "hex"' in refused(reading("d", 'dtype = "int16"'), "g", {"t": T, "d": text}).reason
    flat = base64.b64encode(bytes(48)).decode()
    assert samples(reading("d", 'dtype = "int16"'), flat) == [[0] * 24]


@pytest.mark.parametrize(
    ("encoding", "data"),
    [
        ("hex", COUNTS.tobytes().hex(":")),
        ("hex", ", ".join(f"0x{byte:02X}" for byte in COUNTS.tobytes())),
        ("hex", [f"{byte:02x}" for byte in COUNTS.tobytes()]),
        ("byte_list", list(COUNTS.tobytes())),
    ],
)
def test_bytes_one_by_one(encoding, data):
    assert samples(reading("d", f'dtype = "int16"\nencoding = "{encoding}"'), data) == [COUNTS.tolist()]


@pytest.mark.parametrize(
    ("encoding", "data"), [("hex", [1, 2]), ("hex", 12), ("base64", {}), ("byte_list", [300, 1])]
)
def test_samples_that_are_not_in_the_stated_encoding_are_refused(encoding, data):
    decoder = reading("d", f'dtype = "int16"\nencoding = "{encoding}"')
    assert encoding in refused(decoder, "g", {"t": T, "d": data}).reason


@pytest.mark.parametrize(
    ("keys", "payload"),
    [
        ('dtype = "int16"\nencoding = "hex"', COUNTS.tobytes().hex().encode() + b"\r\n"),
        ('dtype = "int16"\nencoding = "base64"', base64.b64encode(COUNTS.tobytes())),
        ('fields.samples = "$"', ",".join(map(str, COUNTS)).encode()),
    ],
)
def test_a_whole_payload_of_text(keys, payload):
    assert accepted(decoder_of(BASE + keys), "g", payload, T_US)[0].samples.tolist() == COUNTS.tolist()


def test_a_whole_payload_of_hex_is_never_taken_for_binary():
    payload = COUNTS.tobytes().hex().encode()
    assert 'encoding = "hex"' in refused(decoder_of(BASE + 'dtype = "int16"'), "g", payload).reason


@pytest.mark.parametrize("payload", [b"N/A", b"---", b"unavailable", b"nan", b""])
def test_a_bare_reading_may_be_not_available(payload):
    decoder = decoder_of('topic = "{engine}"\nfields.coolant_c = "$"')
    decoded = decoder.decode("g", payload, T_US)
    assert (decoded.messages, decoded.refusals) == ([], [])
    assert "not a number" in refused(decoder, "g", b"81,5").reason


@pytest.mark.parametrize(
    "text", ["0.5,-1,2", "0.5, -1, 2,", "0.5;-1;2", "0.5 -1\t2", "0.5\r\n-1\r\n2\r\n", "[0.5,-1,2]"]
)
def test_samples_as_text(text):
    assert samples(reading("d"), text) == [[0.5, -1, 2]]


def test_text_in_rows_needs_axes_so_decimal_commas_are_not_misread():
    assert samples(reading("d", 'axes = ["a", "b"]'), "1,2;3,4") == [[1, 3], [2, 4]]
    for text in ("0,5;1,5", "0,5 1,5"):
        assert "not a list of numbers" in refused(reading("d"), "g", {"t": T, "d": text}).reason


@pytest.mark.parametrize("path", ["d.*.x", "$.d.*.x"])
def test_samples_keyed_by_number_are_read_in_the_order_of_their_numbers(path):
    keyed = {key: {"x": int(key)} for key in sorted(map(str, range(1, 13)))}
    assert samples(reading(path), keyed) == [list(range(1, 13))]
    assert samples(reading("d"), {"10": 3, "2": 2, "0": 1}) == [[1, 2, 3]]


def test_list_items_are_picked_by_name_and_never_mixed():
    rows = [
        {"name": name, "time": T + number, "x": x}
        for number in range(3)
        for name, x in [("gyroscope", 9), ("accelerometer", number)]
    ]
    picked = "$.d[?@.name=='accelerometer']"
    fields = f'fields = {{ t = "{picked}.time", samples = "{picked}.x" }}'
    [frame] = accepted(decoder_of(BASE + fields), "g", {"d": rows})
    assert (frame.t_us, frame.samples.tolist()) == (T_US, [0, 1, 2])
    [frame] = accepted(decoder_of(BASE + fields + '\nstamped = "last"'), "g", {"d": rows})
    assert frame.t_us == T_US + 1_998_000
    assert "[?@.name=='accelerometer']" in refused(reading("d.*.x"), "g", {"t": T, "d": rows}).reason
    assert samples(reading("d.*.x"), rows[1::2]) == [[0, 1, 2]]


def test_paths_of_version_1_keep_their_meaning_and_a_broken_jsonpath_is_a_mistake():
    for key in ("$d", "a.b", "$.d", "x[0]"):
        assert accepted(reading(key), "g", {"t": T, key: [1]})[0].samples.tolist() == [1]
    with pytest.raises(InputError, match="not valid JSONPath"):
        reading("$.d[?name=1]")


def fragments(sent, fields='t = "t", ', more="", restarts=False):
    """The start in ms of each fragment, given as its `t` in ms, its number and its length."""
    mapping, memory, starts = BASE + f'fields = {{ {fields}fragment = "n", samples = "d" }}\n{more}', {}, []
    decoder = decoder_of(mapping, memory)
    for ms, number, length in sent:
        decoder = decoder_of(mapping, memory) if restarts else decoder
        [frame] = accepted(
            decoder, "g", {"t": T * 1000 + ms, "n": number, "d": [0] * length}, T_US + ms * 1000
        )
        starts.append((frame.t_us - T_US) / 1000)
    return starts


def test_fragments_follow_each_other_from_the_start_of_their_burst():
    bursts = [(0, 0, 50), (0, 1, 47), (0, 2, 10), (9000, 0, 50), (9000, 1, 50)]
    assert fragments(bursts) == fragments(bursts, restarts=True) == [0, 50, 97, 9000, 9050]
    assert fragments([(0, 1, 50), (0, 2, 50)], more="offsets.fragment = -1") == [0, 50]


def test_fragments_may_have_their_own_times_or_none():
    sent = [(0, 0, 50), (700, 1, 50), (1500, 3, 50), (9000, 0, 50)]
    assert fragments(sent) == [0, 50, 150, 9000]
    assert fragments(sent, fields="") == [-50, 0, 100, 8950]


@given(st.lists(st.integers(0, 9), min_size=1, max_size=14))
def test_lost_repeated_and_reordered_fragments_keep_their_places(numbers):
    sent = [(0, 0, 50), *((0, number, 20 if number == 9 else 50) for number in numbers)]
    assert fragments(sent) == [50 * number for _, number, _ in sent]


UNDATED = 'topic = "{engine}"\nvalues = { channel = "x", rate = 1000 }\ndtype = "int8"'


def starts_ms(arrivals_ms):
    decoder = decoder_of(UNDATED)
    frames = [accepted(decoder, "g", bytes(100), T_US + round(ms * 1000))[0] for ms in arrivals_ms]
    return np.array([frame.t_us - T_US for frame in frames]) / 1000


def test_with_no_time_a_burst_that_arrives_at_once_is_laid_end_to_end():
    assert starts_ms([0, 1, 2, 60_000, 60_001]).tolist() == [-100, 0, 100, 59_900, 60_000]


@pytest.mark.parametrize("interval_ms", [96, 100, 104])
def test_with_no_time_a_stream_is_continuous_and_keeps_to_the_clock(interval_ms):
    arrivals = np.arange(600) * interval_ms + np.random.default_rng(0).exponential(20, 600)
    starts = starts_ms(np.maximum.accumulate(arrivals))
    assert np.abs(np.diff(starts) - 100).max() <= 5.01
    assert np.abs(starts + 100 - arrivals).max() < 1000


def arrivals_after_outage_s(sent_s, outage, pace):
    """Frames of 0.1 s wait during the outage, and then come at `pace` times real time until none waits."""
    arrivals_s = [0.0]
    for ready_s in sent_s:
        is_held = outage[0] < ready_s < outage[1]
        arrivals_s.append(max(outage[1] if is_held else ready_s, arrivals_s[-1] + 0.1 / pace))
    return np.array(arrivals_s[1:])


@pytest.mark.parametrize("outage_s", [5, 200])
def test_with_no_time_a_backlog_is_dated_in_the_pause_before_it(outage_s):
    sent_s = np.arange(1, 10 * (60 + outage_s)) / 10
    starts_s = starts_ms(1000 * arrivals_after_outage_s(sent_s, (40, 40 + outage_s), 1000)) / 1000
    errors_s = np.abs(starts_s + 0.1 - sent_s)
    assert np.sum(errors_s > 1.5) < 15 and errors_s[-100:].max() < 0.2


@pytest.mark.parametrize("pace", [1.02, 1.05, 1.1, 1.2, 5, 1000])
@pytest.mark.parametrize("outage_s", [5, 45])
def test_with_no_time_all_of_a_backlog_is_analysed_at_any_pace(outage_s, pace):
    sent_s = np.arange(1, 10 * (100 + outage_s / (1 - 1 / pace))) / 10
    arrivals_us = T_US + (10**6 * arrivals_after_outage_s(sent_s, (40, 40 + outage_s), pace)).astype(int)
    decoder, rng = decoder_of(UNDATED), np.random.default_rng(0)
    out, _ = run((accepted(decoder, "e", rng.bytes(100), at)[0], at) for at in arrivals_us.tolist())
    assert rows(out, "rejects") == out.problems == []
    assert sum(len(window.samples) for window in out.pieces) == pytest.approx(100 * len(sent_s), rel=0.01)


@pytest.mark.parametrize("pace", [3, 1000])
def test_with_no_time_a_counted_backlog_keeps_its_speed_and_its_running_time(pace):
    frames = UNDATED.replace('dtype = "int8"', 'fields = { samples = "d", index = "i" }')
    decoder = decoder_of(frames + '\n[[mappings]]\ntopic = "{engine}/speed"\nfields = { rpm = "rpm" }')
    arrivals_s, rng = (
        arrivals_after_outage_s(np.arange(1, 2500) / 10, (40, 100), pace),
        np.random.default_rng(0),
    )
    pipeline, found = Pipeline(Fleet()), []
    for number, at in enumerate((T_US + 10**6 * arrivals_s).astype(int).tolist()):
        sent = [("e", {"i": 100 * number, "d": rng.normal(size=100).tolist()}), ("e/speed", {"rpm": 600})]
        for topic, content in sent[: 1 + (number % 10 == 0)]:
            pipeline.push(accepted(decoder, topic, content, at)[0], at)
        found += pipeline.process() if number % 10 == 0 else []
    tables = grouped(found + pipeline.finish(), lambda row: row.table)
    assert tables["alerts"] == tables["rejects"] == []
    assert sum(row.duration for row in tables["windows"] if row.rpm) == pytest.approx(250, abs=4)
    assert sum(row.running for row in tables["minutes"]) == pytest.approx(250, abs=4)


def test_with_no_time_live_signal_leaves_a_pause_that_its_backlog_does_not_fill():
    sent_s = np.r_[1:400, 6000:7000] / 10  # the broker kept only the last 40 s
    starts_s = starts_ms(1000 * arrivals_after_outage_s(sent_s, (40, 640), 100)) / 1000
    assert np.abs(starts_s + 0.1 - sent_s)[sent_s > 665].max() < 0.2


@pytest.mark.parametrize("numbered", [False, True])
def test_with_no_time_a_backlog_of_bursts_is_kept(numbered):
    sent = [(ms, number, 100) for ms in [0, *[36_000_000] * 60] for number in range(20)]
    starts = fragments(sent, fields="") if numbered else starts_ms([ms for ms, *_ in sent])
    assert len(starts) == len(sent) and np.diff(np.sort(starts)).min() >= 100


def test_with_no_time_more_signal_than_time_is_refused_and_not_dated_in_the_future():
    decoder = decoder_of(UNDATED)
    results = [decoder.decode("g", bytes(100), T_US) for _ in range(400)]
    assert max(frame.t_us for result in results for frame in result.messages) == T_US + 30 * 10**6
    assert "a backlog" in results[-1].refusals[0].reason
