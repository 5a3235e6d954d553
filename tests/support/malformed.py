"""Floods a worker with malformed messages, and checks that no row of the healthy engines changes."""

import itertools
import random

import msgspec
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from crankwatch.operators.failures import FAILED
from crankwatch.schemas.config.fleet_file import load_fleet
from crankwatch.schemas.mapping.decoder import Decoder
from crankwatch.schemas.messages import encode
from tests.support.crashes import fleet
from tests.support.harness import Mosquitto, Run, count, table, until
from tests.support.load import Wire
from tests.support.working import calm_results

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
VALID = {
    "t": 1.7e9,
    "rate": 1000,
    "rpm": 1500,
    "samples": [1, -2, 3.5] * 40,
    "teeth": [n / 900 for n in range(90)],
    "meta": {"rate": 1000, "data": [1, -2] * 60},
}
KEYS = [*VALID, "dtype", "unit", "scale", "index", "window", "load", "cam"]


def generated(examples):
    """Valid messages with some fields replaced, whole and cut short."""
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
            payload = codec.encode(VALID | {"t": 1.7e9 + len(found) * 0.12} | changes)
            found.extend([(topic, payload), (topic, payload[: int(share * len(payload))])])

    collect()
    return found


def run(folder, flood, healthy, kind):
    """The results folder, after the `healthy` messages were sent amid the flood."""
    results = folder / "flooded"
    turns = [True] * len(healthy) + [False] * len(flood)
    random.Random(0).shuffle(turns)
    streams = {True: iter(healthy), False: iter(flood)}
    with (
        Mosquitto(folder, persistent=False) as broker,
        kind(broker.url, results, "--config", folder / "fleet.toml") as worker,
    ):
        Wire(broker.port).send(
            [*(next(streams[turn]) for turn in turns), ("crankwatch/last/crank", b'{"t": 1e9, "rpm": 0}')]
        )
        until(lambda: count(results, "engines") and "last" in table(results, "engines")["engine"], 600)
        assert worker.stop() == 0
    assert worker.log.read_text().count("\n") < 5, worker.log.read_text()[:3000]
    return results


def check(folder, flood, seconds, kind=Run):
    """Asserts the promise, and says how many messages were malformed and how many rows they took."""
    decoder = Decoder(load_fleet(folder / "fleet.toml"))
    malformed = sum(bool(decoder.decode(*message).refusals) for message in flood)
    healthy = list(map(encode, fleet(seconds)))
    quiet, flooded = calm_results(folder / "quiet", healthy), run(folder, flood, healthy, kind)
    for name in ("windows", "alerts"):
        expected, found = table(quiet, name), table(flooded, name)
        found = found.filter(found["engine"] != "bad")
        assert len(expected) and found.sort(found.columns).equals(expected.sort(found.columns))
    rejects = table(flooded, "rejects")
    assert rejects["count"].sum() >= malformed
    assert not rejects["reason"].str.contains(FAILED, literal=True).any()
    return malformed, len(rejects)
