"""A changed impact on an engine that sends its speed and no load."""

import numpy as np
import pytest
from msgspec.structs import replace

from crankwatch.lab.simulator.designs import DIESEL
from crankwatch.lab.simulator.engine import SimulatedEngine
from crankwatch.operators.events import channel
from crankwatch.operators.events.changes import Changes
from crankwatch.operators.events.measuring import Events, Gate
from crankwatch.operators.events.unsent_load import Orders, is_same_load, without_wanderers
from crankwatch.schemas.signals import Frame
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


def changes_of(*angles_deg):
    gates = [Gate(None, "impact", 60 * place, 10, 0) for place in range(8)]
    still, errors = np.zeros(8), np.full(8, 0.1)
    moves_deg = np.pad(angles_deg, (0, 8 - len(angles_deg)))
    return Changes(gates, Events(still, errors, still, errors), errors, moves_deg, still)


@pytest.mark.parametrize(("moves_deg", "is_same"), [((3,), True), ((3, 3), True), ((3, 3, -2), False)])
def test_more_moved_impacts_than_a_cylinder_has_valves_mean_another_load(moves_deg, is_same):
    orders = Orders(np.zeros(24), np.zeros(24))
    assert is_same_load(orders, orders.level_db, changes_of(*moves_deg)) is is_same


def test_an_impact_that_has_wandered_is_left_out():
    kept = without_wanderers(changes_of(3, 3), np.array([-1, 0.3, 0, 0, 0, 0, 0, 0]))
    assert kept.usable("impact").tolist() == [False] + [True] * 7


def test_events_are_not_learned_while_a_drift_alert_is_open():
    watched = learned(1, "1H", 0.7)

    def lessons_after(bursts):
        for _ in range(bursts):
            messages = list(watched.engine.run(2, rpm=1500, load=0.7))
            watched.feed(
                replace(one, samples=4 * one.samples) if type(one) is Frame else one for one in messages
            )
            watched.engine.skip(598)
        return watched.pipeline.engines["e"].cylinders.channels["1H"].events["cycle"].baseline.count

    assert lessons_after(5) == lessons_after(10)
    assert [row.kind for row in watched.rows if row.table == "alerts" and row.event == "raised"] == ["drift"]
