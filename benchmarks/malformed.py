"""Flood a worker with malformed messages, and check that no row of the healthy engines changes.

Half of the messages come from property-based generators, and half from a coverage-guided fuzz (atheris) of
the decoders, the payload mappings among them. Whatever decodes is sent too, through the whole pipeline.
"""

import argparse
import itertools
import json
import struct
import subprocess
import sys
import tempfile
from pathlib import Path

import msgspec

from crankwatch.schemas.config.fleet_file import load_fleet
from crankwatch.schemas.mapping.decoder import Decoder
from tests.support.malformed import FLEET_FILE, TOPICS, VALID, check, generated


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
        json.dumps(VALID).encode(),
        msgspec.msgpack.encode(VALID),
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
    print("No crash, and the three healthy engines (simulated) keep their windows and alerts.")
