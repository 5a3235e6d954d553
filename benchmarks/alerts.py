"""False alerts and misses with default settings, beside two simple rules.

`splices`, `failures` and `wear` need CRANKWATCH_DATA. The other parts simulate engines, on every core.
SCALE in the environment multiplies their number, and SEED moves them to other engines.
"""

import copy
import os
import re
from collections import Counter, defaultdict
from concurrent.futures import ProcessPoolExecutor
from functools import partial
from pathlib import Path

import numpy as np
from msgspec.structs import asdict
from scipy.stats import chi2
from sklearn.covariance import LedoitWolf

from crankwatch.lab.simulator.conditions import Condition
from crankwatch.lab.simulator.designs import DIESEL, PETROL, V12
from crankwatch.operators.pipeline import Pipeline
from crankwatch.schemas.config.fleet_file import Engine, Fleet, TypeSettings
from crankwatch.schemas.signals import SECOND, Frame
from crankwatch.schemas.tables.alerts import AlertRow
from tests.support import real_faults
from tests.support.duty import HOUR, MODES, Life
from tests.support.harness import run_parts

DATA = Path(os.environ.get("CRANKWATCH_DATA", "."))
SCALE, SEED = float(os.environ.get("SCALE", 1)), int(os.environ.get("SEED", 40_000))
RULES = "Crankwatch", "twice the early RMS", "Mahalanobis"
# Engines, and the running hours of each.
HEALTHY = {
    "stream": (80, 2.5),
    "2 s every 10 minutes": (40, 100),
    "1 s an hour": (44, 600),
    "standby": (12, 1),
}
# Running hours before a fault begins, and in which it must be found.
FAULTY = {
    "stream": (0.25, 1 / 60),
    "2 s every 10 minutes": (24, 2),
    "1 s an hour": (168, 12),
    "standby": (0.6, 0.1),
}
FAULTS = [
    "misfire",
    "fuel_supply_25",
    "fuel_supply_75",
    "valve_clearance_tight",
    "valve_clearance_wide",
    "valve_clearance_widest",
    "injection_late_1",
    "injection_late_2",
    "rail_pressure_lowest",
]
# The share of its fuel that one cylinder gets, and the factor by which the speed steps at the same time.
WEAK = {"Dead": (0, 1), "Fuel 25%": (0.25, 1), "Dead, 6% faster": (0, 1.06), "Healthy, 6% faster": (1, 1.06)}


class SimpleRules:
    """Each judges the median of five pieces against the first thirty. A piece is a burst, or 2 s."""

    EARLY, MEDIAN, BANDS = 30, 5, 24

    def __init__(self):
        self.pieces, self.open, self.early = [], [], None
        self.states = []  # the time of each piece, and whether each rule then alerts

    def add(self, frame):
        if self.open and abs(frame.t_us - self.open[-1].t_us - _length_us(self.open[-1])) > 1000:
            self.close()
        self.open.append(frame)
        if frame.t_us + _length_us(frame) - self.open[0].t_us >= 2 * SECOND:
            self.close()

    def close(self):
        frames, self.open = self.open, []
        if not frames:
            return
        samples = np.concatenate([frame.samples for frame in frames])
        energy = np.abs(np.fft.rfft(samples - samples.mean())).astype(float) ** 2 / len(samples) ** 2
        edges = (np.geomspace(0.004, 0.9, self.BANDS + 1) * len(energy)).astype(int)
        self.pieces.append([samples.std(), *np.log(np.add.reduceat(energy, edges)[:-1] + 1e-30)])
        if len(self.pieces) == self.EARLY:
            early = np.array(self.pieces)
            self.early = np.median(early[:, 0]), LedoitWolf().fit(early[:, 1:])
        if self.early:
            (rms, bands), typical = self.early, np.median(self.pieces[-self.MEDIAN :], axis=0)
            away = typical[1:] - bands.location_
            far = away @ bands.precision_ @ away > chi2.isf(1e-6, self.BANDS)
            self.states.append((frames[0].t_us, typical[0] > 2 * rms, far))

    def raised_us(self, rule):
        states = [(state[0], state[rule]) for state in self.states]
        return [
            t_us for (t_us, now), (_, last) in zip(states, [(0, False), *states], strict=False) if now > last
        ]


def _length_us(frame):
    return len(frame.samples) / frame.rate_hz * SECOND


