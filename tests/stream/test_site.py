"""Other makers' gateways and controllers, through a real broker and worker."""

import json
import runpy
import time
from pathlib import Path

import numpy as np
import polars as pl
import pytest
from msgspec.structs import replace

from crankwatch.schemas.broker import Broker
from crankwatch.schemas.config.fleet_file import load_fleet
from crankwatch.schemas.messages import make_context
from crankwatch.stream.mqtt.connection import connect, subscribe
from crankwatch.stream.publisher import Publisher
from tests.support import sparkplug
from tests.support.harness import count, table, until
from tests.support.receivers import mail_server
from tests.support.working import T0, send, working

EXAMPLES = Path(__file__).parents[2] / "examples"


def test_the_example_site_gets_an_email(mosquitto, tmp_path):
    messages_of, start_s = runpy.run_path(EXAMPLES / "site/publish.py")["messages"], int(time.time()) - 40
    fleet = load_fleet(EXAMPLES / "site/fleet.toml")
    with mail_server() as smtp:
        [crew] = fleet.notify.destinations
        crew = replace(crew, url=crew.url.replace("localhost:8025", f"127.0.0.1:{smtp.port}"))
        fleet = replace(fleet, notify=replace(fleet.notify, destinations=(crew,), group_s=0.01))
        with working(mosquitto.url, tmp_path, fleet=fleet):
            send(mosquitto.url, [message for second in range(40) for message in messages_of(start_s, second)])
            until(lambda: smtp.mails)
    assert smtp.mails[0].subject == "Critical: limit alert on g1 at Harbour"
    assert table(tmp_path, "windows")["load"].unique().to_list() == pytest.approx([310 / 400])
    assert dict(table(tmp_path, "context").select("name", "value").unique().rows()) == pytest.approx(
        {"rpm": 1500, "kw": 310, "coolant_c": 84, "oil_kpa": 410}
        | {"exhaust_c.1": 478, "exhaust_c.2": 483, "exhaust_c.3": 480}
    )
    assert count(tmp_path, "rejects") == 0


def test_each_kind_of_gateway_gives_its_windows(mosquitto, tmp_path):
    wave_mg = (1000 * np.sin(np.arange(3200) * np.pi / 16)).round().astype("<i2")
    fragments = [
        (
            "bursts/hex",
            json.dumps({"Timestamp": T0 + 600 * burst, "Part": number, "Data": part.tobytes().hex()}),
        )
        for burst in range(2)
        for number, part in enumerate(np.split(wave_mg, 20))
    ]
    metrics = [("floats", [], "Vibration/Waveform", 1), ("int32", 3200, "Vibration/Rate", 2)]
    birth = sparkplug.payload(T0 * 1000, *(sparkplug.metric(*metric) for metric in metrics))
    data = sparkplug.payload(T0 * 1000, sparkplug.metric("floats", wave_mg / 1000, alias=1))
    unnamed = json.dumps({"tags": {"unit": "g\x01"}, "fields": {"rpm": 1500}, "timestamp": T0})
    fleet, commands = load_fleet(EXAMPLES / "mappings.toml"), []
    node = connect(Broker(mosquitto.url), commands.append)
    subscribe(node, ["spBv1.0/plant/NCMD/gw"])
    with working(mosquitto.url, tmp_path, fleet=fleet), Publisher(mosquitto.url) as publisher:
        publisher.send(make_context("ours", T0 * 10**6, kw=310))
        send(mosquitto.url, [("telegraf/gensets", unnamed), *fragments, ("spBv1.0/plant/DDATA/gw/spb", data)])
        until(lambda: (node.loop(0.05), commands)[1])
        send(mosquitto.url, [("spBv1.0/plant/DBIRTH/gw/spb", birth), ("spBv1.0/plant/DDATA/gw/spb", data)])
        until(lambda: count(tmp_path, "windows") == 30)
    node.disconnect()
    assert b"Node Control/Rebirth" in commands[0].payload
    windows = table(tmp_path, "windows").group_by("engine").agg(pl.len(), pl.col("rms").max()).sort("engine")
    rms = pytest.approx(9.80665 / 2**0.5, rel=1e-3)
    assert windows.rows() == [("hex", 20, rms), ("spb", 10, rms)]
    assert table(tmp_path, "context").select("engine", "name", "value").rows() == [("ours", "kw", 310)]
    reasons = table(tmp_path, "rejects").sort("topic")["reason"]
    assert "birth message has not come" in reasons[0] and "control character" in reasons[1]
