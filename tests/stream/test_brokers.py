"""Brokers that are distant, strict or forgetful. The strict ones are mosquitto behind a proxy."""

import json
import shutil
import signal
from contextlib import nullcontext

import pytest
from msgspec.structs import replace

from crankwatch.common.errors import InputError
from crankwatch.operators.pipeline import Pipeline
from crankwatch.schemas.broker import Broker
from crankwatch.schemas.config.fleet_file import Engine, Fleet, load_fleet
from crankwatch.schemas.messages import encode
from crankwatch.stream.mqtt import access
from crankwatch.stream.mqtt.connection import connect, forget_session, subscribe
from crankwatch.stream.publisher import publish
from crankwatch.stream.shard import Shard
from tests.conftest import absent
from tests.support.harness import Mosquitto, count, only_311, table, until
from tests.support.proxy import Proxy
from tests.support.rabbitmq import rabbitmq
from tests.support.working import NOISE, T0, frames, send, working


def test_a_backlog_over_a_slow_link_with_alerts_unsent(mosquitto, tmp_path):
    """The proxy of the first run lets no alert out."""
    sent = frames(range(1500))
    for frame in sent[900:]:
        frame.samples *= 4
    with Proxy(mosquitto.port, hangs_up_on="/alert") as proxy, working(proxy.url, tmp_path):
        send(mosquitto.url, map(encode, sent[:1200]))
        until(lambda: proxy.offences and count(tmp_path, "windows") == 1200)
    send(mosquitto.url, map(encode, sent[1200:]))
    with connect(Broker(mosquitto.url), (alerts := []).append) as listener:
        subscribe(listener, ["crankwatch/+/alert"], qos=0)
        with Proxy(mosquitto.port, 10e6 / 8, 0.02) as proxy, working(proxy.url, tmp_path):
            assert listener.loop_until(lambda: alerts, 60)
            until(lambda: count(tmp_path, "windows") == 1500)


@pytest.mark.parametrize("character", "\0\x01\n\x7f\x85\uffff\ud800+#")
def test_no_topic_that_mqtt_forbids_is_ever_sent(mosquitto, character):
    with connect(Broker(mosquitto.url)) as client:
        client.publish(f"crankwatch/a{character}/committed")
        client.publish(f"crankwatch/a{character}/alert", b"", (answers := []).append)
        client.publish("crankwatch/a/alert", b"", answers.append)
        client.loop_until(lambda: len(answers) == 2)
    assert answers == ["MQTT does not allow that topic", None]


def test_a_broker_that_hangs_up_on_a_receipt_sends_nothing_again(mosquitto, tmp_path, caplog):
    with Proxy(mosquitto.port, hangs_up_on="odd/committed", delay_s=0.01) as proxy:
        with working(proxy.url, tmp_path) as worker:
            send(mosquitto.url, map(encode, frames(range(5), "odd")))
            until(lambda: "topic name invalid" in caplog.text)
            publish(frames(range(5)), mosquitto.url, 0)
            assert worker.metrics.registry.get_sample_value("crankwatch_messages_total") == 10


def test_the_limits_in_a_connack_are_obeyed(mosquitto, tmp_path, caplog):
    limits = {"receive_max": 10, "max_packet_size": 1500, "session_expiry_interval": 3600}
    with Proxy(mosquitto.port, delay_s=0.01, announces=limits) as proxy, working(proxy.url, tmp_path):
        assert not publish(frames(range(50)), proxy.url, 0)
    assert (count(tmp_path, "windows"), count(tmp_path, "gaps"), proxy.offences) == (50, 0, [])
    assert "for only 1 h" in caplog.text


def test_mosquitto_does_not_wait_for_acknowledgements(mosquitto):
    with connect(Broker(mosquitto.url), (heard := []).append) as client:
        subscribe(client, ["a"])
        send(mosquitto.url, [("a", b"")] * 100)
        assert client.loop_until(lambda: len(heard) == 100)


def test_a_slow_connack_still_means_mqtt_5(mosquitto):
    with Proxy(mosquitto.port, connack_delay_s=2.5) as proxy, connect(Broker(proxy.url)) as client:
        assert client.mqtt5


def test_subscriptions_fit_the_limits_of_cloud_brokers_or_are_refused_clearly(mosquitto, tmp_path):
    def subscribe_second_worker(engines):
        fleet = Fleet(engines={f"genset-{number}": Engine() for number in range(engines)})
        with connect(Broker(proxy.url)) as client:
            subscribe(client, Shard(fleet, tmp_path, None, "s", 1, 2, frozenset(fleet.engines)).filters())

    with Proxy(mosquitto.port, filters_a_packet=8, filters_a_session=50) as proxy:
        subscribe_second_worker(90)
        with pytest.raises(InputError, match=r"quota exceeded.*single worker"):
            subscribe_second_worker(120)
    assert not proxy.offences


