"""With no healthy past, a cylinder that fires hard looks like a weak companion."""

import numpy as np
import pytest

from crankwatch.lab.simulator.conditions import Condition
from crankwatch.lab.simulator.designs import DIESEL, V12, V16
from crankwatch.lab.simulator.engine import SimulatedEngine
from crankwatch.operators.crank.misfire_alerts import Misfires
from crankwatch.operators.crank.witness import NO_WITNESS
from crankwatch.operators.events.balance_causes import uneven_cylinder
from crankwatch.operators.events.changes import describe
from crankwatch.schemas.signals import Context
from crankwatch.schemas.tables.crank import CycleRow
from tests.support.causes import Watched

DUTY = {"rpm": 1800, "load": 0.6}
HARD = Condition(cylinder=3, fuel_supply=1.5)


def watch(design, seed=0):
    return Watched(SimulatedEngine("e", design=design, seed=seed, sensors=[]))


@pytest.mark.parametrize(("design", "seed", "cylinder"), [(V12, 2100, 1), (V12, 2101, 2), (V16, 2102, 3)])
def test_on_a_v_engine_both_are_given_and_neither_is_certain(design, seed, cylinder):
    fault = Condition(cylinder=cylinder, fuel_supply=1.5)
    causes = watch(design, seed).stream(12, condition=fault, **DUTY).causes()
    assert (f"A{cylinder}", "combustion", False) in causes
    assert len(causes) > 1
    assert not any(certain for *_, certain in causes)


def test_a_hot_exhaust_settles_it():
    watched = watch(V12, 2102).stream(6, condition=HARD, **DUTY)
    assert "unless cylinder A3 fires hard" in watched.alerts()[0].message
    exhaust_c = dict.fromkeys(V12.engine_type.cylinder_names, 450.0) | {"A3": 600.0}
    watched.feed([Context("e", watched.engine.now_us, exhaust_c=exhaust_c)])
    causes = watched.stream(14, condition=HARD, **DUTY).causes()
    assert {cylinder for cylinder, _, certain in causes if certain} == {"A3"}


def test_a_rival_that_turns_up_later_is_reported():
    misfires, reports = Misfires(), []
    for n in range(40):
        shares = np.ones(12, np.float32)
        shares[[0, 5]] = 0.25, 1 if n < 20 else 1.75
        cycle = CycleRow("e", n, n + 1, 1500, True, shares, True, 1 if n < 20 else None)
        reports += misfires.add(cycle, V12.engine_type)[1:]
    given = [[(cause.cylinder, cause.certain) for cause in report.causes] for report in reports]
    assert given == [[("A1", True)], [("A1", False), ("A6", False)]]


@pytest.mark.parametrize("pair", [(1.45, 0.95), (1.0, 0.72)])
def test_on_a_six_both_are_given_whatever_the_wheel_adds_to_them(pair):
    found = uneven_cylinder(np.array([1, 1, *pair, 1, 1]), NO_WITNESS, DIESEL.engine_type, {})
    assert {(cause.cylinder, cause.certain) for cause in found.causes} == {("3", False), ("4", False)}


def test_a_first_day_fault_that_ends_is_not_taken_for_the_opposite_one():
    watched = watch(DIESEL).stream(20, condition=HARD, **DUTY)
    assert watched.alerts()
    watched.rows = []
    assert not watched.stream(20, **DUTY).causes()


def test_a_strength_that_stayed_is_not_given_as_a_change():
    assert describe(3, 0.02) == "3.0° later and no louder"
