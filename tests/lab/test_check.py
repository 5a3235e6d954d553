import json

import numpy as np
import pytest
from paho.mqtt.publish import multiple

from crankwatch.lab.analysis.broker_check import Survey
from crankwatch.schemas.config.fleet_file import Engine, Fleet
from crankwatch.schemas.config.mapping import Mapping
from crankwatch.schemas.messages import encode, make_crank, make_frame
from tests.support import sparkplug
from tests.support.commands import run

NOW_US = 1_772_352_000 * 10**6


def sensor(
    engine="a", *, true_hz=25_600, behind_s=0, rpm=1500, limit=np.inf, counter=True, lose=(), tick_us=1
):
    rng = np.random.default_rng(0)
    for number in set(range(50)) - set(lose):
        start_us = NOW_US + round(number * 2560e6 / true_hz)
        t_us = (start_us - behind_s * 10**6 + int(rng.integers(-1000, 1000))) // tick_us * tick_us
        samples = np.clip(rng.normal(0, 3, 2560), -limit, limit)
        frame = make_frame(
            engine, "x", t_us, 25_600, samples, index=number * 2560 if counter else None, rpm=rpm
        )
        yield *encode(frame), start_us + round(2560e6 / true_hz) + 10_000


def survey(messages, fleet=None):
    result = Survey(fleet or Fleet())
    result.hear(messages)
    return result


def test_a_healthy_sensor_gives_its_figures_and_no_finding():
    result = survey(sensor())
    channel = result.channels["a", "x"]
    assert channel.true_hz == pytest.approx(25_600, rel=1e-3)
    assert channel.behind_s == pytest.approx(0.01, abs=0.002)
    assert np.median(channel.levels) == pytest.approx(3, rel=0.02)
    assert set(channel.speeds) == {1500}
    assert not list(result.findings()) and not result.rejects and not result.unmatched


@pytest.mark.parametrize("counter", [True, False])
def test_the_true_rate_is_found_despite_lost_frames(counter):
    channel = survey(sensor(true_hz=26_746, counter=counter, lose=(7, 20, 21))).channels["a", "x"]
    assert channel.true_hz == pytest.approx(26_746, rel=2e-3)
    assert channel.gaps == 2


def test_whole_second_stamps_give_no_rate_rather_than_a_wrong_one():
    assert survey(sensor(tick_us=10**6)).channels["a", "x"].true_hz is None


@pytest.mark.parametrize(
    ("fault", "finding"),
    [
        ({"true_hz": 26_746}, "timestamps show 26,7"),
        ({"true_hz": 51_200}, "timestamps show 51,200"),
        ({"true_hz": 12_800}, "timestamps show 12,800"),
        ({"behind_s": NOW_US // 10**6 - 100}, "clock is not set"),
        ({"behind_s": -3600}, "3,600 s ahead"),
        ({"limit": 4}, "clipped"),
        ({"limit": 0}, "flat"),
        ({"rpm": None}, "no speed"),
    ],
)
def test_each_fault_gives_one_finding(fault, finding):
    [found] = survey(sensor(**fault)).findings()
    assert finding in found


def test_fragments_that_share_a_time_are_rejected_with_the_field_that_orders_them():
    fields, values = {"t": "t", "samples": "v"}, {"channel": "x", "rate": 1000, "rpm": 1500}
    burst = np.random.default_rng(0).normal(size=(10, 100)).tolist()
    sent = [("g", json.dumps({"t": NOW_US + 500, "v": part}).encode(), NOW_US + 10**6) for part in burst]
    [(_, reason)] = survey(sent, Fleet(mappings=(Mapping("{engine}", fields, values),))).rejects
    assert "`fragment`" in reason


def test_engines_are_compared_with_the_fleet_file():
    fleet = Fleet(engines={"007": Engine(), "b": Engine(channels=("y",))})
    findings = list(
        survey([*sensor("7"), (*encode(make_crank("b", NOW_US, rpm=900)), NOW_US)], fleet).findings()
    )
    assert [finding.split(": ", 1)[1] for finding in findings] == ["'b'", "'007'", "'7'", "'b: y'"]


def test_the_command_tells_what_a_broker_holds(mosquitto):
    topic, payload, _ = next(sensor("[b]\\"))
    retained = [
        (topic, payload),
        ("crankwatch/g1/crank", b'{"t": 1772352000000, "rpm": 1500}'),
        ("crankwatch/g1/alert", b"{}"),
        ("crankwatch/g1/context", b'{"t": 1772352000, "kw": 310, "exhaust_c": [478.5]}'),
        ("plant/g2", json.dumps({"tags": {"token": "hunter2"}, "rows": [{"x": 1}]})),
        ("spBv1.0/plant/DBIRTH/gw/g3", sparkplug.payload(0, sparkplug.metric("string", "hunter2", "Key"))),
    ]
    multiple([(*message, 1, True) for message in retained], "127.0.0.1", mosquitto.port)
    shown = run("check", "--broker", mosquitto.url, "--seconds", 0.5)
    assert "\n[b]\\ " in shown and "1,500" in shown
    assert "1 on crankwatch/g1/crank: `t`" in shown
    assert "plant/g2: fields 'tags.token', 'rows.*.x'" in shown
    assert "g1: kw 310, exhaust_c.1 478.5" in shown and "g3: Sparkplug B, metrics 'Key'" in shown
    assert "has no `rated_kw`: 'g1'" in shown
    assert "hunter2" not in shown and "alert" not in shown
