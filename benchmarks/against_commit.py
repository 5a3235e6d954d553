"""The CPU time of this checkout's worker against an earlier one's, on the same messages of simulated engines.

Each uses a default model of its own training. They run side by side on one broker, in real time. With
--steps they take turns on batches of one size, with no MQTT, which also works on a busy machine.
"""

import argparse
import os
import pickle
import subprocess
import sys
from collections import Counter, defaultdict
from contextlib import ExitStack, contextmanager
from functools import cached_property
from pathlib import Path

from tests.support.harness import Mosquitto, Run, count, scratch
from tests.support.load import Load, Wire

HERE = Path(__file__).resolve().parent
ROWS = {"rpm": {}, "teeth": {"teeth": True}, "json": {"json": True}, "no-model": {}}
START_S = 1_800_000_000
LEARNING_S, MEASURED_S, TURN_S = 150, 60, 2  # of signal
BATCH = 256  # messages


class Version:
    def __init__(self, checkout):
        self.checkout, self.folder = checkout.resolve(), scratch()
        (self.folder / "crankwatch").symlink_to(self.checkout)
        self.env = os.environ | {"PYTHONPATH": str(self.folder), "OMP_NUM_THREADS": "1"}

    @cached_property
    def model(self):
        recordings, model = self.folder / "recordings", self.folder / "model"
        options = "--engines", "8", "--seed", "100", "--rpm", "1600", "--duration", "3", "--crank", "rpm"
        self._command("simulate", "--out", recordings, *options)
        self._command("train", recordings / "manifest.csv", "--out", model)
        return model

    @contextmanager
    def worker(self, model, by_step=False):
        """Gives the function that plays it a turn."""

        def send(value):
            pickle.dump(value, process.stdin)
            process.stdin.flush()

        command, pipe = [sys.executable, "-P", HERE / "timed_worker.py"], subprocess.PIPE
        with (
            Mosquitto(scratch(), persistent=False) as broker,
            subprocess.Popen(command, stdin=pipe, stdout=pipe, env=self.env) as process,
        ):
            send((self.checkout, broker.url, scratch(), model, START_S, by_step))
            yield lambda turn: send(turn) or pickle.load(process.stdout)
            send(None)

    def _command(self, *arguments):
        main = "from crankwatch.cli.main import main; main()"
        subprocess.run(
            [sys.executable, "-c", main, *arguments], env=self.env, check=True, capture_output=True
        )


def checkout_of(name):
    if Path(name).is_dir():
        return Path(name)
    archive = subprocess.run(["git", "archive", name], cwd=HERE.parent, check=True, stdout=subprocess.PIPE)
    subprocess.run(["tar", "-x", "-C", folder := scratch()], input=archive.stdout, check=True)
    return folder


def next_turn(load):
    """The next messages in batches, each with the time at which its last is due."""
    messages, began_s = [], load.start_s + load.step / 10
    for _ in range(TURN_S * 10):
        for part in range(10):
            messages += load.messages(range(part, load.engines, 10))
        load.step += 1
    return [
        (began_s + TURN_S * min((first + BATCH) / len(messages), 1), messages[first : first + BATCH])
        for first in range(0, len(messages), BATCH)
    ]


def microseconds_a_window(workers, load, seconds):
    """For each worker, by step."""
    cpu_s, rows = defaultdict(Counter), defaultdict(Counter)
    for number in range(seconds // TURN_S):
        turn = next_turn(load)
        for worker in reversed(workers) if number % 2 else workers:
            spent_s, committed = worker(turn)
            cpu_s[worker] += spent_s
            rows[worker] += committed
    windows = load.engines * seconds * load.rpm / 120
    for own in rows.values():
        assert own["windows"] > 0.9 * windows and not own["rejects"], f"signal was not analysed: {own}"
    return [Counter({step: 1e6 * s / windows for step, s in cpu_s[worker].items()}) for worker in workers]


def compare(name, earlier, ours, engines):
    load = Load(engines, **ROWS[name])
    load.start_s = START_S
    with (
        earlier.worker(None if name == "no-model" else earlier.model) as theirs,
        ours.worker(None if name == "no-model" else ours.model, by_step=True) as own,
    ):
        microseconds_a_window([theirs, own], load, LEARNING_S)
        then, now = microseconds_a_window([theirs, own], load, MEASURED_S)
    ratio = then.total() / now.total()
    print(f"{name}: {then.total():.0f} µs a window then, {now.total():.0f} now. Engines a core: x{ratio:.2f}")
    print(f"  Now: {', '.join(f'{step} {spent_us:.0f}' for step, spent_us in now.items())}")


def shares_of_a_core(name, versions, engines):
    """Each version's, by phase. None if one of them fell behind."""
    load, folder, shares = Load(engines, **ROWS[name]), scratch(), {}
    with Mosquitto(folder, persistent=False) as broker, ExitStack() as stack:
        runs = []
        for number, version in enumerate(versions):
            options = () if name == "no-model" else ("--model", version.model)
            runs.append(stack.enter_context(Run(broker.url, folder / str(number), *options, env=version.env)))
        wire = Wire(broker.port)
        for phase, seconds in ("learning", LEARNING_S), ("after that", MEASURED_S):
            before_s = [run.cpu_s() for run in runs]
            load.play(wire, seconds)
            shares[phase] = [(run.cpu_s() - s) / seconds for run, s in zip(runs, before_s, strict=True)]
        assert [run.stop() for run in runs] == [0, 0]
    windows = [count(folder / str(number), "windows") for number in range(len(versions))]
    return shares if all(map(load.is_covered_by, windows)) else None


def compare_live(name, earlier, ours, engines):
    while not (shares := shares_of_a_core(name, (earlier, ours), engines)):
        print(f"{name}: a version fell behind with {engines} engines")
        if not (engines := int(0.6 * engines)):
            raise SystemExit("This machine can't keep up with one engine")
    for phase, (then, now) in shares.items():
        print(
            f"{name}, {engines} engines, {phase}: {then:.1%} of a core then, {now:.1%} now: x{then / now:.2f}"
        )


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("earlier", help="a commit, or the folder of a checkout")
    parser.add_argument("--rows", nargs="+", choices=ROWS, default=list(ROWS))
    parser.add_argument("--engines", type=int, default=200, help="fewer are tried if a version falls behind")
    parser.add_argument("--steps", action="store_true", help="take turns, and give the time of each step")
    given = parser.parse_args()
    sys.stdout.reconfigure(line_buffering=True)
    versions = Version(checkout_of(given.earlier)), Version(HERE.parent)
    for row in given.rows:
        (compare if given.steps else compare_live)(row, *versions, given.engines)
