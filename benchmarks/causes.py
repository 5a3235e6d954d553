"""How often the pipeline names the right cylinder and part, with default settings and no model.

All but `real` are simulated. The real recordings are read from the folder that CRANKWATCH_DATA names.
"""

import csv
import logging
import os
from collections import Counter
from itertools import product
from pathlib import Path

import numpy as np
from msgspec.structs import replace

from crankwatch.lab.simulator.conditions import HEALTHY, Condition
from crankwatch.lab.simulator.designs import DIESEL, GENSETS, PETROL, V12, V16
from crankwatch.lab.simulator.engine import SimulatedEngine
from crankwatch.schemas.signals import SECOND
from tests.support.causes import Watched, changed_impacts, halves
from tests.support.cranks import single_cylinder_cycles
from tests.support.harness import run_parts

FIRST_SEED = 80_000  # none of these engines was used in development
ENGINES, RPM_ENGINES, HEALTHY_ENGINES = 12, 6, 6
GENSET_ENGINES, WEAK_ENGINES, FIRST_DAY_ENGINES = 48, 24, 24
PARTS = {
    "valve": {"intake_valve", "exhaust_valve", "valve"},
    "fuel": {"combustion"},
    "misfire": {"combustion"},
    "injection": {"timing"},
    "rail": {"fuel_pressure"},
}


def run(watched, bursts, seconds, count, **duty):
    return watched.bursts(count, **duty) if bursts else watched.stream(seconds, **duty)


def score(watched, cylinder, parts):
    """Whether a cause is right, whether such a one is certain, and whether a wrong one is certain."""
    causes = watched.causes()
    right = {cause for cause in causes if cause[0] == cylinder and cause[1] in parts}
    return np.array([bool(right), any(c[2] for c in right), any(c[2] for c in causes - right)], int)


def faults():
    print("Simulated. Right (of those, certain) / wrong and certain")
    print("| Fault | Stream | Bursts | Stream, rpm only | Bursts, rpm only |")
    table = {name: [] for name in DIESEL.faults}
    for speed, engines in (("cam", ENGINES), ("rpm", RPM_ENGINES)):
        for bursts in (False, True):
            counts = Counter()
            for n in range(engines):
                seed = FIRST_SEED + 100 * bursts + n
                rng, cylinder = np.random.default_rng(seed), n % 6 + 1
                duty = {"rpm": float(rng.choice(DIESEL.speeds_rpm[1:])), "load": rng.uniform(0.5, 1)}
                healthy = run(Watched(SimulatedEngine("e", seed=seed, speed=speed)), bursts, 90, 18, **duty)
                counts["healthy"] += len(healthy.alerts())
                for name, fault in DIESEL.faults.items():
                    kind = name.split("_")[0]
                    watched = run(
                        healthy.fork(), bursts, 60, 12, condition=replace(fault, cylinder=cylinder), **duty
                    )
                    own = speed == "cam" and kind not in ("injection", "rail")
                    counts[name] += score(watched.finish(), str(cylinder) if own else None, PARTS[kind])
            for name, cells in table.items():
                cells.append("{} ({}) / {}".format(*counts[name]))
            print(f"  {engines} engines, {counts['healthy']} alerts before the fault", flush=True)
    for name, cells in table.items():
        print(f"| `{name}` | {' | '.join(cells)} |")


def gensets():
    print("Simulated. Named and certain / among several / wrong and certain")
    print("| Engine | rpm | Dead from the start | Dies later | Alerts while healthy |")
    for design in GENSETS.values():
        names = design.engine_type.cylinder_names
        for rpm in design.speeds_rpm:
            counts = Counter()
            for n in range(GENSET_ENGINES):
                seed, cylinder = FIRST_SEED + round(rpm) + n, n % len(names) + 1
                duty = {"rpm": rpm, "load": np.random.default_rng(seed).uniform(0.5, 1)}
                for healthy_s in (0, 8):
                    watched = Watched(SimulatedEngine("e", design=design, seed=seed, sensors=[]))
                    counts["healthy"] += len(watched.stream(healthy_s, **duty).alerts())
                    watched.stream(12, condition=Condition(cylinder=cylinder, misfire_rate=1), **duty)
                    right, certain, wrong = score(watched.finish(), names[cylinder - 1], {"combustion"})
                    counts[healthy_s] += np.array([certain, right - certain, wrong])
            cells = " | ".join("{} / {} / {}".format(*counts[healthy_s]) for healthy_s in (0, 8))
            print(f"| {design.name} | {rpm} | {cells} | {counts['healthy']} |", flush=True)


def hard():
    """One cylinder has had half as much fuel again from the first day."""
    print("Simulated. Named and certain / among several / wrong and certain\n| Engine | rpm | 150% fuel |")
    for design in (DIESEL, V12, V16):
        names = design.engine_type.cylinder_names
        for rpm in (1500, 1800):
            counts = np.zeros(3, int)
            for n in range(WEAK_ENGINES):
                seed, cylinder = FIRST_SEED + 7000 + rpm + n, n % len(names) + 1
                duty = {"rpm": rpm, "load": np.random.default_rng(seed).uniform(0.5, 1)}
                watched = Watched(SimulatedEngine("e", design=design, seed=seed, sensors=[]))
                watched.stream(30, condition=Condition(cylinder=cylinder, fuel_supply=1.5), **duty)
                right, certain, wrong = score(watched.finish(), names[cylinder - 1], {"combustion"})
                counts += [certain, right - certain, wrong]
            print("| {} | {} | {} / {} / {} |".format(design.name, rpm, *counts), flush=True)


