"""How often an alert lists the right past finding, and how often a wrong one. All engines are simulated.

Each engine runs healthy and then with one fault, which is recorded as its finding. No model is used.
The alert is each engine's first.
"""

from itertools import permutations

from msgspec.structs import asdict, replace

from crankwatch.common.batches import grouped
from crankwatch.fleet import Results, alert_history, similar_findings
from crankwatch.lab.simulator.designs import DIESEL
from crankwatch.lab.simulator.engine import SimulatedEngine
from crankwatch.operators.pipeline import Pipeline
from crankwatch.schemas.config.fleet_file import Engine, Fleet, TypeSettings
from crankwatch.schemas.tables.alerts import ActionRow
from crankwatch.storage.parquet import append, create_tables
from tests.support.harness import scratch

FAULTS = (
    "misfire",
    "valve_clearance_widest",
    "valve_clearance_tight",
    "rail_pressure_lowest",
    "injection_early_2",
)


def life(name, seed, fault, cylinder, speed):
    types = {"t": TypeSettings(**asdict(DIESEL.engine_type))}
    fleet = Fleet(types=types, engines={name: Engine("t")}) if speed == "cam" else Fleet()
    engine, pipeline = SimulatedEngine(name, seed=seed, speed=speed), Pipeline(fleet)
    for seconds, condition in (90, "healthy"), (60, replace(DIESEL.faults[fault], cylinder=cylinder)):
        start_us = engine.now_us
        for message in engine.run(seconds, condition=condition):
            pipeline.push(message)
    finding = ActionRow(name, engine.now_us, name, "finding", start=start_us, end=engine.now_us, label=fault)
    return [*pipeline.finish(), finding]


def score(speed, cylinders):
    create_tables(folder := scratch())
    lives = {f"{fault} {n}": (fault, cylinder) for fault in FAULTS for n, cylinder in enumerate(cylinders)}
    for seed, (name, (fault, cylinder)) in enumerate(lives.items(), 100):
        append(folder, life(name, seed, fault, cylinder, speed))
    results = Results(folder)
    firsts = alert_history(results).sort("raised", "id").unique("engine", keep="first").to_dicts()
    listed = {alert["engine"]: set(similar_findings(results, alert)["engine"]) for alert in firsts}
    print(f"With {speed}, on cylinders {cylinders}: {len(listed)} of {len(lives)} engines raised an alert.")
    pairs = grouped(permutations(listed, 2), lambda pair: kinship(*(lives[name][0] for name in pair)))
    for kind, own in sorted(pairs.items()):
        print(
            f"  A finding of {kind} was listed in {sum(b in listed[a] for a, b in own)} of {len(own)} cases."
        )


def kinship(fault, other):
    if fault == other:
        return "the same fault"
    return "the opposite valve fault" if "valve" in fault and "valve" in other else "another fault"


if __name__ == "__main__":
    score("rpm", (1, 1, 1, 1))
    score("rpm", (1, 2, 3, 4))
    score("cam", (1, 2, 3, 4))
