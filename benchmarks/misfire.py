"""Misfire and contributions from tooth times, and events named by crank angle.

The tracker has no training data, and each engine here has its own tolerances, wheel errors and driveline.
The real captures are read from the folder that CRANKWATCH_DATA names.
"""

import os
import time
from collections import Counter
from itertools import product
from pathlib import Path

import numpy as np
from msgspec.structs import asdict, replace

from crankwatch.lab.simulator.conditions import Condition
from crankwatch.lab.simulator.designs import DIESEL, PETROL, TWIN, V12, V16
from crankwatch.lab.simulator.engine import SimulatedEngine
from crankwatch.operators.crank.angles import energy_by_angle
from crankwatch.operators.crank.events import locate_change
from crankwatch.operators.windowing.windower import cut_windows
from crankwatch.schemas.config.engine import EngineType
from crankwatch.schemas.config.fleet_file import Engine, Fleet, TypeSettings
from crankwatch.schemas.signals import SECOND, Crank
from crankwatch.schemas.tables.crank import CycleRow
from tests.support.causes import Watched
from tests.support.cranks import track, with_firing

FIRST_SEED = 61_000  # none of these engines was used while the tracker was developed
SPEEDS_RPM = {"diesel": (700, 2300), "petrol": (800, 5000), "twin": (5000, 7000)}
GENSET_RPM = 1400, 1850
FOUR = EngineType(cylinders=4)
ENGINES, POINTS, CYCLES_AT_A_POINT = 40, 10, 300
DEAD_ENGINES, BURST_ENGINES, V_ENGINES = 12, 8, 10


def duty(engine, rng, misfire_rate):
    """From a cold start through random speeds and loads, ramps included, to a stop."""
    yield from engine.run(0.1, rpm=0)
    for point in range(POINTS):
        rpm, load = rng.uniform(*SPEEDS_RPM.get(engine.design.name, GENSET_RPM)), rng.uniform(0, 1)
        cylinder = 1 + engine.engine_type.cylinder_names.index(
            str(rng.choice(engine.engine_type.firing_order))
        )
        condition = Condition(misfire_rate=misfire_rate if point else 0, cylinder=cylinder)
        seconds = CYCLES_AT_A_POINT * 60 * engine.engine_type.turns / rpm
        yield from engine.run(seconds, rpm=rpm, load=load, condition=condition)
    yield from engine.run(6, rpm=0, load=0)


def score(rows, misfires, count, name):
    """A single misfire has none in the cycle before or after it. Each flagged row can stand for one misfire.

    An unphased row starts at any angle, so the push that fails may lie in the row after its dead centre.
    """
    cycles = np.searchsorted([row.end for row in rows], [t_us for t_us, _ in misfires]).tolist()
    flagged = {n for n, row in enumerate(rows) if row.misfire}
    for n, (_, cylinder) in zip(cycles, misfires, strict=True):
        places = [n] if name == "cam" else [n, n + 1]
        found = next((at for at in places if at in flagged and rows[at].cylinder in (None, cylinder)), None)
        flagged.discard(found)
        if sum(abs(other - n) <= 1 for other in cycles) == 1:
            count[name, "single"] += 1
            count[name, "found"] += found is not None and (rows[found].cylinder == cylinder or name != "cam")
    count[name, "healthy"] += len(rows) - len(cycles)
    count[name, "false"] += len(flagged)


def single_misfires(design):
    count = Counter()
    for seed in range(FIRST_SEED, FIRST_SEED + ENGINES):
        # Every other engine misfires now and then; healthy cycles of both kinds count for false ones.
        engine = SimulatedEngine("e", design=design, seed=seed, sensors=[], cold=True)
        messages = list(duty(engine, np.random.default_rng(seed), 0.02 * (seed % 2)))
        start = time.process_time()
        rows = track(messages, design.engine_type)
        count["seconds"] += time.process_time() - start
        score(rows, engine.misfires, count, "cam")
        no_cam = [replace(message, cam_s=None) for message in messages]
        no_tdc = replace(design.engine_type, tdc_deg=None)
        score(track(no_cam, no_tdc), engine.misfires, count, "teeth")
        count["cycles"] += len(rows)
    for name in ("cam", "teeth"):
        print(f"| {design.name} | {name} | {rates(count, name)} |")
    return count["seconds"] / count["cycles"]


def single_misfires_of_v_engines():
    """As above with a cam mark, but a misfire counts without its cylinder."""
    print("\nSimulated\n| Engine | Single misfires found | False in 10,000 cycles |")
    for name, design in {
        "v12": V12,
        "v16": V16,
        "petrol 90° V-twin": with_firing(PETROL, (1, 2), (0, 270)),
        "petrol 90° V4": with_firing(PETROL, (1, 3, 2, 4), (0, 180, 450, 630)),
    }.items():
        count = Counter()
        for seed in range(FIRST_SEED, FIRST_SEED + V_ENGINES):
            engine = SimulatedEngine("e", design=design, seed=seed, sensors=[], cold=True)
            messages = list(duty(engine, np.random.default_rng(seed), 0.02 * (seed % 2)))
            score(track(messages, design.engine_type), engine.misfires, count, "any")
        print(f"| {name} | {rates(count, 'any')} |", flush=True)


