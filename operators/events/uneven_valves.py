"""A valve that closes at another angle than the other cylinders' do. This needs no baseline.

Each way from a valve to the sensor delays its impact, by up to 3° and differently in each mode. A wrong
clearance moves the impact alike in all modes. So valves are compared within one mode, and the two sharpest
modes must agree.
"""

import math

import numpy as np
from msgspec.structs import replace

from ...schemas.config.engine import EngineType
from .findings import Finding, cause, finding
from .gates import apart
from .measuring import MOST_ERROR_DEG, VALVES, Gate, measure
from .valve_causes import burning_in, clearance_of, in_words

SHARPEST_MODES = (2, 3)
LEAST_DEG, LEAST_MEAN_DEG = 2.2, 2.8  # in each mode, and in their mean
SPREADS = 3.5  # standard deviations of that mean, by the other cylinders' angles
FEWEST_VALVES = 4
IGNITION_DEG = (-30, 22)  # around top dead centre: a valve that closes here shares its gate with ignition
MOST_LOUDER_DB = 8  # against the cylinder's other valve. A louder impact is some other part's.


def uneven_valves(envelopes: np.ndarray, gates: list[Gate], engine_type: EngineType) -> list[Finding]:
    if not (valves := [gate for gate in gates if gate.event in VALVES]):
        return []
    in_modes = [replace(gate, mode=mode) for mode in SHARPEST_MODES for gate in valves]
    shape = len(SHARPEST_MODES), len(VALVES), -1
    angles_deg, errors, strengths_db, _ = (
        values.reshape(shape) for values in measure(envelopes, in_modes, engine_type.cycle_deg)
    )
    timed = (errors < MOST_ERROR_DEG) & _is_alone(valves, engine_type).reshape(shape[1:])
    louder_db = (strengths_db - strengths_db[:, ::-1]).mean(axis=0)
    louder_db -= np.median(louder_db, axis=1, keepdims=True)
    findings = []
    for kind, cylinder in np.argwhere(timed.all(axis=0)).tolist():
        valve = valves[kind * timed.shape[2] + cylinder]
        in_each = zip(angles_deg[:, kind], errors[:, kind], timed[:, kind], strict=True)
        offsets_deg, spreads_deg = zip(*(_offset(cylinder, *in_one) for in_one in in_each), strict=True)
        mean_deg, least_deg = (
            sum(offsets_deg) / 2,
            max(LEAST_MEAN_DEG, SPREADS * math.hypot(*spreads_deg) / 2),
        )
        agree = min(offsets_deg) > LEAST_DEG or max(offsets_deg) < -LEAST_DEG
        drowned = burning_in(valve, engine_type) and louder_db[kind, cylinder] > MOST_LOUDER_DB
        if agree and abs(mean_deg) > least_deg and not drowned:
            findings.append(_finding(valve, mean_deg, engine_type))
    return findings


def _is_alone(valves: list[Gate], engine_type: EngineType) -> np.ndarray:
    """Whether each closes clear of ignition, and of the other valves."""
    angles_deg, cycle_deg = np.array([[gate.angle_deg] for gate in valves]), engine_type.cycle_deg
    after_deg = apart(angles_deg, np.array(engine_type.firing_deg), cycle_deg)
    igniting = (after_deg > IGNITION_DEG[0]) & (after_deg < IGNITION_DEG[1])
    together = np.abs(apart(angles_deg, angles_deg.T, cycle_deg)) < 1.5 * valves[0].reach_deg
    return ~igniting.any(axis=1) & (together.sum(axis=1) == 1)


def _offset(
    cylinder: int, angles_deg: np.ndarray, errors: np.ndarray, timed: np.ndarray
) -> tuple[float, float]:
    """From the other cylinders' angles in one mode, and the spread of those."""
    others = [deg for other, deg in enumerate(angles_deg.tolist()) if timed[other] and other != cylinder]
    if len(others) < FEWEST_VALVES - 1:
        return 0.0, math.inf
    mean_deg = sum(others) / len(others)
    variance = sum((deg - mean_deg) ** 2 for deg in others) / (len(others) - 1)
    return float(angles_deg[cylinder] - mean_deg), math.sqrt(variance + errors[cylinder] ** 2)


def _finding(valve: Gate, offset_deg: float, engine_type: EngineType) -> Finding:
    names, clearance = engine_type.cylinder_names, clearance_of(offset_deg)
    name, when = names[valve.cylinder or 0], "earlier" if offset_deg < 0 else "later"
    evidence = f"The {in_words(valve.event)} closes {abs(offset_deg):.1f}° {when} than the other cylinders'"
    causes = [cause(name, valve.event, evidence, clearance)]
    causes += [
        cause(names[other], "combustion", evidence, "knock") for other in burning_in(valve, engine_type)
    ]
    message = f"Cylinder {name} may have a {clearance} valve clearance. {evidence}"
    return finding(f"cylinder {name} valves", message, causes, certain=False)
