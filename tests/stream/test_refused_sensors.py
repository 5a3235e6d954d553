import json

from crankwatch.schemas.messages import encode, make_frame
from crankwatch.schemas.signals import SECOND
from crankwatch.schemas.tables.signal import RejectRow
from crankwatch.schemas.topics import Source
from crankwatch.stream import refused_sensors
from crankwatch.stream.refused_sensors import RefusedSensors
from tests.support.harness import count, table, until
from tests.support.working import T0, frames, send, working

HEAD, BLOCK = Source("g", "accel", "head"), Source("g", "accel", "block")


def frame(source):
    return make_frame(source.engine, source.channel, 0, 100, [1])


def play(*batches):
    """Each batch is a second's usable and refused sources. Gives the open alerts after each."""
    sensors, alerts, history = RefusedSensors({}), {}, []
    for second, (usable, refused) in enumerate(batches):
        for source in refused:
            sensors.refused(source, "`rate` is 0", second * SECOND)
        problems = sensors.processed([frame(source) for source in usable], [], second * SECOND)
        alerts |= {one.channel: one.message for one in problems + sensors.due(second * SECOND)}
        history.append({channel: message for channel, message in alerts.items() if message})
    return history


def test_a_sensor_whose_messages_are_all_refused_has_an_alert_until_one_is_usable():
    history = play(*[([BLOCK], [HEAD])] * 7, ([HEAD], []))
    assert history == [{}] * 5 + [{"head": "Every vibration message is refused: `rate` is 0"}] * 2 + [{}]


def test_some_bad_messages_among_good_ones_or_two_alone_raise_nothing():
    assert not any(play(*[([], [HEAD] * 9), ([HEAD], [])] * 10))
    assert not any(play(([], [HEAD, HEAD]), *[([], [])] * 20))


def test_other_messages_between_bursts_raise_no_second_alert():
    history = play(*[*[([], [HEAD])] * 20, ([HEAD], [])] * 3, *[([], [HEAD])] * 60)
    assert not any(history[20:63]) and history[-1]


def test_an_alert_for_no_known_channel_is_cleared_by_any():
    history = play(([BLOCK], []), *[([], [Source("g", "accel")])] * 6, ([BLOCK], []))
    assert [list(alerts) for alerts in history[-2:]] == [[None], []]


def test_a_name_that_found_no_room_does_not_become_an_engine_by_an_alert():
    sensors = RefusedSensors({})
    sensors.processed([frame(HEAD)] * 3, [RejectRow("crankwatch/g/accel/head", 0, "over the limit")] * 3, 0)
    assert not sensors.due(60 * SECOND)


def test_a_forgotten_engine_that_is_still_refused_gets_a_new_alert(
    mosquitto, tmp_path, monkeypatch, crankwatch
):
    monkeypatch.setattr(refused_sensors, "_LEAST_WAIT_US", 0)
    bad = [("crankwatch/e/accel/x", "{}")] * 3
    with working(mosquitto.url, tmp_path):
        send(mosquitto.url, bad)
        until(lambda: count(tmp_path, "alerts") == 1)
        crankwatch("forget", tmp_path, "e")
        until(lambda: count(tmp_path, "applied"))
        send(mosquitto.url, bad)
        until(lambda: count(tmp_path, "alerts") == 3)
    assert list(table(tmp_path, "alerts").sort("time")["event"]) == ["raised", "cleared", "raised"]


def test_the_worker_raises_the_alert_and_clears_it_after_a_restart(mosquitto, tmp_path, monkeypatch):
    monkeypatch.setattr(refused_sensors, "_LEAST_WAIT_US", 0)
    monkeypatch.setattr("crankwatch.stream.worker.COMMIT_S", 0.1)
    undecodable = ("crankwatch/e/accel/x", json.dumps({"t": T0, "rate": 100, "samples": [1], "unit": "mm/s"}))
    too_long = encode(make_frame("kilohertz", "x", T0 * SECOND, 25.6, [0] * 25_600))
    with working(mosquitto.url, tmp_path):
        send(mosquitto.url, [undecodable, too_long] * 3)
        until(lambda: count(tmp_path, "alerts") == 2)
    messages = dict(table(tmp_path, "alerts").select("engine", "message").rows())
    assert "refused: 'mm/s' is not a unit" in messages["e"] and "not in kHz" in messages["kilohertz"]
    assert table(tmp_path, "status").sort("time")["state"][-1] == "bad_sensor"
    with working(mosquitto.url, tmp_path):
        send(mosquitto.url, map(encode, frames(range(3))))
        until(lambda: count(tmp_path, "alerts") == 3)
    assert table(tmp_path, "alerts").sort("time").select("engine", "event").row(-1) == ("e", "cleared")
