"""A worker in a thread of this process, against real brokers."""

import errno
import json
import os
import shutil
import time

import httpx
import msgspec
import numpy as np
import pytest
import soundfile
from paho.mqtt.client import CallbackAPIVersion, Client, MQTTv5
from paho.mqtt.packettypes import PacketTypes
from paho.mqtt.properties import Properties

from crankwatch.common.parallel import HERE
from crankwatch.common.progress import silent
from crankwatch.fleet import Results
from crankwatch.fleet.queries.engines import engines
from crankwatch.lab.analysis.analyze import analyze
from crankwatch.lab.recordings.inputs import open_recordings
from crankwatch.lab.training.train import train
from crankwatch.schemas import limits
from crankwatch.schemas.broker import Broker
from crankwatch.schemas.config.fleet_file import Engine, Fleet, load_fleet
from crankwatch.schemas.messages import encode, make_crank
from crankwatch.schemas.model import save_model
from crankwatch.schemas.signals import Window
from crankwatch.stream import worker as worker_module
from crankwatch.stream.metrics import serving
from crankwatch.stream.mqtt.connection import connect, subscribe
from crankwatch.stream.mqtt.embedded_broker import embedded_broker
from crankwatch.stream.publisher import Publisher, publish
from tests.support.harness import Mosquitto, count, only_311, table, until
from tests.support.working import NOISE, T0, frames, send, working


@pytest.fixture(params=["mosquitto", "embedded"])
def any_broker(request):
    if request.param == "mosquitto":
        yield request.getfixturevalue("mosquitto").url
    else:
        with embedded_broker() as url:
            yield url


def test_json_and_msgpack_flow_on_past_a_malformed_message(any_broker, tmp_path, caplog):
    messages = [("crankwatch/007/accel/x", b'{"t": 17')]
    for n in range(20):
        frame, crank = {"t": T0 + n / 10, "rate": 10_000}, {"t": T0 + n / 10, "rpm": 1200, "load": 0.5}
        packed = frame | {"samples": NOISE[n].astype("<i2").tobytes(), "dtype": "int16"}
        messages += [
            ("crankwatch/007/accel/x", json.dumps(frame | {"samples": NOISE[n].tolist()})),
            ("crankwatch/007/crank", json.dumps(crank)),
            ("crankwatch/7/accel/x", msgspec.msgpack.encode(packed)),
            ("crankwatch/7/crank", msgspec.msgpack.encode(crank)),
        ]
    with working(any_broker, tmp_path):
        send(any_broker, messages)
        until(lambda: count(tmp_path, "windows") == 40)  # with no further message, and no shutdown
    windows = table(tmp_path, "windows").sort("engine", "start")
    assert windows["engine"].to_list() == ["007"] * 20 + ["7"] * 20
    np.testing.assert_allclose(windows["rms"], np.tile(NOISE[:20].std(axis=1), 2), rtol=1e-5)
    assert set(windows.select("rpm", "load", "label").rows()) == {(1200, 0.5, None)}
    ((topic, reason),) = table(tmp_path, "rejects").select("topic", "reason").rows()
    assert topic == "crankwatch/007/accel/x"
    assert "truncated" in reason
    assert reason in caplog.text


def test_mqtt_5_properties_and_qos_0_change_nothing(mosquitto, tmp_path):
    properties = Properties(PacketTypes.PUBLISH)
    properties.UserProperty = ("note", "x" * 300)
    with working(mosquitto.url, tmp_path):
        client = Client(CallbackAPIVersion.VERSION2, protocol=MQTTv5)
        client.connect("127.0.0.1", mosquitto.port)
        for qos, frame in enumerate(frames(range(2))):
            client.publish(*encode(frame), qos, properties=properties)
        until(lambda: count(tmp_path, "windows") == 2)
        client.disconnect()


def test_what_is_sent_while_the_worker_is_down_is_analysed_once(mosquitto, tmp_path):
    with working(mosquitto.url, tmp_path):
        publish(frames(range(50)), mosquitto.url, 0)
    publish(frames(range(30, 100)), mosquitto.url, 0)
    with working(mosquitto.url, tmp_path):
        until(lambda: count(tmp_path, "windows") == 100)
    assert table(tmp_path, "windows")["start"].n_unique() == count(tmp_path, "windows") == 100
    assert count(tmp_path, "gaps") == count(tmp_path, "rejects") == 0


