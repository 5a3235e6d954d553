"""A valve that is no longer heard to close. It can't be timed, so no change of its angle shows."""

from ...schemas.config.engine import EngineType
from .changes import Changes
from .findings import Finding, cause, finding
from .measuring import VALVES
from .valve_causes import burning_in, in_words

MOST_GONE = 2  # one cylinder's valves. More is a change of the sensor or of the way to it.


def silent_valves(changes: Changes, engine_type: EngineType, *, mixed: bool) -> list[Finding]:
    """`mixed` says that gates in which combustion may be heard count too."""
    gone = changes.gone(*VALVES, "impact")
    if len(gone) > MOST_GONE:
        return []
    names, found = engine_type.cylinder_names, {}
    for index in gone:
        gate, size = changes.gates[index], f"{-changes.louder_db[index]:.0f} dB quieter than before"
        if gate.cylinder is None:
            evidence, subject = f"One impact of the cycle is {size}", "changed impact"
            own = [cause(None, "valve", evidence, "some_valve")]
            rivals = [cause(None, "combustion", evidence, "some_cylinder")]
        else:
            name = names[gate.cylinder]
            evidence = f"Cylinder {name}'s {in_words(gate.event)} is hardly heard to close: it is {size}"
            own, subject = [cause(name, gate.event, evidence, "silent")], f"cylinder {name} valves"
            rivals = [
                cause(names[one], "combustion", evidence, "weak") for one in burning_in(gate, engine_type)
            ]
        if mixed or not rivals:
            # It is never certain, as another part may have made the impact in that gate.
            earlier = found[subject].causes if subject in found and gate.cylinder is not None else []
            found[subject] = finding(subject, evidence, earlier + own + rivals, certain=False)
    return list(found.values())
