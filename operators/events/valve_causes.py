"""Wide and tight valves. A wide clearance seats a valve earlier and harder, and a tight one the reverse."""

from typing import NamedTuple

import numpy as np
from msgspec.structs import astuple

from ...schemas.config.engine import EngineType
from ..alerts.updates import Cause
from .changes import SIGNIFICANT, Changes, describe
from .findings import Finding, cause, finding
from .gates import apart
from .measuring import VALVES, Gate

LEAST_DEG = 0.7  # about 0.03 mm of clearance
LEAST_MIXED_DEG = 1.5  # where the impact may not be a valve's alone
MOST_MIXED_ERROR_DEG = 0.4  # a gate that scatters more holds two impacts of about the same strength
LEAST_UNNAMED_DEG = 2.3  # where it may be any impact
DB_PER_DEG = 0.25  # the least change of strength that goes with a valve's change of timing
NEIGHBOURS = 4
BURNING_DEG = (-20, 60)  # around top dead centre, where combustion and piston slap are heard
RINGING_DEG = (-22, 70)  # around a valve's movement, where it shows in other gates
TOGETHER_DEG = 10


class _Seating(NamedTuple):
    gate: Gate
    angle_deg: float
    strength_db: float
    score: float


def valve_findings(changes: Changes, engine_type: EngineType, *, mixed: bool) -> list[Finding]:
    """Cylinders whose valves have moved against the other cylinders', the clearest first.

    `mixed` says that combustion is as it was, so that gates in which it is heard count too.
    """
    moved, findings = _moved(changes, engine_type, *VALVES), []
    seatings = [seating for seating in moved if mixed or not burning_in(seating.gate, engine_type)]
    while seatings:
        scores: dict[int, float] = {}
        for seating in seatings:
            scores[seating.gate.cylinder or 0] = scores.get(seating.gate.cylinder or 0, 0) + seating.score
        cylinder = max(scores, key=scores.__getitem__)
        findings.append(
            _finding([s for s in seatings if s.gate.cylinder == cylinder], changes.gates, engine_type)
        )
        seatings = [s for s in seatings if not heard_in(s.gate, cylinder, engine_type, RINGING_DEG)]
    return findings


def moved_pairs(changes: Changes, engine_type: EngineType) -> list[Gate]:
    """The valves of each cylinder in which both have moved the same way."""
    moved = _moved(changes, engine_type, *VALVES)
    ways = [(seating.gate.cylinder, clearance_of(seating.angle_deg)) for seating in moved]
    return [seating.gate for seating, way in zip(moved, ways, strict=True) if ways.count(way) > 1]


def impact_finding(changes: Changes, engine_type: EngineType) -> Finding | None:
    """An impact of unknown source that has changed as a valve's does."""
    if not (seatings := _moved(changes, engine_type, "impact")):
        return None
    clearest = max(seatings, key=lambda seating: seating.score)
    evidence = (
        f"One impact of the cycle comes {describe(clearest.angle_deg, clearest.strength_db)} than before"
    )
    causes = [
        cause(None, "valve", evidence, "some_valve"),
        cause(None, "combustion", evidence, "some_cylinder"),
    ]
    message = f"{evidence}, as when a valve's clearance or a cylinder's combustion has changed"
    return finding("changed impact", message, causes)


def heard_in(gate: Gate, cylinder: int, engine_type: EngineType, span_deg: tuple[float, float]) -> bool:
    """Whether the gate lies within this span around any opening or closing of that cylinder's valves."""
    moves_deg = engine_type.firing_deg[cylinder] + np.array(
        astuple(engine_type.valves) if engine_type.valves else []
    )
    after_deg = apart(gate.angle_deg, moves_deg, engine_type.cycle_deg)
    return bool(((after_deg > span_deg[0]) & (after_deg < span_deg[1])).any())