def test_a_broker_with_20_in_flight_needs_no_commit_for_each_20(mosquitto, tmp_path, monkeypatch):
    monkeypatch.setattr(worker_module, "COMMIT_S", 2)
    with only_311(mosquitto) as url, working(url, tmp_path) as worker:
        publish(frames(range(2000)), url, 0)
        assert worker.metrics.registry.get_sample_value("crankwatch_commit_seconds_count") < 25
    assert count(tmp_path, "windows") == 2000


def test_a_broker_that_forgets_everything_loses_nothing_of_our_publisher(has_mosquitto, tmp_path):
    with (
        Mosquitto(tmp_path, "allow_anonymous true") as broker,
        working(broker.url, results := tmp_path / "results"),
        Publisher(broker.url) as publisher,
    ):
        for frame in frames(range(300)):
            publisher.send(frame)
            if frame.index == 100_000:
                until(lambda: count(results, "windows"))
            if frame.index == 200_000:
                broker.stop(9)
                (tmp_path / "mosquitto.db").unlink(missing_ok=True)
        broker.start()
    assert (count(results, "windows"), count(results, "gaps")) == (300, 0)


def test_a_full_spool_that_drops_shows_as_a_gap(has_mosquitto, tmp_path):
    with Mosquitto(tmp_path) as broker, working(broker.url, results := tmp_path / "results"):
        with Publisher(broker.url, spool_bytes=205_000, drop_when_full=True) as publisher:
            for frame in frames(range(40)):
                publisher.send(frame)
            until(lambda: count(results, "windows") == 40)
            broker.stop()
            for frame in frames(range(40, 200)):
                publisher.send(frame)
            broker.start()
    assert table(results, "gaps")["lost_samples"].to_list() == [110_000]
    assert count(results, "windows") == 90


def test_a_full_disk_stops_acknowledgements_says_so_and_recovers(mosquitto, tmp_path, monkeypatch, caplog):
    def full(_):
        raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))

    with (
        working(mosquitto.url, tmp_path) as worker,
        serving(worker.metrics, "0") as url,
        httpx.Client(base_url=url, trust_env=False) as web,
    ):
        until(lambda: web.get("/readyz").status_code == 200)
        with Publisher(mosquitto.url) as publisher, monkeypatch.context() as patch:
            patch.setattr(os, "fsync", full)
            for frame in frames(range(100)):
                publisher.send(frame)
            until(lambda: "No space left" in web.get("/readyz").text)
            time.sleep(1)
            assert (count(tmp_path, "windows"), web.get("/healthz").status_code) == (0, 200)
        assert 'crankwatch_rows_total{table="windows"} 100.0' in web.get("/metrics").text
        assert url.startswith("http://127.0.0.1:")
    assert count(tmp_path, "windows") == 100
    assert caplog.text.count("No space left") == 1


def test_a_running_worker_takes_a_new_model_and_goes_back(mosquitto, tmp_path, caplog):
    windows = [
        Window("e", "x", 0, 10_000, noise.astype("f4"), 1200)
        for noise in np.vstack([NOISE[:50], 3 * NOISE[:50]])
    ]
    first, second = (train(windows, ["healthy"] * 50 + [fault] * 50) for fault in ("knock", "rattle"))
    path, results = tmp_path / "model", tmp_path / "results"
    save_model(first, path)
    changes = [
        (lambda: save_model(second, path), second.id),
        (lambda: path.write_text("damaged"), "going on with the model in use"),
        (lambda: shutil.copy(results / "model-files" / f"{first.id}.model", path), first.id),
    ]
    with caplog.at_level("INFO"), working(mosquitto.url, results, path):
        publish(frames(range(600)), mosquitto.url, 0)
        for turn, (change, logged) in enumerate(changes):
            change()
            until(lambda logged=logged: logged in caplog.text)
            publish(frames(range(600 + 10 * turn, 610 + 10 * turn)), mosquitto.url, 0)
    rows = table(results, "windows").sort("start")
    assert rows["model"].to_list() == [first.id] * 600 + [second.id] * 20 + [first.id] * 10
    assert rows["health"][590:].null_count() == 0


