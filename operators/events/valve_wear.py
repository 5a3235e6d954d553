"""Wear of a valve that grew while the load climbed, and that the baseline took for the effect of load."""

import msgspec
import numpy as np

from ...schemas.config.engine import EngineType
from ..conditions import Conditions
from ..monitor.baseline import Baseline
from .measuring import VALVES, Gate
from .valve_causes import burning_in

MOST_BY_LOAD_DEG = 0.7  # that the range of load moves one valve against the others
LEAST_LOAD = 0.1


def taken_for_load(
    baseline: Baseline, at: Conditions, gates: list[Gate], engine_type: EngineType
) -> np.ndarray | float:
    """The part of each angle and strength that the baseline puts down to load, and that load can't cause.

    There is no such limit for a valve that closes during combustion, as load moves what else is heard there.
    """
    if at.load is None or baseline.load is None or abs(climbed := at.load - baseline.load) < LEAST_LOAD:
        return 0.0
    if not (valves := [index for index, gate in enumerate(gates) if gate.event in VALVES]):
        return 0.0
    first = msgspec.structs.replace(at, load=baseline.load)
    effects = (baseline.expect(at).normal - baseline.expect(first).normal).reshape(2, -1)
    effects -= np.median(effects[:, valves], axis=1, keepdims=True)
    shares, most_deg = np.zeros(len(gates)), MOST_BY_LOAD_DEG * abs(climbed)
    for index in valves:
        if abs(effects[0, index]) > most_deg and not burning_in(gates[index], engine_type):
            shares[index] = 1 - most_deg / abs(effects[0, index])
    return (effects * shares).ravel()
