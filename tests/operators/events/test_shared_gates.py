"""Causes on an engine whose intake valves close in the gates of other cylinders' combustion."""

import msgspec
import numpy as np

from crankwatch.operators.crank.angles import BINS
from crankwatch.operators.events.changes import Changes
from crankwatch.operators.events.channel import _changed
from crankwatch.operators.events.gates import find_gates
from crankwatch.operators.events.measuring import Events
from crankwatch.schemas.config.engine import EngineType

VALVES = {
    "exhaust_opens_deg": 125,
    "exhaust_closes_deg": 378,
    "intake_opens_deg": 345,
    "intake_closes_deg": 580,
}
SIX = msgspec.convert({"firing_order": [1, 5, 3, 6, 2, 4], "tdc_deg": 0, "valves": VALVES}, EngineType)
GATES = find_gates(np.ones((2, 4, BINS)), SIX, phased=True)


def causes(moved, heard=(1, 2, 3)):
    """`moved` has degrees and decibels by cylinder and event. Only the `heard` combustions can be timed."""
    keys = [(gate.cylinder + 1, gate.event) for gate in GATES]
    errors = np.array([0.2 if event != "combustion" or cylinder in heard else 2 for cylinder, event in keys])
    events = Events(np.zeros(len(keys)), errors, np.zeros(len(keys)), errors)
    changes = Changes(GATES, events, errors, *np.array([moved.get(key, (0.0, 0.0)) for key in keys]).T)
    found = _changed(changes, SIX, familiar=True)
    return {(cause.cylinder, cause.part, cause.certain) for one in found for cause in one.causes}


def test_timing_needs_more_than_one_gate_to_move():
    assert not causes({(1, "combustion"): (-0.3, 0), (2, "combustion"): (-1.2, 0)}, heard=(1, 2))
    both = {(1, "combustion"): (-0.8, 0), (2, "combustion"): (-1.2, 0)}
    assert causes(both, heard=(1, 2)) == {(None, "timing", True)}


def test_a_wide_valve_is_not_taken_for_warmth_or_timing():
    valves = {(4, "intake_valve"): (-4, 4), (4, "exhaust_valve"): (-4, 4)}
    expected = {("4", "intake_valve", True), ("4", "exhaust_valve", True)}
    assert causes(valves | {(2, "combustion"): (2.4, -1), (3, "combustion"): (1, 0)}) == expected
    assert causes(valves | {(2, "combustion"): (1, 6), (3, "combustion"): (1, 6)}) == expected


def test_one_cylinders_timing_is_not_certain_where_a_valve_closes_with_it():
    found = causes({(2, "combustion"): (-4, 0)})
    assert {("2", "timing", False), ("4", "valve", False)} <= found