def test_an_alert_is_announced_and_a_user_acknowledges_it(mosquitto, tmp_path, crankwatch):
    heard, sent = [], frames(range(900))
    for frame in sent[600:]:
        frame.samples *= 3
    listener = connect(Broker(mosquitto.url), lambda one: heard.append((one.topic, json.loads(one.payload))))
    subscribe(listener, ["crankwatch/+/alert"], qos=0)
    with working(mosquitto.url, tmp_path):
        publish(sent, mosquitto.url, 0)
        until(lambda: listener.loop(0.1) or heard)
        topic, alert = heard[0]
        assert (topic, alert["kind"], alert["event"]) == ("crankwatch/e/alert", "drift", "raised")
        crankwatch("acknowledge", tmp_path, alert["id"])
        until(lambda: "acknowledged" in table(tmp_path, "alerts")["event"])
    with working(mosquitto.url, tmp_path):
        pass
    assert table(tmp_path, "alerts")["event"].to_list().count("acknowledged") == 1


def test_replay_fails_when_the_worker_rejects_it(mosquitto, tmp_path, crankwatch, monkeypatch):
    monkeypatch.setattr(limits, "MAX_CHANNELS", 0)
    soundfile.write(wav := tmp_path / "a.wav", NOISE[:10].ravel(), 10_000, "FLOAT")
    with working(mosquitto.url, tmp_path / "results"):
        done = crankwatch("replay", wav, "--rpm", 1200, "--speed", 0, "--broker", mosquitto.url, fails=True)
    assert "rejected 10 of the messages" in done.stderr
    assert "channels" in done.stderr


def test_one_off_names_lock_no_listed_engine_out_and_can_be_forgotten(
    mosquitto, tmp_path, crankwatch, monkeypatch
):
    def heard():
        return set(engines(Results(tmp_path)).drop_nulls("first_heard")["engine"])

    monkeypatch.setattr(limits, "MAX_ENGINES", 3)
    fleet = Fleet(engines={"listed": Engine()})
    with working(mosquitto.url, tmp_path, fleet=fleet):
        for name in ("test-1", "test-2", "test-3", "listed", "real"):
            send(mosquitto.url, map(encode, frames(range(2), name)))
        until(lambda: count(tmp_path, "rejects"))
        assert heard() == {"test-1", "test-2", "test-3", "listed"}
        assert "crankwatch forget" in table(tmp_path, "rejects")["reason"][0]
        crankwatch("forget", tmp_path, "test-*")
        until(lambda: count(tmp_path, "applied") == 3)
    with working(mosquitto.url, tmp_path, fleet=fleet):
        assert heard() == {"listed"}
        for name in ("real", "test-1"):
            send(mosquitto.url, map(encode, frames(range(3, 6), name)))
        until(lambda: heard() == {"listed", "real", "test-1"})


def test_a_dead_gateways_retained_message_does_not_clear_its_offline_alert(mosquitto, tmp_path):
    (tmp_path / "fleet.toml").write_text(
        "[types.t.alerts]\nmax_silence_minutes = 0.02\n[engines.e]\ntype = 't'\n"
    )
    fleet, results = load_fleet(tmp_path / "fleet.toml"), tmp_path / "results"
    with working(mosquitto.url, results, fleet=fleet):
        for qos, message in enumerate([make_crank("e", T0 * 10**6, rpm=1200), *frames([0])]):
            send(mosquitto.url, [encode(message)], qos, retain=True)
        until(lambda: "offline" in table(results, "status")["state"])
    before = table(results, "alerts"), table(results, "status")
    with working(mosquitto.url, results, fleet=fleet) as worker:
        until(lambda: worker.metrics.registry.get_sample_value("crankwatch_messages_total") == 2)
    assert "offline" in before[0]["kind"]
    assert table(results, "alerts").equals(before[0])
    assert table(results, "status").equals(before[1])


def test_run_and_analyze_go_on_from_each_other(mosquitto, tmp_path):
    def analyze_from(first):
        soundfile.write(
            wav := tmp_path / "a.wav",
            np.random.default_rng(first + 1).normal(0, 100, 1_200_000),
            10_000,
            "FLOAT",
        )
        (tmp_path / "m.csv").write_text(f"path,engine,channel,rpm,start\n{wav},e,x,1200,{T0 + first / 10}\n")
        analyze(open_recordings([tmp_path / "m.csv"]), results, Fleet(), None, HERE, silent)

    results = tmp_path / "results"
    analyze_from(0)
    with working(mosquitto.url, results):
        publish(frames(range(1200, 1300)), mosquitto.url, 0)
    analyze_from(1300)
    health = table(results, "windows").sort("start")["health"]
    assert (len(health), health[1250:].null_count()) == (2500, 0)
