"""The pattern of impacts on an engine whose load changes and is not sent."""

import numpy as np
import pytest

from crankwatch.lab.simulator.conditions import Condition
from crankwatch.lab.simulator.engine import SimulatedEngine
from crankwatch.operators.monitor import unknown_load
from crankwatch.operators.windowing.windower import cut_windows
from crankwatch.schemas.tables.alerts import CauseRow
from tests.support.rig import RAISED

LOADS = np.random.default_rng(0).uniform(0.3, 0.9, 24).repeat(2)


def bursts(rig, engine, loads, sends_load=False, **options):
    for load in loads:
        windows = list(cut_windows(engine.run(2, rpm=1500, load=load, **options), rig.fleet))
        for window in [] if sends_load else windows:
            window.load = None
        rig.feed(windows)
        engine.skip(598)


def diesel(seed, sensor="1H"):
    return SimulatedEngine("g1", seed=seed, sensors=[sensor], speed="rpm")


@pytest.mark.parametrize("seed", range(3))
def test_a_tight_valve_is_found_while_the_load_changes(rig, seed):
    engine = diesel(seed)
    bursts(rig, engine, LOADS[:36])
    assert (rig.events, rig.status.state) == ([], "healthy")
    bursts(rig, engine, LOADS[36:], condition=Condition(clearance_mm=-0.15))
    assert rig.events == [RAISED] and "impact" in rig.alerts[0].message
    assert {(row.part, row.certain) for row in rig.table(CauseRow)} == {
        ("valve", False),
        ("combustion", False),
    }


def test_an_alert_stays_and_then_clears_though_the_load_begins_to_arrive(rig):
    engine, tight = diesel(1), Condition(clearance_mm=-0.15)
    bursts(rig, engine, LOADS[:36])
    bursts(rig, engine, LOADS[36:], condition=tight)
    bursts(rig, engine, LOADS[:20], sends_load=True, condition=tight)
    assert rig.events == [RAISED]
    bursts(rig, engine, LOADS[:36], sends_load=True)
    assert (rig.open, rig.status.state) == ({}, "healthy")
    assert rig.monitor.channels["1H"].baselines[0].levels.load is not None


@pytest.mark.parametrize("sensor", ["1H", "3H", "1B"])
@pytest.mark.parametrize(("before", "after"), [(0.1, 1), (1, 0.1), (0.1, 0.3), (0.9, 0.75)])
def test_the_first_step_in_load_raises_nothing(rig, sensor, before, after):
    bursts(rig, diesel(1, sensor), [before] * 16 + [after] * 8)
    assert (rig.events, rig.status.state) == ([], "healthy")


@pytest.mark.parametrize("sees_bands", [True, False])
def test_the_low_bands_show_a_step_that_the_firing_hides(rig, monkeypatch, sees_bands):
    monkeypatch.setattr(unknown_load, "FULL_LOAD_DB", 1e6)
    if not sees_bands:
        monkeypatch.setattr(unknown_load, "FULL_STEP_PUSH_DB", 1e6)
    bursts(rig, diesel(1, "3H"), [0.1] * 24 + [1] * 8)
    assert rig.events == ([] if sees_bands else [RAISED])
