"""Plays the gateway and the controller of fleet.toml. After 20 seconds, the engine shakes much harder."""

import itertools
import json
import time
from collections.abc import Iterator
from datetime import UTC, datetime

import numpy as np
from paho.mqtt.client import Client
from paho.mqtt.enums import CallbackAPIVersion

RATE_HZ, RPM = 6400, 1500


def messages(start_s: int, second: int) -> Iterator[tuple[str, str]]:
    """The topics and payloads of one second."""
    times_s = second + np.arange(RATE_HZ) / RATE_HZ
    firing_mg = (300 if second < 20 else 1800) * np.sin(2 * np.pi * RPM / 30 * times_s)
    samples = np.random.default_rng(second).normal(firing_mg, 100).round()
    vibration = {"ts": (start_s + second) * 1000, "odr": RATE_HZ, "mg": samples.tolist()}
    readings = {
        "time": datetime.fromtimestamp(start_s + second, UTC).isoformat(),
        "engine": {"speed": RPM, "coolant": 84, "oil_bar": 4.1},
        "generator": {"watts": 310_000},
        "egt": [478, 483, 480, 1774.97],  # the last is J1939's "not available"
    }
    yield "controller/g1", json.dumps(readings)
    yield "vibration/g1/block", json.dumps(vibration)


if __name__ == "__main__":
    client, start_s = Client(CallbackAPIVersion.VERSION2), int(time.time())
    client.connect("localhost", 1883)
    client.loop_start()
    for second in itertools.count():
        time.sleep(max(start_s + second + 1 - time.time(), 0))
        for topic, payload in messages(start_s, second):
            client.publish(topic, payload, qos=1)