def _moved(changes: Changes, engine_type: EngineType, *events: str) -> list[_Seating]:
    """Warmth and speed move all valves, and uneven firing moves neighbours, so each is set against those."""
    usable, seatings = np.flatnonzero(changes.usable(*events)), []
    angles_deg = np.array([changes.gates[index].angle_deg for index in usable])
    suspects = np.abs(changes.angle_deg[usable]) > LEAST_DEG / 2
    for index in usable[suspects] if len(usable) > 3 else ():
        gate = changes.gates[index]
        distances = np.abs(apart(angles_deg, gate.angle_deg, engine_type.cycle_deg))
        near = usable[np.argsort(distances)[1 : NEIGHBOURS + 1]]
        angle_deg = float(changes.angle_deg[index] - np.median(changes.angle_deg[near]))
        strength_db = float(changes.strength_db[index] - np.median(changes.strength_db[usable]))
        mixed = gate.cylinder is None or burning_in(gate, engine_type)
        if mixed and changes.angle_error[index] > MOST_MIXED_ERROR_DEG:
            continue
        least = LEAST_UNNAMED_DEG if gate.cylinder is None else LEAST_MIXED_DEG if mixed else LEAST_DEG
        score = abs(angle_deg) / float(changes.angle_error[index])
        expected_db = DB_PER_DEG * abs(angle_deg) - changes.events.strength_error[index] / 2
        if abs(angle_deg) > least and score > SIGNIFICANT and -np.sign(angle_deg) * strength_db > expected_db:
            seatings.append(_Seating(gate, angle_deg, strength_db, score * (LEAST_DEG / least)))
    return seatings


def _finding(seatings: list[_Seating], gates: list[Gate], engine_type: EngineType) -> Finding:
    """For one cylinder. Where only one of its valves moved, whatever coincides with that fits too."""
    names, first = engine_type.cylinder_names, max(seatings, key=lambda seating: seating.score)
    name, clearance, causes = names[first.gate.cylinder or 0], clearance_of(first.angle_deg), []
    for gate, angle_deg, strength_db, _ in seatings:
        evidence = f"The {in_words(gate.event)} closes {describe(angle_deg, strength_db)} than before"
        causes.append(cause(name, gate.event, evidence, clearance_of(angle_deg)))
    message = ". ".join(one.evidence for one in causes)
    rivals = _rivals(first, gates, engine_type) if len(seatings) == 1 else []
    if rivals:
        others = " or ".join(f"cylinder {rival.cylinder}'s {in_words(rival.part)}" for rival in rivals)
        message += f", unless it is {others}, at the same angle"
    message = f"Cylinder {name} {'may have' if rivals else 'has'} a {clearance} valve clearance. {message}"
    return finding(f"cylinder {name} valves", message, causes + rivals, certain=not rivals)


def _rivals(seating: _Seating, gates: list[Gate], engine_type: EngineType) -> list[Cause]:
    names, own = engine_type.cylinder_names, seating.gate
    evidence = f"An impact at its angle comes {describe(seating.angle_deg, seating.strength_db)} than before"
    rivals = [cause(names[other], "combustion", evidence, "knock") for other in burning_in(own, engine_type)]
    for gate in gates:
        together = abs(apart(gate.angle_deg, own.angle_deg, engine_type.cycle_deg)) < TOGETHER_DEG
        if together and gate.event in VALVES and gate.cylinder not in (None, own.cylinder):
            rivals.append(cause(names[gate.cylinder], gate.event, evidence, clearance_of(seating.angle_deg)))
    return rivals


def burning_in(gate: Gate, engine_type: EngineType) -> list[int]:
    """The cylinders whose combustion is heard in a valve's gate."""
    after_deg = (
        (gate.angle_deg - tdc - BURNING_DEG[0]) % engine_type.cycle_deg for tdc in engine_type.firing_deg
    )
    return [cylinder for cylinder, after in enumerate(after_deg) if after < BURNING_DEG[1] - BURNING_DEG[0]]


def clearance_of(angle_deg: float) -> str:
    return "wide" if angle_deg < 0 else "tight"


def in_words(part: str) -> str:
    return part.replace("_", " ")