@pytest.mark.parametrize("rights", ["topic write crankwatch/#", "topic readwrite other/#"])
def test_a_worker_that_may_not_read_is_not_ready(has_mosquitto, tmp_path, monkeypatch, caplog, rights):
    monkeypatch.setattr(access, "_ECHO_S", 0.3)
    (tmp_path / "acl").write_text(f"{rights}\n")
    with Mosquitto(tmp_path, "allow_anonymous true", f"acl_file {tmp_path}/acl") as broker:
        with working(broker.url, tmp_path / "results", wait=False) as worker:
            until(lambda: b"ACL" in worker.metrics.answer("/readyz")[1])
            assert worker.metrics.answer("/readyz")[0] == 503
            assert "ACL" in caplog.text
            assert "other" in rights or not worker.ready.is_set()


@pytest.mark.parametrize(("qos", "cause", "index"), [(1, "max_queued_messages", False), (0, "QoS 0", True)])
def test_the_log_names_why_the_broker_dropped_messages(has_mosquitto, tmp_path, caplog, qos, cause, index):
    sent = [encode(frame if index else replace(frame, index=None)) for frame in frames(range(400))]
    broker = Mosquitto(tmp_path, "allow_anonymous true")
    broker.config.write_text(broker.config.read_text().replace("messages 0", "messages 150"))
    with broker:
        with working(broker.url, results := tmp_path / "results"):
            send(broker.url, sent[:10], qos)
            until(lambda: count(results, "windows"))
        send(broker.url, sent[10:300], qos)
        assert "is missing" not in caplog.text
        with working(broker.url, results):
            until(lambda: qos == 0 or count(results, "windows") > 100)
            send(broker.url, sent[300:], qos)
            until(lambda: cause in caplog.text)


@pytest.mark.parametrize("old", [False, True])
def test_a_stalled_broker_is_not_taken_for_an_idle_stream(mosquitto, tmp_path, monkeypatch, old):
    monkeypatch.setattr("crankwatch.stream.worker.IDLE_S", 1.5)
    idle, tick, ticks = [], Pipeline.tick, []
    monkeypatch.setattr(Pipeline, "tick", lambda *given: ticks.append(1) or tick(*given))
    with only_311(mosquitto) if old else nullcontext(mosquitto.url) as url, working(url, tmp_path) as running:
        monkeypatch.setattr(running._pipeline, "_flush", lambda *stream: idle.append(stream))
        send(mosquitto.url, map(encode, frames(range(5))))
        until(lambda: running._pipeline.engines)
        mosquitto.process.send_signal(signal.SIGSTOP)
        try:
            ticks.clear()
            until(lambda: len(ticks) > 8)
            assert not idle
        finally:
            mosquitto.process.send_signal(signal.SIGCONT)
        until(lambda: idle)


def test_the_log_says_that_the_broker_has_lost_the_session(mosquitto, tmp_path, caplog):
    with working(mosquitto.url, tmp_path):
        pass
    forget_session(Broker(mosquitto.url), next(tmp_path.glob(".crankwatch/state/cw-*")).name)
    with working(mosquitto.url, tmp_path):
        assert "persistent_client_expiration" in caplog.text


SIBLINGS = """
[[mappings]]
topic = "plant.v1/{engine}/wave"
fields = { t = "t", samples = "samples" }
values = { channel = "x", rpm = 1200 }
siblings = { rate = { topic = "plant.v1/{engine}/rate" } }
"""


def test_rabbitmq_gives_names_with_dots_and_retained_siblings(tmp_path):
    program = shutil.which("rabbitmq-server") or absent("rabbitmq-server is not installed")
    (tmp_path / "fleet.toml").write_text(SIBLINGS)
    fleet, results = load_fleet(tmp_path / "fleet.toml"), tmp_path / "results"
    waves = [json.dumps({"t": T0 + n / 10, "samples": NOISE[n].tolist()}) for n in range(20)]
    with rabbitmq(program, tmp_path) as url:
        send(url, [("plant.v1/mapped/rate", "10000")], retain=True)
        with working(url, results, fleet=fleet):
            publish(frames(range(100), "early.wav"), url, 0)
            assert count(results, "windows") >= 99  # the publisher has waited for its receipt
            send(url, [("plant.v1/mapped/wave", wave) for wave in waves])
        send(url, map(encode, frames(range(100, 400), "early.wav")))
        with working(url, results, fleet=fleet):
            until(lambda: count(results, "windows") == 420)
    assert dict(table(results, "windows")["engine"].value_counts().rows()) == {"early.wav": 400, "mapped": 20}
    assert count(results, "rejects") == count(results, "gaps") == 0