def weak():
    """Each engine runs nearly idle and then at two loads. The fault comes at a load between those two."""
    print("Simulated. Named and certain / among several / wrong and certain (mean number of cylinders given)")
    print("| Engine | Load | 75% fuel | 50% fuel | 125% fuel | Alerts while healthy |")
    for design, sent in product(GENSETS.values(), (True, False)):
        names, counts, supplies = design.engine_type.cylinder_names, Counter(), (0.75, 0.5, 1.25)
        for n in range(WEAK_ENGINES):
            seed, cylinder = FIRST_SEED + 3500 + n, n % len(names) + 1
            rng = np.random.default_rng(seed)
            rpm, loads = rng.choice(design.speeds_rpm), rng.uniform(0.5, 1, 2).tolist()
            healthy = Watched(SimulatedEngine("e", design=design, seed=seed, sensors=[]), sends_load=sent)
            for load in (0.1, *loads):
                healthy.stream(10, rpm=rpm, load=load)
            counts["healthy"] += len(healthy.alerts())
            for supply in supplies:
                fault = Condition(cylinder=cylinder, fuel_supply=supply)
                watched = healthy.fork().stream(30, rpm=rpm, load=np.mean(loads), condition=fault).finish()
                right, certain, wrong = score(watched, names[cylinder - 1], {"combustion"})
                given = right * len({cause[0] for cause in watched.causes()})
                counts[supply] += np.array([certain, right - certain, wrong, given])
        cells = [
            "{} / {} / {} ({:.1f})".format(*count[:3], count[3] / max(count[:2].sum(), 1))
            for count in map(counts.get, supplies)
        ]
        row = design.name, "sent" if sent else "unknown", *cells, str(counts["healthy"])
        print(f"| {' | '.join(row)} |", flush=True)


def first_day():
    """Five bursts from each engine, with any of its sensors, at any speed and load, cold or warm."""
    print("Simulated. Right / with another alert only\n| Valve | Clearance | Engines | Found |")
    for valve, mm in [("both", 0), *product(("intake", "exhaust"), (-0.15, 0.2, 0.4))]:
        counts, engines = Counter(), FIRST_DAY_ENGINES * (1 if mm else 10)
        for n in range(engines):
            seed, cylinder = FIRST_SEED + 4500 + n, n % 6 + 1
            rng, design = np.random.default_rng(seed), DIESEL if mm or n % 2 else (PETROL, V12, V16)[n % 3]
            sensors, fault = [rng.choice(list(design.sensors))], HEALTHY
            if mm:
                fault = Condition(cylinder=cylinder, clearance_mm=mm, valves=valve)
            watched = Watched(SimulatedEngine("e", design=design, seed=seed, sensors=sensors, cold=n % 4 < 2))
            rpm = rng.choice(design.speeds_rpm[1:] or design.speeds_rpm)
            watched.bursts(5, rpm=rpm, load=rng.uniform(0.1, 1), condition=fault).finish()
            right = bool(mm) and score(watched, str(cylinder), PARTS["valve"])[0]
            counts.update(right=int(right), wrong=int(bool(watched.alerts()) and not right))
        print(f"| {valve} | {mm:+} mm | {engines} | {counts['right']} / {counts['wrong']} |", flush=True)


