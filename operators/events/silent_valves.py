"""A valve that is no longer heard to close. It can't be timed, so no change of its angle shows."""

from ...schemas.config.engine import EngineType
from ..alerts.updates import Cause
from .changes import Changes
from .findings import Finding, cause, finding
from .valve_causes import burning_in, in_words

MOST_GONE = 2  # one cylinder's valves. More is a change of the sensor, or of the way to it.


def silent_valves(changes: Changes, engine_type: EngineType) -> list[Finding]:
    """Load can silence combustion, so a gate in which that is heard does not count."""
    gone = [index for index in changes.gone() if not burning_in(changes.gates[index], engine_type)]
    causes: dict[str, list[Cause]] = {}
    for index in gone if len(gone) <= MOST_GONE else ():
        gate, quieter_db = changes.gates[index], -changes.louder_db[index]
        name, valve = engine_type.cylinder_names[gate.cylinder or 0], in_words(gate.event)
        evidence = f"Cylinder {name}'s {valve} is hardly heard to close: {quieter_db:.0f} dB less than before"
        causes.setdefault(name, []).append(cause(name, gate.event, evidence, "silent"))
    # It is never certain, as another part may have made the impact in that gate.
    return [
        finding(f"cylinder {name} valves", own[0].evidence, own, certain=False)
        for name, own in causes.items()
    ]
