"""A changed impact on an engine that sends its speed and no load."""

import pytest

from crankwatch.lab.simulator.designs import DIESEL
from crankwatch.lab.simulator.engine import SimulatedEngine
from crankwatch.operators.events import channel
from tests.support.causes import Watched


def learned(seed, sensor, load):
    engine = SimulatedEngine("e", seed=seed, speed="rpm", sensors=[sensor])
    return Watched(engine, sends_load=False).bursts(12, rpm=1500, load=load)


@pytest.mark.parametrize("fault", ["valve_clearance_tight", "valve_clearance_widest"])
def test_a_valve_is_found_and_its_alert_stays_at_another_load(fault):
    watched, condition = learned(1, "1H", 0.7), DIESEL.faults[fault]
    watched.bursts(6, rpm=1500, load=0.7, condition=condition)
    watched.bursts(25, rpm=1500, load=0.3, condition=condition)
    assert [row.cause for row in watched.alerts()] == ["changed impact"]
    assert not watched.alerts("cleared")


def test_a_new_load_that_moves_one_impact_as_a_valve_would_raises_nothing(monkeypatch):
    watched = learned(0, "3H", 0.7)
    assert not watched.fork().bursts(30, rpm=1500, load=0.1).alerts()
    monkeypatch.setattr(channel, "is_same_load", lambda *_: True)
    assert watched.bursts(8, rpm=1500, load=0.1).alerts()
