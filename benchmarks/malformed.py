"""Flood a worker with malformed messages, and compare the sound engines' rows with those of a quiet run.

Half of the messages come from property-based generators, and half from a coverage-guided fuzz (atheris) of
the decoders, the payload mappings among them. Whatever decodes is sent too, through the whole pipeline.
"""

import argparse
import itertools
import json
import random
import struct
import subprocess
import sys
import tempfile
from pathlib import Path

import msgspec
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from benchmarks.crashes import fleet
from crankwatch.operators.pipeline import FAILED
from crankwatch.schemas.config.fleet_file import load_fleet
from crankwatch.schemas.mapping.decoder import Decoder
from crankwatch.schemas.messages import encode
from tests.support.harness import Mosquitto, Run, count, table, until
from tests.support.load import Wire

FLEET_FILE = """
[[mappings]]
topic = "nested/{engine}"
fields = { t = "t", rate = "meta.rate", samples = "meta.data", unit = "unit", rpm = "rpm" }
values = { channel = "x" }
dtype = "int16"

[[mappings]]
topic = "binary/{engine}"
header = [{ type = "float64", field = "t" }, { type = "float32", field = "rate" }, { type = "uint32" }]
dtype = "int16"
axes = ["x", "y"]
"""
TOPICS = ["crankwatch/bad/accel/x", "crankwatch/bad/crank", "nested/bad", "binary/bad"]
SOUND = {
    "t": 1.7e9,
    "rate": 1000,
    "rpm": 1500,
    "samples": [1, -2, 3.5] * 40,
    "teeth": [n / 900 for n in range(90)],
    "meta": {"rate": 1000, "data": [1, -2] * 60},
}
KEYS = [*SOUND, "dtype", "unit", "scale", "index", "window", "load", "cam"]


def generated(examples):
    """Sound messages with some fields replaced, whole and cut short."""
    atoms = (
        st.none()
        | st.integers(-(2**63), 2**64 - 1)
        | st.floats()
        | st.text(max_size=8)
        | st.binary(max_size=8)
    )
    values = st.recursive(
        atoms,
        lambda inner: st.lists(inner) | st.dictionaries(st.sampled_from(["rate", "data"]), inner),
        max_leaves=6,
    )
    found = []

    @settings(
        max_examples=examples,
        derandomize=True,
        database=None,
        deadline=None,
        suppress_health_check=list(HealthCheck),
    )
    @given(st.dictionaries(st.sampled_from(KEYS), values, min_size=1, max_size=3), st.floats(0, 1))
    def collect(changes, share):
        for codec, topic in itertools.product((msgspec.json, msgspec.msgpack), TOPICS):
            payload = codec.encode(SOUND | {"t": 1.7e9 + len(found) * 0.12} | changes)
            found.extend([(topic, payload), (topic, payload[: int(share * len(payload))])])

    collect()
    return found


def fuzz(folder, runs):
    """Run in a process of its own. Every 20th input is kept, and any error but an InputError ends it."""
    import atheris

    decoder, numbers = Decoder(load_fleet(folder / "fleet.toml")), itertools.count()
    for name, module in list(sys.modules.items()):
        if name.startswith("crankwatch.schemas"):
            for owner in [module, *(kind for kind in vars(module).values() if isinstance(kind, type))]:
                for function in list(vars(owner).values()):
                    if getattr(function, "__module__", None) == name and hasattr(function, "__code__"):
                        atheris.instrument_func(function)
    (corpus := folder / "corpus").mkdir()
    seeds = [
        json.dumps(SOUND).encode(),
        msgspec.msgpack.encode(SOUND),
        struct.pack("<dfI", 1.7e9, 1000, 0) + bytes(400),
    ]
    for number, (topic, seed) in enumerate(itertools.product(range(len(TOPICS)), seeds)):
        (corpus / str(number)).write_bytes(bytes([topic]) + seed)
    with (folder / "inputs").open("w", buffering=1) as inputs:

        def attempt(data):
            if next(numbers) % 20 == 0:
                print(data.hex(), file=inputs)
            decoder.decode(TOPICS[sum(data[:1]) % len(TOPICS)], data[1:])

        atheris.Setup(
            ["fuzz", str(corpus), f"-atheris_runs={runs}", "-seed=1", f"-artifact_prefix={folder}/"], attempt
        )
        atheris.Fuzz()


def fuzzed(folder, runs):
    done = subprocess.run(
        [sys.executable, "-m", "benchmarks.malformed", "--fuzz", folder, str(runs)],
        capture_output=True,
        text=True,
    )
    assert done.returncode == 0, done.stdout[-2000:] + done.stderr[-2000:]
    inputs = map(bytes.fromhex, (folder / "inputs").read_text().split())
    return [(TOPICS[data[0] % len(TOPICS)], data[1:]) for data in inputs]


def run(folder, name, flood, seconds):
    """The results folder, after three sound engines have sent `seconds` of signal amid the flood."""
    sound, results = [encode(message) for message in fleet(seconds)], folder / name
    turns = [True] * len(sound) + [False] * len(flood)
    random.Random(0).shuffle(turns)
    streams = {True: iter(sound), False: iter(flood)}
    with (
        Mosquitto(folder, persistent=False) as broker,
        Run(broker.url, results, "--config", folder / "fleet.toml") as worker,
    ):
        Wire(broker.port).send(
            [*(next(streams[turn]) for turn in turns), ("crankwatch/last/crank", b'{"t": 1e9, "rpm": 0}')]
        )
        until(lambda: count(results, "engines") and "last" in table(results, "engines")["engine"], 600)
        assert worker.stop() == 0
    assert worker.log.read_text().count("\n") < 5, worker.log.read_text()[:3000]
    return results


def check(folder, flood, seconds):
    """Asserts the promise, and says how many messages were malformed and how many rows they took."""
    decoder = Decoder(load_fleet(folder / "fleet.toml"))
    malformed = sum(bool(decoder.decode(*message).refusals) for message in flood)
    quiet, flooded = run(folder, "quiet", [], seconds), run(folder, "flooded", flood, seconds)
    for name in ("windows", "alerts"):
        expected, found = table(quiet, name), table(flooded, name)
        found = found.filter(found["engine"] != "bad")
        assert len(expected) and found.sort(found.columns).equals(expected.sort(found.columns))
    rejects = table(flooded, "rejects")
    assert rejects["count"].sum() >= malformed
    assert not rejects["reason"].str.contains(FAILED, literal=True).any()
    return malformed, len(rejects)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--fuzz", nargs=2, help=argparse.SUPPRESS)
    if child := parser.parse_args().fuzz:
        fuzz(Path(child[0]), int(child[1]))
    with tempfile.TemporaryDirectory() as name:
        (folder := Path(name)).joinpath("fleet.toml").write_text(FLEET_FILE)
        flood = generated(5000) + fuzzed(folder, 1_400_000)
        malformed, rows = check(folder, flood, 120)
    print(f"{malformed:,} malformed of {len(flood):,} odd messages took {rows:,} rows of `rejects`.")
    print("No crash, and the three sound engines (simulated) have the windows and alerts of a quiet run.")
