"""The cost of decoding each kind of payload, of putting messages in order, and of storing readings.

Each is timed at a usual size and at ten times that size.
"""

import json
import random
from pathlib import Path

import msgspec
import numpy as np
from msgspec.structs import replace

from crankwatch.lab.simulator.conditions import Condition
from crankwatch.lab.simulator.designs import DIESEL, V16
from crankwatch.operators.context_log import ContextLog
from crankwatch.schemas.config.engine import EngineType, Wheel
from crankwatch.schemas.config.fleet_file import load_fleet
from crankwatch.schemas.config.mapping import Mapping
from crankwatch.schemas.mapping.decoder import Decoder
from crankwatch.schemas.messages import encode, make_context, make_frame
from crankwatch.schemas.signals import SECOND
from crankwatch.storage.parquet import append, create_tables
from tests.support import cranks, sparkplug, streams
from tests.support.harness import least_s, run_parts, scratch

T, RATE = 1_772_352_000, 25_600
EXAMPLES = Path(__file__).parents[1] / "examples/mappings.toml"
SIZES = (1, 10)


def print_table(title, columns):
    """Each column has a figure for each name."""
    print(f"\n{title}")
    for name in columns[0]:
        print(f"{name:58}{''.join(f'{column[name]:10,.1f}' for column in columns)}")


def controller(second, rng):
    """25 readings, each with noise in its last digit or two."""
    exhaust = rng.normal(480, 3, 16).round().tolist()
    values = dict(zip("abcdef", rng.normal(100, 1, 6).round(1).tolist(), strict=True))
    rpm, kw, coolant_c = rng.normal([1500, 310, 84], [2, 5, 0.5]).round().tolist()
    t_us = (T + second) * SECOND
    return make_context("g", t_us, rpm=rpm, kw=kw, coolant_c=coolant_c, exhaust_c=exhaust, values=values)


def decoder_for(times):
    """Knows the examples after many other mappings, and a Sparkplug device with many metrics."""
    fleet, fields = load_fleet(EXAMPLES), {"samples": "data"}
    values = {"channel": "head", "rate": RATE}
    others = [
        Mapping(f"make-{n}/{{engine}}", fields, values) for n in range(10 * times - len(fleet.mappings))
    ]
    dotted = Mapping("items/{engine}", {"t": "payload.0.time", "samples": "payload.*.values.z"}, values)
    decoder = Decoder(replace(fleet, mappings=(*others, dotted, *fleet.mappings)))
    decoder.decode("daq/g/c/rate", b"25600")
    decoder.decode("daq/g/c/metadata", b'{"sensor": {"unit": "g"}}')
    metrics = [("floats", [], "Vibration/Waveform", 1), ("int32", RATE, "Vibration/Rate", 2)]
    metrics += [("float", 0.5, f"Other/{n}", n) for n in range(3, 50 * times)]
    birth = sparkplug.payload(T * 1000, *(sparkplug.metric(*metric) for metric in metrics))
    decoder.decode("spBv1.0/plant/DBIRTH/n/g", birth)
    return decoder


def payloads(times):
    rng = np.random.default_rng(0)
    signal = rng.normal(size=2560 * times).round(4)
    numbers, ours = signal.tolist(), encode(make_frame("g", "c", 0, RATE, signal))
    frame, teeth = {"t": T, "rate": RATE, "samples": numbers}, np.sort(rng.random(155 * times)).tolist()
    mapped = {"timestamp": T, "amplitudeUnit": "g", "spacing": 1 / RATE}
    wave = sparkplug.payload(T * 1000, sparkplug.metric("floats", numbers, alias=1))
    items = [{"name": "accelerometer", "time": T, "values": {"z": number}} for number in numbers]
    hexadecimal = rng.bytes(2 * len(numbers)).hex()
    return {
        "our MessagePack": ours,
        "our MessagePack, with a list": (ours[0], msgspec.msgpack.encode(frame)),
        "our JSON": (ours[0], frame),
        "mapped binary": ("daq/g/c/data", bytes(28) + signal.astype("<f4").tobytes()),
        "mapped hex, in fragments": ("bursts/g", {"Timestamp": T, "Part": 0, "Data": hexadecimal}),
        "mapped JSON": ("plant/g/vibration", mapped | {"data": numbers}),
        "mapped text": ("plant/g/vibration", mapped | {"data": ",".join(map(str, numbers))}),
        "mapped text, a sample a line": (
            "plant/g/vibration",
            mapped | {"data": "\n".join(map(str, numbers))},
        ),
        "Sparkplug B": ("spBv1.0/plant/DDATA/n/g", wave),
        "an object a sample, by a dotted path": ("items/g", {"payload": items}),
        "an object a sample, by JSONPath": ("phones/g", {"payload": items}),
        "teeth in MessagePack": ("crankwatch/g/crank", msgspec.msgpack.encode({"t": T, "teeth": teeth})),
        "teeth in JSON": ("crankwatch/g/crank", {"t": T, "teeth": teeth}),
        "a controller's readings": (
            "crankwatch/g/context",
            {"t": T, "values": {f"v{n}": number for n, number in enumerate(numbers[: 25 * times])}},
        ),
    }


