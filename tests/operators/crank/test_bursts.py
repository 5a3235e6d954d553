"""Misfires that last over many bursts, each at another load."""

import numpy as np
import pytest

from crankwatch.lab.simulator.conditions import Condition
from crankwatch.lab.simulator.designs import DIESEL, PETROL
from crankwatch.lab.simulator.engine import SimulatedEngine
from crankwatch.operators.events.balance_causes import changed_cylinder
from tests.support.causes import Watched
from tests.support.cranks import with_firing

LOADS = np.random.default_rng(0).uniform(0.2, 1, 32)
DEAD = Condition(cylinder=2, misfire_rate=1)


def after(condition, design, speed, healthy_bursts=8):
    watched = Watched(SimulatedEngine("e", design=design, seed=401, sensors=[], speed=speed))
    for number, load in enumerate(LOADS):
        watched.bursts(1, rpm=1500, load=load, condition=condition if number >= healthy_bursts else "healthy")
    return watched


def misfiring(watched):
    return np.mean([row.misfire for row in watched.rows if row.table == "cycles"][-300:])


@pytest.mark.parametrize(("speed", "least"), [("cam", 0.9), ("teeth", 0.5)])
@pytest.mark.parametrize("healthy_bursts", [0, 8])
def test_a_dead_cylinder_is_not_learned_away(speed, least, healthy_bursts):
    watched = after(DEAD, DIESEL, speed, healthy_bursts)
    assert misfiring(watched) > least
    assert [row.cause for row in watched.alerts()][:1] == ["misfire"] and not watched.alerts("cleared")


def test_rises_in_load_do_not_widen_the_limit_until_single_misfires_pass():
    watched = after(Condition(cylinder=2, misfire_rate=0.2), PETROL, "cam")
    assert misfiring(watched) == pytest.approx(0.2, abs=0.06)


def test_without_a_cam_the_alert_outlasts_a_run_with_no_load_and_clears_after_the_repair():
    watched = after(DEAD, DIESEL, "teeth").bursts(28, rpm=1500, load=0, condition=DEAD)
    assert watched.alerts() and not watched.alerts("cleared")
    assert watched.bursts(30, rpm=1500, load=0.6).alerts("cleared")


@pytest.mark.parametrize("condition", [DEAD, "healthy"], ids=["dead", "healthy"])
def test_a_v_twin_without_a_cam_is_judged_from_bursts_that_are_each_too_short(condition):
    watched = after(condition, with_firing(PETROL, (1, 2), (0, 270)), "teeth")
    assert misfiring(watched) > 0.8 if condition is DEAD else misfiring(watched) == 0


@pytest.mark.parametrize("speed", ["cam", "teeth"])
@pytest.mark.parametrize(
    "firing", [((1, 2), (0, 270)), ((1, 3, 2, 4), (0, 180, 450, 630))], ids=["twin", "V4"]
)
def test_single_misfires_are_found_where_no_firing_interval_repeats(firing, speed):
    watched = after(Condition(cylinder=2, misfire_rate=0.15), with_firing(PETROL, *firing), speed)
    marked = [row for row in watched.rows if row.table == "cycles" and row.misfire]
    assert (
        marked[0].end > watched.engine.misfires[0][0]
        and 0.5 < len(marked) / len(watched.engine.misfires) <= 1
    )
    assert watched.causes() == {("2" if speed == "cam" else None, "combustion", True)}


@pytest.mark.parametrize(
    "condition",
    [Condition(cylinder=2, misfire_rate=0.2), Condition(cylinder=2, fuel_supply=0.75)],
    ids=["misfire", "weak"],
)
def test_calm_at_a_far_lower_load_clears_no_alert(condition):
    watched = Watched(SimulatedEngine("e", seed=401, sensors=[]))
    watched.bursts(8, rpm=1500, load=0.1).bursts(8, rpm=1500, load=0.8)
    watched.bursts(8, rpm=1500, load=0.8, condition=condition).bursts(32, rpm=1500, load=0.1)
    assert len(watched.alerts()) == 1 and not watched.alerts("cleared")
    assert watched.bursts(24, rpm=1500, load=0.7).alerts("cleared")


def test_the_repair_of_a_cylinder_that_was_weak_from_the_first_day_clears_its_alert_and_raises_none():
    watched = Watched(SimulatedEngine("e", seed=401, sensors=[]))
    raised = watched.bursts(12, rpm=1500, load=0.4, condition=Condition(cylinder=2, fuel_supply=0.6)).alerts()
    watched.bursts(30, rpm=1500, load=0.9).bursts(12, rpm=1500, load=0.4)
    assert raised and watched.alerts() == raised and len(watched.alerts("cleared")) == len(raised)


@pytest.mark.parametrize(("companion_change", "is_found"), [(0, True), (-0.19, False)])
def test_cylinders_a_turn_apart_that_fall_alike_show_only_the_wheel(companion_change, is_found):
    change = np.array([-0.2, 0, 0, 0, 0, companion_change])
    found = changed_cylinder(1 + change, change, np.full(6, 0.01), DIESEL.engine_type, {})
    assert bool(found) is is_found


@pytest.mark.parametrize(("rate", "causes"), [(0, set()), (1, {("3", "combustion", True)})])
def test_a_cylinder_with_no_companion_that_never_fired_is_named(rate, causes):
    engine = SimulatedEngine("e", design=with_firing(DIESEL, (1, 3, 2)), seed=500, sensors=[])
    watched = Watched(engine).bursts(
        6, rpm=1800, load=0.7, condition=Condition(cylinder=3, misfire_rate=rate)
    )
    assert watched.causes() == causes