def rates(count, name):
    found, single, false, healthy = (count[name, key] for key in ("found", "single", "false", "healthy"))
    return f"{found / single:.2%} of {single:,} | {false / healthy * 10_000:.2f} ({false} in {healthy:,})"


def steady_faults(design, rpm, load):
    """Cylinder 1's contribution, and the share of cycles called a misfire, over ten engines."""
    cells = []
    weak, dead = Condition(fuel_supply=0.75), Condition(misfire_rate=1)
    for before, after in ((Condition(),) * 2, (Condition(), weak), (Condition(), dead), (dead, dead)):
        rows = []
        for seed in range(FIRST_SEED, FIRST_SEED + 10):
            engine = SimulatedEngine("e", design=design, seed=seed, sensors=[])
            runs = [engine.run(10, rpm=rpm, load=load, condition=condition) for condition in (before, after)]
            rows += track([message for run in runs for message in run], design.engine_type)[-51:-1]
        shares = [row.contributions[0] for row in rows]
        cells.append(
            f"{np.mean(shares):.2f} ± {np.std(shares):.2f}, {np.mean([r.misfire for r in rows]):.0%}"
        )
    print(f"| {design.name} | {rpm} | {load:g} | {' | '.join(cells)} |")


def dead_cylinders(name, design, dead_count):
    """Through the pipeline, with cylinders that follow each other in the firing order."""
    kind, cells, healthy_alerts = design.engine_type, [], 0
    speeds_rpm = SPEEDS_RPM.get(design.name, design.speeds_rpm)
    numbers = [kind.cylinder_names.index(str(entry)) + 1 for entry in kind.firing_order]
    for healthy_cycles, speed in product((0, 100), ("cam", "teeth")):
        counts = np.zeros(2, int)
        for n in range(DEAD_ENGINES):
            rng = np.random.default_rng(FIRST_SEED + n)
            duty = {"rpm": rng.uniform(*speeds_rpm), "load": rng.uniform(0.2, 1)}
            dead, cycle_s = tuple(np.roll(numbers, -n)[:dead_count].tolist()), 120 / duty["rpm"]
            engine = SimulatedEngine("e", design=design, seed=FIRST_SEED + n, sensors=[], speed=speed)
            watched = Watched(engine).stream(healthy_cycles * cycle_s, **duty)
            healthy_alerts += len(watched.alerts())
            watched.stream(200 * cycle_s, condition=Condition(cylinder=dead, misfire_rate=1), **duty)
            last = [row.misfire for row in watched.rows if isinstance(row, CycleRow)][-50:]
            right = {None, *(kind.cylinder_names[number - 1] for number in dead)}
            wrong = any(certain and cylinder not in right for cylinder, _, certain in watched.causes())
            counts += [np.mean(last) > 0.5 and any("misfire" in a.message for a in watched.alerts()), wrong]
        cells.append("{} / {}".format(*counts))
    print(f"| {name} | {dead_count} | {' | '.join(cells)} | {healthy_alerts} |", flush=True)


def all_dead_cylinders():
    print("\nSimulated. Found / a wrong cylinder marked certain")
    print("| Engine | Dead | From the start | Without a cam | Later | Without a cam | Alerts while healthy |")
    dead_cylinders("petrol four", PETROL, 2)
    dead_cylinders("diesel six", DIESEL, 2)
    dead_cylinders("petrol eight", with_firing(PETROL, (1, 5, 4, 2, 6, 3, 7, 8)), 2)
    dead_cylinders("v16", V16, 2)
    for design, bank_deg in product((PETROL, DIESEL), (90, 45)):
        dead_cylinders(
            f"{design.name} {bank_deg}° V-twin", with_firing(design, (1, 2), (0, 360 - bank_deg)), 1
        )


def through_bursts(design, speed, seed):
    """False alerts, whether each fault has an alert that never cleared, and whether a repair clears it."""
    rng = np.random.default_rng(seed)
    rpm, cylinder = rng.choice([1500, 1800]), 1 + seed % design.engine_type.cylinder_count
    dead, at_times = (Condition(cylinder=cylinder, misfire_rate=rate) for rate in (1, 0.2))

    def run(watched, bursts, **duty):
        for _ in range(bursts):
            watched.bursts(1, **{"rpm": rpm, "load": rng.uniform(0.2, 1)} | duty)
        return watched

    def stays(watched):
        return bool(watched.alerts()) and not watched.alerts("cleared")

    new = Watched(SimulatedEngine("e", design=design, seed=seed, sensors=[], speed=speed))
    healthy = run(new.fork(), 30)
    later = run(healthy.fork(), 40, condition=dead)
    found = map(stays, (run(new, 40, condition=dead), run(healthy.fork(), 40, condition=at_times), later))
    idle = run(later.fork(), 25, condition=dead, load=0)
    is_held = stays(later) and not idle.alerts("cleared")
    return len(healthy.alerts()), *found, is_held, bool(run(later.fork(), 35).alerts("cleared"))