class Watchers:
    """One engine's messages go to the pipeline, and those from a running engine to the simple rules too."""

    def __init__(self, design=None, engines=None):
        kind = TypeSettings(**asdict(design.engine_type)) if design else TypeSettings()
        self.pipeline = Pipeline(Fleet(types={"t": kind}, engines={"e": Engine("t")}), engines=engines)
        self.alerts, self.simple, self.windows = [], defaultdict(SimpleRules), Counter()
        self.state = None  # the latest

    def feed(self, messages):
        running = True
        for count, message in enumerate(messages):
            self.pipeline.push(message)
            running = running if message.rpm is None else message.rpm > 0
            if isinstance(message, Frame) and running:
                self.simple[message.channel].add(message)
            if count % 200 == 0:
                self._take(self.pipeline.process())
        self._take(self.pipeline.finish())
        for rules in self.simple.values():
            rules.close()
        return self

    def _take(self, rows):
        self.alerts += [row for row in rows if type(row) is AlertRow]
        self.state = next((row.state for row in reversed(rows) if row.table == "status"), self.state)
        self.windows.update(row.health is not None for row in rows if row.table == "windows")

    def raised_us(self):
        """For each of RULES, when it raised an alert."""
        simple = [sorted(t for own in self.simple.values() for t in own.raised_us(rule)) for rule in (1, 2)]
        return [[row.time for row in self.alerts if row.event == "raised"], *simple]


def row(*cells):
    print("|", " | ".join(map(str, cells)), "|")


def splices():
    row("Levels", "Rule", "petrol-sound, of 9", "bearing-speeds, of 12", "compressor, of 7", "False alerts")
    for matched in False, True:
        found, false = [Counter() for _ in RULES], [0] * len(RULES)
        for source, _, frames, onset_us in real_faults.splices(DATA, matched):
            for rule, times_us in enumerate(Watchers().feed(frames).raised_us()):
                found[rule][source] += any(t_us >= onset_us for t_us in times_us)
                false[rule] += any(t_us < onset_us for t_us in times_us)
        for rule, name in enumerate(RULES):
            row("matched" if matched else "as recorded", name, *found[rule].values(), false[rule])


def failures():
    row(
        "Run", "Snapshots", "Alerts", "Last critical from", *(f"Open in first half: {name}" for name in RULES)
    )
    for name, frames, times_us in real_faults.runs_to_failure(DATA):
        seen, half = Watchers().feed(frames), len(times_us) // 2
        levels = real_faults.severities(seen.alerts, times_us)
        shares = [np.mean(levels[:half] > 0)]
        for rule in 1, 2:
            alerting = {state[0] for own in seen.simple.values() for state in own.states if state[rule]}
            shares.append(np.mean([t_us in alerting for t_us in times_us[:half]]))
        critical = np.flatnonzero(levels < 2)[-1] + 1
        row(name, len(levels), len(seen.raised_us()[0]), critical, *(f"{share:.0%}" for share in shares))


def _slow_wear():
    """The data hold levels and no waveforms, so each level is played as noise."""
    rng = np.random.default_rng(0)
    for path in sorted((DATA / "slow-wear").glob("*.npy")):
        times_s, *channels = np.load(path).T
        for levels in channels:
            noise = rng.standard_normal((len(levels), 2560), np.float32) * np.float32(12 * levels[:, None])
            yield [
                Frame("e", "x", round(t * SECOND), 25_600, x, rpm=2000)
                for t, x in zip(times_s, noise, strict=True)
            ]


def ranges(streams):
    """Counts warnings, those with a range of hours, and how the ranges turned out."""
    counts, widths = Counter(), []
    for frames in streams:
        alerts, times_us = real_faults.alerts_of(frames), np.unique([frame.t_us for frame in frames])
        hours = np.cumsum(np.diff(times_us, prepend=times_us[0]).clip(max=HOUR * SECOND)) / SECOND / HOUR
        for one in (one for one in alerts if one.severity == "warning" and one.event != "cleared"):
            counts["warnings"] += 1
            if found := re.search(r"critical in ([\d.]+) to ([\d.]+)", one.message):
                later = [a.time for a in alerts if a.severity == "critical" and a.time > one.time]
                took = np.diff(np.interp([one.time, later[0]], times_us, hours))[0] if later else np.inf
                soonest, latest = map(float, found.groups())
                counts.update(["given", "sooner" if took < soonest else "later" if took > latest else "held"])
                widths.append(latest / soonest)
    width = f"{np.median(widths):.0f}" if widths else ""
    return *(counts[key] for key in ("warnings", "given", "held", "sooner", "later")), width


def wear():
    row("Runs", "Warnings", "With a range", "Held", "Critical sooner", "Later or never", "High end over low")
    row("slow-wear", *ranges(_slow_wear()))
    row("runs to failure", *ranges(run[1] for run in real_faults.runs_to_failure(DATA)))


def _healthy(mode, hours, seed, **kind):
    life = Life(seed, mode, **kind)
    seen = Watchers(life.design).feed(life.run(hours))
    for alert in seen.alerts:
        if alert.event == "raised":
            print(f"  {mode}, engine {seed} ({life}): {alert.kind}: {alert.message}", flush=True)
    return [*map(len, seen.raised_us()), seen.windows[True], seen.windows.total()]


def _faulty(mode, speed, seed, sends_load=True):
    """For each fault, whether each rule raised a new alert in time."""
    life, (before, within) = Life(seed, mode, DIESEL, speed, sends_load), FAULTY[mode]
    healthy, found = Watchers(DIESEL).feed(life.run(before)), []
    for fault in FAULTS:
        seen = Watchers(DIESEL, copy.deepcopy(healthy.pipeline.engines))
        seen.simple = copy.deepcopy(healthy.simple)
        seen.feed(copy.deepcopy(life).run(within, fault))
        found.append([any(t_us >= life.engine.now_us for t_us in own) for own in seen.raised_us()])
    return found


