"""Where in the cycle, and in which mode, each event is measured."""

import numpy as np
from msgspec.structs import astuple

from ...schemas.config.engine import EngineType
from ..crank.angles import BINS, bin_angles
from .measuring import VALVES, Gate, measure, rise

COMBUSTION_DEG, COMBUSTION_REACH_DEG = (
    -8.0,
    18.0,
)  # from the start of injection to the end of the first burning
VALVE_REACH_DEG = 12.0
PREFERENCE = np.array([0.4, 0.6, 1, 1])  # low modes ring for long, and their beats look like impacts
MOST_IMPACTS, APART_DEG = 12, 24


def find_gates(envelopes: np.ndarray, engine_type: EngineType, *, phased: bool) -> list[Gate]:
    """The events that the engine's type places or, where it places no valves, the clearest impacts."""
    cycle_deg, mean = engine_type.cycle_deg, envelopes.mean(axis=0)
    clarity = rise(np.log(np.maximum(mean, 1e-3 * mean.mean() + 1e-20)))
    angles_deg, gates = bin_angles(BINS, cycle_deg), []
    for cylinder, event, angle_deg, reach_deg in _placed(engine_type) if phased else ():
        within = np.abs(apart(angles_deg, angle_deg, cycle_deg)) < 0.6 * reach_deg
        gates.append(
            Gate(
                cylinder,
                event,
                angle_deg,
                reach_deg,
                int((clarity[:, within].max(axis=1) * PREFERENCE).argmax()),
            )
        )
    if not (phased and engine_type.valves):
        gates += _impacts(envelopes, clarity, gates, cycle_deg)
    return gates


def angles_of(engine_type: EngineType) -> list[float]:
    """The settings that place an engine's events. What was learned holds only while they stay the same."""
    valves = astuple(engine_type.valves) if engine_type.valves else ()
    return list(
        map(float, (engine_type.cycle_deg, engine_type.tdc_deg or 0, *engine_type.firing_deg, *valves))
    )


def apart(first_deg: np.ndarray | float, second_deg: np.ndarray | float, cycle_deg: int) -> np.ndarray:
    """How far the first angle lies after the second, by the shorter way round."""
    return (np.subtract(first_deg, second_deg) + cycle_deg / 2) % cycle_deg - cycle_deg / 2


def closes_in(gate: Gate, valve: Gate, engine_type: EngineType) -> bool:
    """Whether the second gate is a valve's, which may close within the first."""
    apart_deg = abs(apart(gate.angle_deg, valve.angle_deg, engine_type.cycle_deg))
    return valve.event in VALVES and bool(apart_deg < gate.reach_deg + 0.75 * valve.reach_deg)


def _placed(engine_type: EngineType) -> list[tuple[int, str, float, float]]:
    """A valve's opening is left out: whatever changes it also changes its closing, which is far louder."""
    events = [("combustion", COMBUSTION_DEG, COMBUSTION_REACH_DEG)]
    if valves := engine_type.valves:
        events.append(("intake_valve", valves.intake_closes_deg, VALVE_REACH_DEG))
        events.append(("exhaust_valve", valves.exhaust_closes_deg, VALVE_REACH_DEG))
    return [
        (cylinder, event, tdc_deg + after_deg, reach_deg)
        for event, after_deg, reach_deg in events
        for cylinder, tdc_deg in enumerate(engine_type.firing_deg)
    ]


def _impacts(envelopes: np.ndarray, clarity: np.ndarray, placed: list[Gate], cycle_deg: int) -> list[Gate]:
    """The clearest rises, those that repeat first."""
    peaks = (clarity > np.roll(clarity, 1, axis=1)) & (clarity >= np.roll(clarity, -1, axis=1))
    modes, bins = np.nonzero(peaks)
    clearest = np.argsort(-clarity[peaks])[: 8 * MOST_IMPACTS]
    angles_deg = bin_angles(BINS, cycle_deg)[bins[clearest]].tolist()
    found = [
        Gate(None, "impact", angle_deg, VALVE_REACH_DEG, mode)
        for angle_deg, mode in zip(angles_deg, modes[clearest].tolist(), strict=True)
    ]
    if not found:
        return []
    chosen: list[Gate] = []
    for index in np.argsort(~measure(envelopes, found, cycle_deg).repeats, kind="stable"):
        taken_deg = np.array([gate.angle_deg for gate in placed + chosen])
        if (np.abs(apart(taken_deg, found[index].angle_deg, cycle_deg)) >= APART_DEG).all():
            chosen.append(found[index])
    return sorted(chosen[:MOST_IMPACTS], key=lambda gate: gate.angle_deg)
