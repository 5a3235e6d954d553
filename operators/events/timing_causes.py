"""Injection or ignition timing, and fuel pressure, from the events of combustion."""

import numpy as np

from ...schemas.config.engine import EngineType
from .changes import SIGNIFICANT, Changes, describe
from .findings import Finding, cause, finding
from .gates import closes_in
from .measuring import VALVES
from .valve_causes import heard_in, moved_pairs

LEAST_DEG, LEAST_OWN_DEG = 0.5, 2.0
DELAY_DB_PER_DEG, LEAST_DELAY_DB = 0.6, 0.5
NEAR_DB = 6  # below the loudest combustion: a cylinder further off is too easily drowned by others


def without_moved_valves(changes: Changes, engine_type: EngineType) -> Changes:
    """Where a valve that has moved closes in a gate of combustion, that gate tells nothing of combustion."""
    valves = moved_pairs(changes, engine_type)
    drowned = [
        gate.event == "combustion" and any(closes_in(gate, valve, engine_type) for valve in valves)
        for gate in changes.gates
    ]
    return changes.without(np.array(drowned))


def follows_warmth(changes: Changes) -> bool:
    """Whether combustion has changed as the wait for ignition changes it, in a colder or warmer engine.

    Fuel that waits longer burns later and also louder. A change of timing alone hardly changes the strength.
    """
    if not (usable := changes.usable("combustion")).any():
        return False
    angle_deg, strength_db = _common(changes, usable)
    return abs(strength_db) > LEAST_DELAY_DB and angle_deg * strength_db > DELAY_DB_PER_DEG * angle_deg**2


def engine_timing(changes: Changes) -> Finding | None:
    """All cylinders' combustion has moved, and the valves have not."""
    usable = changes.usable("combustion")
    if usable.sum() < 2:
        return None
    angles_deg, errors = changes.angle_deg[usable], changes.angle_error[usable]
    angle_deg, strength_db = _common(changes, usable)
    sign, valves = np.sign(angle_deg), changes.usable(*VALVES)
    # A cam mark that slips by a tooth moves the valves too.
    own_deg = abs(angle_deg) - max(sign * np.median(changes.angle_deg[valves]) if valves.any() else 0, 0)
    moved = sign * angles_deg > own_deg / 3
    if own_deg < max(LEAST_DEG, SIGNIFICANT / np.linalg.norm(1 / errors)) or moved.sum() < max(
        2, len(moved) / 2
    ):
        return None
    # A valve that closes in one cylinder's gate moves that gate alone, so the rest must show the change too.
    rest = usable.copy()
    rest[np.flatnonzero(usable)[(sign * angles_deg / errors).argmax()]] = False
    if sign * _common(changes, rest)[0] < own_deg / 2:
        return None
    evidence = f"Combustion comes {describe(angle_deg, strength_db)} than before, across the cylinders"
    causes, what = [cause(None, "timing", evidence, "timing")], "late" if sign > 0 else "early"
    if sign > 0 and strength_db < 0.4 - 0.3 * angle_deg:  # a coarser spray ignites later and more softly
        causes.append(cause(None, "fuel_pressure", evidence, "fuel_pressure"))
        what += ", or the fuel pressure is low"
    return finding("timing", f"Timing is {what}. {evidence}", causes)


def cylinder_timing(changes: Changes, engine_type: EngineType) -> Finding | None:
    """The combustion of one cylinder near the sensor has moved against the others'."""
    usable = np.flatnonzero(changes.usable("combustion"))
    if len(usable) < 3:
        return None
    angles_deg = changes.angle_deg - np.median(changes.angle_deg[usable])
    strengths_db = changes.events.strength_db - np.maximum(changes.strength_db, 0)
    near = usable[strengths_db[usable] > strengths_db[usable].max() - NEAR_DB]
    index = int(near[np.abs(angles_deg[near]).argmax()])
    angle_deg, gate, names = angles_deg[index], changes.gates[index], engine_type.cylinder_names
    if abs(angle_deg) < max(LEAST_OWN_DEG, 2 * SIGNIFICANT * changes.angle_error[index]):
        return None
    name = names[gate.cylinder or 0]
    evidence = (
        f"An impact at its combustion comes {describe(angle_deg, changes.strength_db[index])} than before"
    )
    causes = [cause(name, "timing", evidence, "own_timing")]
    others = {valve.cylinder or 0 for valve in changes.gates if closes_in(gate, valve, engine_type)}
    if abs(changes.strength_db[index]) > 2:  # timing alone hardly changes the strength
        reach = (-gate.reach_deg, gate.reach_deg)
        others |= {other for other in range(len(names)) if heard_in(gate, other, engine_type, reach)}
        causes.append(cause(name, "combustion", evidence, "knock"))
    causes += [cause(names[other], "valve", evidence, "wide") for other in sorted(others)]
    message = (
        f"Cylinder {name} {'may fire' if causes[1:] else 'fires'} {'late' if angle_deg > 0 else 'early'}"
    )
    return finding(f"cylinder {name} timing", f"{message}. {evidence}", causes)


def _common(changes: Changes, usable: np.ndarray) -> tuple[float, float]:
    """The change of angle and of strength that the cylinders share."""
    weights = changes.angle_error[usable] ** -2
    return _weighted_median(changes.angle_deg[usable], weights), _weighted_median(
        changes.strength_db[usable], weights
    )


def _weighted_median(values: np.ndarray, weights: np.ndarray) -> float:
    order = np.argsort(values)
    ranks = np.cumsum(weights[order]) - weights[order] / 2
    return float(np.interp(weights.sum() / 2, ranks, values[order]))