def decoding():
    def microseconds(decoder, topic, content):
        message = topic, content if isinstance(content, bytes) else json.dumps(content).encode()
        assert decoder.decode(*message).messages
        runs = max(round(0.03 / least_s(lambda: decoder.decode(*message))), 1)
        return least_s(lambda: all(decoder.decode(*message) for _ in range(runs))) / runs * 1e6

    print_table(
        "µs a message of 2,560 samples, 155 teeth or 25 readings, with 10 mappings and 50 Sparkplug metrics",
        [{name: microseconds(decoder_for(n), *one) for name, one in payloads(n).items()} for n in SIZES],
    )


def troubled(sent):
    chance = random.Random(0)
    half = len(sent) // 2
    return {
        "in order": sent,
        "each sent twice": [message for message in sent for _ in range(2)],
        "all sent again": sent + sent,
        "shuffled within a second": sorted(sent, key=lambda one: one.t_us + chance.random() * SECOND),
        "1 in 100 lost": [message for message in sent if chance.random() > 0.01],
        "1 in 5 lost": [message for message in sent if chance.random() > 0.2],
        "stamps with 30 ms of jitter": [replace(m, t_us=m.t_us + chance.randint(0, 30_000)) for m in sent],
        "the first half as a backlog": sent[half:] + sent[:half],
        "newest first": sent[::-1],
    }


def streams_of(times):
    frames = streams.frames(20, rpm=1500, rate=RATE, size=2560 // times)
    teeth, cam = np.arange(1, 30_000) / 1500, np.arange(0.03999, 20, 0.08)
    toothed = [replace(m, t_us=m.t_us + streams.T0) for m in cranks.messages(teeth, cam, 0.1 / times, 1500)]
    found = {f"frames, {name}": sent for name, sent in troubled(frames).items()}
    return found | {f"teeth, {name}": sent for name, sent in troubled(toothed).items()}


def ordering():
    def microseconds(sent):
        return least_s(lambda: streams.run(sent, EngineType(wheel=Wheel(60)), every=4), 2) / len(sent) * 1e6

    print_table(
        "µs a message, to order and cut 20 s in 10 messages a second",
        [{name: microseconds(sent) for name, sent in streams_of(n).items()} for n in SIZES],
    )


def crank_signals(times):
    def simulated(design, **duty):
        return cranks.simulate([(10 * times, {"rpm": 1500, "load": 0.7} | duty)], design)[
            0
        ], design.engine_type

    def evenly(count):
        return cranks.messages(np.arange(1, 250 * times * count) * 0.04 / count, rpm=1500), EngineType(4, 6)

    (six, six_type), edges = (
        simulated(DIESEL),
        np.random.default_rng(0).uniform(0, 10 * times, 15_000 * times),
    )
    noise, teeth = cranks.messages(np.sort(edges)), [c.teeth_s + c.t_us / SECOND for c in six]
    return {
        "six cylinders, 60-2": (six, six_type),
        "the same, with no type": (six, EngineType()),
        "the same, in messages of 5 s, or 50": (
            cranks.messages(np.concatenate(teeth), (), 5 * times),
            six_type,
        ),
        "the same, as a single cylinder": (six, EngineType(cylinders=1)),
        "the same, with the wrong wheel": (six, replace(six_type, wheel=Wheel(36, (35,)))),
        "V16": simulated(V16),
        "V16, with a dead cylinder": simulated(V16, condition=Condition(cylinder=3, misfire_rate=1)),
        "a ring gear of 141 teeth": evenly(141),
        "one tooth a turn": evenly(1),
        "noise, with no type": (noise, EngineType()),
        "noise, with a type": (noise, six_type),
    }


def wheels():
    def microseconds(signal, times):
        return least_s(lambda: cranks.track(*signal), 2) / (125 * times) * 1e6

    print_table(
        "µs a cycle at 1500 rpm, to count and judge 10 s of simulated teeth",
        [{name: microseconds(signal, n) for name, signal in crank_signals(n).items()} for n in SIZES],
    )


def context():
    rng, log, results = np.random.default_rng(0), ContextLog(), scratch()
    rows = [row for second in range(86_400) for row in log.add(controller(second, rng))]
    create_tables(results)
    append(results, rows)
    size = sum(path.stat().st_size for path in (results / "context").rglob("*.parquet"))
    print(f"\nA day of 25 simulated readings a second: {len(rows):,} rows, {size / 1e3:,.0f} kB")


if __name__ == "__main__":
    run_parts(__doc__, decoding, ordering, wheels, context)