def all_through_bursts():
    print("\nSimulated, in bursts. With a cam / without")
    print("| Engine | False alerts | Never fired | One cycle in five | Dies | Then idles | Repaired |")
    ring_gear = replace(DIESEL, engine_type=replace(DIESEL.engine_type, wheel=V16.engine_type.wheel))
    for name, design in {
        "petrol four": PETROL,
        "petrol 90° V-twin": with_firing(PETROL, (1, 2), (0, 270)),
        "diesel three": with_firing(DIESEL, (1, 3, 2)),
        "diesel six": DIESEL,
        "diesel six, ring gear": ring_gear,
    }.items():
        seeds = range(FIRST_SEED, FIRST_SEED + BURST_ENGINES)
        counts = [np.sum([through_bursts(design, one, n) for n in seeds], axis=0) for one in ("cam", "teeth")]
        print(f"| {name} | {' | '.join(map('{} / {}'.format, *counts))} |", flush=True)


def named_events():
    """From one head sensor's 50 cycles against 50 healthy ones, with the fault in each cylinder in turn."""
    faults = [label for label in DIESEL.labels if not label.endswith("_1")]
    fleet = Fleet(types={"t": TypeSettings(**asdict(DIESEL.engine_type))}, engines={"e": Engine("t")})
    count = Counter()
    for n in range(24):
        engine, cylinder, rpm = (
            SimulatedEngine("e", seed=FIRST_SEED + n),
            n % 6 + 1,
            DIESEL.speeds_rpm[1 + n // 6],
        )
        energies = {}
        for name in ["baseline", *faults]:
            condition = replace(DIESEL.faults.get(name, Condition()), cylinder=cylinder)
            windows = list(cut_windows(engine.run(54 * 120 / rpm, rpm=rpm, condition=condition), fleet))
            energies[name] = energy_by_angle([w for w in windows[2:] if w.cut == "angle"][:50])
        for name in faults:
            change = locate_change(energies[name], energies["baseline"], DIESEL.engine_type)
            kind = (
                "valve" if "valve" in name else "combustion" if "fuel" in name or "misfire" in name else None
            )
            right = (
                [kind and e.cylinder == cylinder and kind in e.name for e in change.events] if change else []
            )
            verdict = "right" if all(right) else "one of two" if any(right) else "wrong"
            count[name, verdict if right else "angle" if change else "nothing"] += 1
    for name in faults:
        cells = (count[name, key] for key in ("right", "one of two", "angle", "nothing", "wrong"))
        print(f"| {name} | {' | '.join(map(str, cells))} |")


def real_capture(path):
    table = np.loadtxt(path, delimiter=",", skiprows=1)
    cam, teeth = sorted((table[1:, 0][np.diff(levels) > 0] for levels in table.T[1:]), key=len)
    rows = track([Crank("real", 0, teeth_s=teeth, cam_s=cam)], FOUR)
    rpm = 120 * SECOND * len(rows) / (rows[-1].end - rows[0].start)
    judged = sum(row.contributions is not None for row in rows)
    print(f"| {path.name} | {rpm:.0f} | {len(rows)} | {judged} | {sum(row.misfire for row in rows)} |")
    if path.stem == "4b11-running":  # so that "none" means something: how much would it have taken?
        for loss in (0.1, 0.2, 0.3, 0.4, 0.6):
            found = 0
            for at_s in teeth[0] + np.linspace(0.9, 1.1, 20):
                slowed = (s + loss / 2 * np.maximum(s - at_s, 0) for s in (teeth, cam))
                found += any(r.misfire for r in track([Crank("real", 0, None, None, *slowed)], FOUR))
            print(f"  {loss:.0%} of the crank's energy taken away at once: found in {found} of 20")


def main():
    track(SimulatedEngine("compile", sensors=[]).run(2), DIESEL.engine_type)
    print("Simulated\n| Engine | Signal | Single misfires found | False in 10,000 cycles |")
    costs = [single_misfires(design) for design in (DIESEL, PETROL, TWIN)]
    print(f"\nCPU time for a cycle of the diesel: {costs[0] * 1e6:.0f} µs")
    single_misfires_of_v_engines()
    print("\nSimulated\n| Engine | rpm | Load | Healthy | 75% fuel | Stops firing | Never fired |")
    for load in (1, 0.5, 0.1):
        for design, rpm in ((DIESEL, 700), (DIESEL, 1600), (DIESEL, 2300), (PETROL, 1500), (TWIN, 5000)):
            steady_faults(design, rpm, load)
    all_dead_cylinders()
    all_through_bursts()
    print("\nSimulated\n| Condition | Named right | One of two | Angle only | Nothing | Named wrong |")
    named_events()
    if data := os.environ.get("CRANKWATCH_DATA"):
        print("\nReal\n| Capture | rpm | Cycles | Judged | Misfires |")
        for name in ("4b11-running", "4b11-running-doubled-edge", "toyota_3_tooth_cam"):
            real_capture(Path(data, "crank-captures", f"{name}.csv"))


if __name__ == "__main__":
    main()