def _weak(mode, design, sends_load, seed):
    """The alerts before any change, and for each of WEAK whether it was found, and else left in question."""
    life = Life(seed, mode, design, "rpm", sends_load)
    healthy, within = Watchers(design).feed(life.run(0.05 if mode == "stream" else 8)), FAULTY[mode][1]
    cylinder, outcomes = 1 + seed % len(design.engine_type.firing_order), [len(healthy.raised_us()[0])]
    for fuel, faster in WEAK.values():
        seen, later = Watchers(design, copy.deepcopy(healthy.pipeline.engines)), copy.deepcopy(life)
        later.rpm *= faster
        seen.feed(later.run(within, Condition(cylinder=cylinder, fuel_supply=fuel, misfire_rate=not fuel)))
        found = bool(seen.raised_us()[0])
        outcomes += [found, not found and seen.state == "learning"]
    return outcomes


def _lasting(speed, seed):
    """Over faults that each stay for two days: the alerts' events, by kind."""
    life, outcomes = Life(seed, "2 s every 10 minutes", DIESEL, speed, sends_load=True), Counter()
    healthy = Watchers(DIESEL).feed(life.run(24))
    for fault in FAULTS:
        seen = Watchers(DIESEL, copy.deepcopy(healthy.pipeline.engines))
        seen.feed(copy.deepcopy(life).run(48, fault))
        outcomes.update((alert.kind, alert.event) for alert in seen.alerts)
    return outcomes


def _on_engines(work, count, first=0):
    with ProcessPoolExecutor() as pool:
        return list(pool.map(work, range(SEED + first, SEED + first + max(1, round(count * SCALE)))))


def _false_alerts(modes):
    for mode in modes:
        engines, hours = HEALTHY[mode]
        results = _on_engines(partial(_healthy, mode, hours), engines, 100 * list(MODES).index(mode))
        *alerts, judged, windows = np.sum(results, axis=0)
        row(
            mode,
            f"{len(results)} engines",
            f"{len(results) * hours:,} hours",
            f"{judged / windows:.0%} judged",
            *alerts,
        )


def bursts():
    _false_alerts(["2 s every 10 minutes", "1 s an hour"])


def standby():
    _false_alerts(["standby"])


def streams():
    _false_alerts(["stream"])


def faults():
    row("Sensor", "Speed", "Engines", "Rule", *FAULTS)
    for mode in MODES:
        for speed in "rpm", "cam":
            results = _on_engines(partial(_faulty, mode, speed), 6, 1000)
            for rule, found in enumerate(np.sum(results, axis=0).T[: 3 if speed == "rpm" else 1]):
                row(mode, speed, len(results), RULES[rule], *found)


def no_load():
    row("Sensor", "Healthy engines", "Hours", "False alerts", "Faulty engines", *FAULTS)
    for index, (mode, (hours, _)) in enumerate(FAULTY.items()):
        work = partial(_healthy, mode, hours, design=DIESEL, speed="rpm", sends_load=False)
        healthy = _on_engines(work, 24, 4000 + 100 * index)
        faulty = _on_engines(partial(_faulty, mode, "rpm", sends_load=False), 6, 1000)
        false = sum(counts[0] for counts in healthy)
        row(
            mode, len(healthy), f"{len(healthy) * hours:g}", false, len(faulty), *np.sum(faulty, axis=0)[:, 0]
        )


def weak():
    row("Sensor", "Design", "Load sent", "Engines", "Earlier alerts", *WEAK)
    for mode, design, sends_load, count in [
        ("2 s every 10 minutes", DIESEL, False, 24),
        ("stream", DIESEL, False, 12),
        ("2 s every 10 minutes", PETROL, False, 8),
        ("2 s every 10 minutes", V12, False, 4),
        ("2 s every 10 minutes", DIESEL, True, 24),
    ]:
        results = _on_engines(partial(_weak, mode, design, sends_load), count, 2000)
        earlier, *counts = np.sum(results, axis=0)
        cells = (f"{found} ({held})" for found, held in zip(counts[::2], counts[1::2], strict=True))
        row(mode, design.name, "yes" if sends_load else "no", len(results), earlier, *cells)


def lasting():
    row("Speed", "Faults", "Kind", "Raised", "Cleared though the fault stayed")
    for speed in "rpm", "cam":
        results = _on_engines(partial(_lasting, speed), 6, 3000)
        total = sum(results, Counter())
        for kind in "drift", "fault":
            row(speed, len(results) * len(FAULTS), kind, total[kind, "raised"], total[kind, "cleared"])


if __name__ == "__main__":
    run_parts(__doc__, splices, failures, wear, faults, no_load, weak, lasting, bursts, standby, streams)