def slow():
    """A clearance grows over 60 bursts, from the 20th on, while the load stays or climbs from 0.3 to 1."""
    print("Simulated. Right / wrong and certain (median clearance at the alert)")
    print("| Valve | Grows to | Steady load | Climbing load |")
    for valve, mm in ("intake", 0.1), ("intake", -0.1), ("exhaust", 0.25):
        cells = []
        for loads in np.full(80, 0.7), np.linspace(0.3, 1, 80):
            found_mm, wrong = [], 0
            for n in range(ENGINES):
                seed, cylinder = FIRST_SEED + 5000 + n, n % 6 + 1
                watched, rpm = Watched(SimulatedEngine("e", seed=seed)), (1500, 1800)[n // 6 % 2]
                for load, now_mm in zip(loads, mm * np.linspace(-1 / 3, 1, 80).clip(0), strict=True):
                    fault = Condition(cylinder=cylinder, clearance_mm=now_mm, valves=valve)
                    watched.bursts(1, rpm=rpm, load=load, condition=fault)
                    if (scored := score(watched, str(cylinder), PARTS["valve"]))[0]:
                        found_mm.append(now_mm)
                        break
                wrong += scored[2]
            cells.append(f"{len(found_mm)} / {wrong} ({np.median(found_mm or np.nan):+.2f} mm)")
        print(f"| {valve} | {mm:+} mm | {' | '.join(cells)} |", flush=True)


def healthy():
    """Each engine has two runs from cold. Its load changes at random, and that of every third its speed."""
    print("Simulated\n| Signal | Engines | Running hours | `fault` alerts |")
    for bursts in (False, True):
        hours, alerts = 0.0, []
        for n in range(HEALTHY_ENGINES):
            design, rng = (
                (DIESEL, V16, DIESEL, PETROL, DIESEL, V12)[n % 6],
                np.random.default_rng(FIRST_SEED + n),
            )
            sensors, speed = [rng.choice(list(design.sensors))], "rpm" if n % 4 == 2 else "cam"
            seed = FIRST_SEED + 500 + 100 * bursts + n
            watched = Watched(
                SimulatedEngine("e", design=design, seed=seed, sensors=sensors, speed=speed, cold=True)
            )
            for _ in range(2):
                start_us = watched.engine.now_us
                for _ in range(24 if bursts else 8):
                    rpm = float(rng.choice([1300, 1500, 1800, 2100])) if n % 3 == 0 else 1500
                    run(
                        watched,
                        bursts,
                        rng.uniform(20, 130),
                        rng.integers(1, 12),
                        rpm=rpm,
                        load=rng.uniform(0.1, 1),
                    )
                    alerts += watched.alerts()
                    watched.rows = []
                hours += (watched.engine.now_us - start_us) / SECOND / 3600
                watched.stream(6, rpm=0, load=0).engine.skip(8 * 3600)
        print(
            f"| {'bursts' if bursts else 'stream'} | {HEALTHY_ENGINES} | {hours:.1f} | {len(alerts)} |",
            flush=True,
        )
        for alert in alerts:
            print(" ", alert.message)


def healthy_gensets():
    """The crank signal alone. Each run starts at idle, and then has new loads, with a droop of up to 4%."""
    print("Simulated\n| Signal | Engines | Running hours | `fault` alerts |")
    for bursts in (False, True):
        hours, alerts = 0.0, []
        for n in range(WEAK_ENGINES):
            seed = FIRST_SEED + 6000 + 100 * bursts + n
            rng, design = np.random.default_rng(seed), (V12, V16)[n % 2]
            design, droop = replace(design, twist_hz=rng.uniform(60, 140)), rng.uniform(0, 0.04)
            watched = Watched(
                SimulatedEngine("e", design=design, seed=seed, sensors=[], cold=True), n % 8 < 6
            )
            for rpm in rng.choice(design.speeds_rpm, 2):
                start_us = watched.engine.now_us
                run(watched, bursts, 10, 1, rpm=700, load=0)
                for load in rng.uniform(0, 1, 6):
                    duty = {"rpm": rpm * (1 + droop * (0.5 - load)), "load": load}
                    run(watched, bursts, rng.uniform(5, 40), rng.integers(1, 12), **duty)
                hours += (watched.engine.now_us - start_us) / SECOND / 3600
                watched.stream(6, rpm=0, load=0).engine.skip(8 * 3600)
            alerts += [alert.message for alert in watched.alerts()]
        row = "bursts" if bursts else "stream", WEAK_ENGINES, f"{hours:.1f}", len(alerts)
        print("| {} | {} | {} | {} |".format(*row), *alerts, sep="\n", flush=True)


def real():
    print("Real diesel: events that repeat in both halves, of 12, and the RMS difference of all")
    for rpm in (1500, 1800, 2300):
        cells = []
        for first, second in (halves(rpm, channel) for channel in range(5)):
            angle, _, strength, _ = np.sqrt(np.mean((np.array(first) - second) ** 2, axis=1))
            cells.append(f"{(first.repeats & second.repeats).sum()}: {angle:.1f}°, {strength:.1f} dB")
        print(f"| {rpm} | {' | '.join(cells)} |")
    for change, row in (((3, 0), 0), ((-3, 0), 0), ((0, 3), 1)):
        found = np.concatenate([changed_impacts(rpm, *change)[row] for rpm in (1500, 1800, 2300)])
        within = np.sum(np.abs(found - change[row]) <= 1)
        print(
            f"{change[0]}°, {change[1]} dB: median {np.median(found):.1f}, {within} of {len(found)} within 1"
        )
    logging.disable(logging.WARNING)  # each clip would be noted for having no unit
    print("Real single\n| Year | Clips | Cycles | Judged | Marked as misfires |")
    data = Path(os.environ["CRANKWATCH_DATA"])
    with (data / "single-cylinder" / "cycles.csv").open() as file:
        listed = [row["path"] for row in csv.DictReader(file)]
    for year in ("2021a", "2024"):
        for label in ("full_load", "half_load", "no_load", "ignition_cut"):
            if count := sum(path.startswith(f"{year}_{label}") for path in listed):
                rows = single_cylinder_cycles(sorted(data.glob(f"single-cylinder/{year}_{label}*")))
                judged = sum(row.contributions is not None for row in rows)
                print(f"| {year} | {label} | {count} | {judged} | {sum(row.misfire for row in rows)} |")


if __name__ == "__main__":
    run_parts(__doc__, faults, gensets, hard, weak, first_day, slow, healthy, healthy_gensets, real)
