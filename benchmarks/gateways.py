"""The cost of decoding each kind of payload, and of storing a controller's readings."""

import json
from pathlib import Path

import numpy as np

from crankwatch.operators.context_log import ContextLog
from crankwatch.schemas.config.fleet_file import load_fleet
from crankwatch.schemas.mapping.decoder import Decoder
from crankwatch.schemas.messages import encode, make_context, make_frame
from crankwatch.schemas.signals import SECOND
from crankwatch.storage.parquet import append, create_tables
from tests.support import sparkplug
from tests.support.harness import least_s, run_parts, scratch

T, RATE = 1_772_352_000, 25_600
EXAMPLES = Path(__file__).parents[1] / "examples/mappings.toml"


def controller(second, rng):
    """25 readings, each with noise in its last digit or two."""
    exhaust = rng.normal(480, 3, 16).round().tolist()
    values = dict(zip("abcdef", rng.normal(100, 1, 6).round(1).tolist(), strict=True))
    rpm, kw, coolant_c = rng.normal([1500, 310, 84], [2, 5, 0.5]).round().tolist()
    t_us = (T + second) * SECOND
    return make_context("g", t_us, rpm=rpm, kw=kw, coolant_c=coolant_c, exhaust_c=exhaust, values=values)


def decoding():
    rng, decoder = np.random.default_rng(0), Decoder(load_fleet(EXAMPLES))
    signal = rng.normal(size=2560).round(4)
    numbers, ours = signal.tolist(), encode(make_frame("g", "c", 0, RATE, signal))
    decoder.decode("daq/g/c/rate", b"25600")
    decoder.decode("daq/g/c/metadata", b'{"sensor": {"unit": "g"}}')
    metrics = [("floats", [], "Vibration/Waveform", 1), ("int32", RATE, "Vibration/Rate", 2)]
    birth = sparkplug.payload(T * 1000, *(sparkplug.metric(*metric) for metric in metrics))
    decoder.decode("spBv1.0/plant/DBIRTH/n/g", birth)
    wave = sparkplug.payload(T * 1000, sparkplug.metric("floats", numbers, alias=1))
    items = [{"name": "accelerometer", "time": T, "values": {"z": number}} for number in numbers]
    cases = {
        "our MessagePack": ours,
        "mapped binary": ("daq/g/c/data", bytes(28) + signal.astype("<f4").tobytes()),
        "mapped hex, in fragments": ("bursts/g", {"Timestamp": T, "Part": 0, "Data": rng.bytes(5120).hex()}),
        "Sparkplug B": ("spBv1.0/plant/DDATA/n/g", wave),
        "our JSON": (ours[0], {"t": T, "rate": RATE, "samples": numbers}),
        "mapped JSON": (
            "plant/g/vibration",
            {"timestamp": T, "amplitudeUnit": "g", "spacing": 1 / RATE, "data": numbers},
        ),
        "an object a sample, by JSONPath": ("phones/g", {"payload": items}),
        "a controller's 25 readings": encode(controller(0, rng)),
    }
    print("Decoding 2,560 samples")
    for name, (topic, content) in cases.items():
        message = topic, content if isinstance(content, bytes) else json.dumps(content).encode()
        assert decoder.decode(*message).messages
        runs = 10 if "JSONPath" in name else 1000
        spent_s = least_s(
            lambda message=message, runs=runs: all(decoder.decode(*message) for _ in range(runs))
        )
        print(f"{name:34}{spent_s / runs * 1e6:8,.1f} µs")


def context():
    rng, log, results = np.random.default_rng(0), ContextLog(), scratch()
    rows = [row for second in range(86_400) for row in log.add(controller(second, rng))]
    create_tables(results)
    append(results, rows)
    size = sum(path.stat().st_size for path in (results / "context").rglob("*.parquet"))
    print(f"\nA day of 25 simulated readings a second: {len(rows):,} rows, {size / 1e3:,.0f} kB")


if __name__ == "__main__":
    run_parts(__doc__, decoding, context)
