"""How often an alert lists the right past finding, and how often a wrong one. All engines are simulated.

Each engine runs healthy and then with one fault, which is recorded as its finding. No model is used.
"""

from itertools import permutations, product

from crankwatch.fleet import Results, alert_history, similar_findings
from crankwatch.lab.simulator.engine import SimulatedEngine
from crankwatch.operators.pipeline import Pipeline
from crankwatch.schemas.config.fleet_file import Fleet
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
ENGINES = 4  # for each fault


def life(name, seed, fault):
    engine, pipeline = SimulatedEngine(name, seed=seed, speed="rpm"), Pipeline(Fleet())
    for seconds, condition in (90, "healthy"), (60, fault):
        start_us = engine.now_us
        for message in engine.run(seconds, condition=condition):
            pipeline.push(message)
    finding = ActionRow(name, engine.now_us, name, "finding", start=start_us, end=engine.now_us, label=fault)
    return [*pipeline.finish(), finding]


def main():
    create_tables(folder := scratch())
    faults = {f"{fault} {n}": fault for fault, n in product(FAULTS, range(ENGINES))}
    for seed, (name, fault) in enumerate(faults.items()):
        append(folder, life(name, seed, fault))
    results = Results(folder)
    alerts = alert_history(results).filter(kind="drift").to_dicts()
    listed = {alert["engine"]: set(similar_findings(results, alert)["engine"]) for alert in alerts}
    print(f"{len(listed)} of {len(faults)} engines raised an alert.")
    for kind, same in ("the same fault", True), ("another fault", False):
        pairs = [b in listed[a] for a, b in permutations(listed, 2) if (faults[a] == faults[b]) == same]
        print(f"A finding of {kind} on another of them was listed in {sum(pairs)} of {len(pairs)} cases.")


if __name__ == "__main__":
    main()
