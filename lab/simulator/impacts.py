"""The blows that a cylinder deals the structure in a cycle: their angles and strengths."""

from typing import NamedTuple

import numpy as np

from .combustion import Charge, Point, on_cylinder
from .designs import Design

INTAKE_CLEARANCE_MM, EXHAUST_CLEARANCE_MM = 0.30, 0.50
RAMP_DEG = 25  # from where the cam starts to lift to where it has taken up the set clearance


class Source(NamedTuple):
    corner_hz: float  # a harder, shorter contact reaches higher frequencies
    on_head: bool
    scatter: float  # of the strength, from cycle to cycle


SOURCES = {
    "ignition": Source(3000, True, 0.08),
    "knock": Source(9000, True, 0.3),
    "piston slap": Source(1800, False, 0.15),
    "needle opening": Source(9000, True, 0.05),
    "needle closing": Source(9000, True, 0.05),
    "blowdown": Source(1200, True, 0.15),
    "exhaust opening": Source(4000, True, 0.1),
    "exhaust closing": Source(6000, True, 0.1),
    "intake opening": Source(4000, True, 0.1),
    "intake closing": Source(6000, True, 0.1),
}
_SCATTER = np.array([source.scatter for source in SOURCES.values()])


def port_angles(design: Design) -> tuple[float, float]:
    """Where the cylinder is sealed before top dead centre, and where it opens after it."""
    valves = design.engine_type.valves
    return (valves.intake_closes_deg - 720, valves.exhaust_opens_deg) if valves else (-95, 95)


def impacts(
    design: Design, point: Point, charge: Charge, clearance_mm: np.ndarray, rng: np.random.Generator
) -> tuple[np.ndarray, np.ndarray]:
    """Angles and strengths by cycle, cylinder and source. `clearance_mm` is each valve's setting error."""
    cylinders = charge.heat_j.shape[1]
    speed = point.rpm / design.rated_rpm
    heat = charge.heat_j / (3000 * design.litres / cylinders)
    blows = {
        "ignition": (charge.start_deg, 6 * heat * charge.premixed),
        "knock": (charge.start_deg + 0.7 * charge.burn_deg, charge.knock),
        # Gas pressure throws the piston across a gap that closes as the piston warms.
        "piston slap": (12, 0.4 * np.sqrt(speed * (0.3 * charge.intake_bar + heat)) * (1 + 0.6 * point.cold)),
        "needle opening": (charge.injects_deg, 0.12 * charge.needle),
        "needle closing": (charge.injected_deg, 0.3 * charge.needle),
        "blowdown": (port_angles(design)[1] + 8, 0.3 * heat),
    }
    if valves := design.engine_type.valves:
        timings = {
            "intake": (INTAKE_CLEARANCE_MM, valves.intake_opens_deg, valves.intake_closes_deg),
            "exhaust": (EXHAUST_CLEARANCE_MM, valves.exhaust_opens_deg, valves.exhaust_closes_deg),
        }
        for (name, (set_mm, opens, closes)), error_mm in zip(timings.items(), clearance_mm, strict=True):
            fault_mm = point.condition.clearance_mm if point.condition.valves in ("both", name) else 0
            extra_mm = on_cylinder(point.condition, cylinders, fault_mm, 0) + 0.03 * point.cold
            # The cam's lift grows with the cube of its angle, so a wider gap is met later and faster.
            along = np.cbrt(np.maximum(1 + (extra_mm + error_mm) / set_mm, 0))
            blows[f"{name} opening"] = (opens + RAMP_DEG * (along - 1), 0.35 * speed * along**2)
            blows[f"{name} closing"] = (closes - RAMP_DEG * (along - 1), 1.3 * speed * along**2)
    angles, strengths = np.zeros((2, *charge.heat_j.shape, len(SOURCES)))
    for column, name in enumerate(SOURCES):
        angles[..., column], strengths[..., column] = blows.get(name, (0, 0))
    scatter = rng.standard_normal((2, *angles.shape))
    return angles + 3 * _SCATTER * scatter[0], strengths * np.exp(_SCATTER * scatter[1])
