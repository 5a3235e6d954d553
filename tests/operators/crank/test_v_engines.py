import msgspec
import numpy as np
import pytest
from msgspec.structs import replace

from crankwatch.lab.simulator.conditions import Condition
from crankwatch.lab.simulator.designs import DIESEL, GENSETS, V12, V16
from crankwatch.operators.crank.half_orders import hard_rivals
from crankwatch.operators.crank.tracker import CrankTracker
from crankwatch.schemas.config.engine import EngineType, Wheel
from tests.support.cranks import simulate, track


def run(design, cylinder, dead, **settings):
    duty = {"rpm": 1500, "load": 0.5, "condition": Condition(cylinder=cylinder, misfire_rate=dead)}
    return track(simulate([(5, duty)], design, seed=cylinder, **settings)[0], design.engine_type)


@pytest.mark.parametrize("design", GENSETS.values(), ids=GENSETS)
@pytest.mark.parametrize("cylinder", [1, 4, 9, 12])
def test_a_cylinder_that_never_fired_is_named_and_a_healthy_engine_has_none(design, cylinder):
    last = run(design, cylinder, dead=1)[-10:-1]
    assert all(row.misfire and (row.cylinder == cylinder or len(hard_rivals(row)) == 1) for row in last)
    assert all(np.flatnonzero(row.contributions < 0.4).tolist() == [cylinder - 1] for row in last)
    assert not any(row.misfire for row in run(design, cylinder, dead=0))


def test_without_a_cam_mark_a_dead_cylinder_is_found_and_not_named():
    assert {(row.misfire, row.cylinder) for row in run(V12, 5, dead=1, speed="teeth")[-10:-1]} == {
        (True, None)
    }


def test_two_cylinders_that_fire_together_are_both_given():
    paired = replace(V16.engine_type, firing_angles_deg=tuple(np.repeat(np.arange(0.0, 720, 90), 2).tolist()))
    row = run(replace(V16, engine_type=paired, twist_hz=None), 3, dead=1)[-2]
    assert (row.misfire, row.cylinder) == (True, None)
    assert np.flatnonzero(row.contributions < 0.5).tolist() == [2, 10]


@pytest.mark.parametrize("cylinder", [2, 5])
def test_a_six_that_fires_unevenly(cylinder):
    odd = replace(DIESEL.engine_type, firing_angles_deg=(0, 90, 240, 330, 480, 570))
    assert {row.cylinder for row in run(replace(DIESEL, engine_type=odd), cylinder, dead=1)[-10:-1]} == {
        cylinder
    }
    assert not any(row.misfire for row in run(replace(DIESEL, engine_type=odd), cylinder, dead=0))


@pytest.mark.parametrize("cylinder", [3, 7, 16])
def test_a_crank_at_resonance_still_tells_its_cylinders_apart(cylinder):
    duty = {"rpm": 1800, "load": 0.7, "condition": Condition(cylinder=cylinder, misfire_rate=1)}
    assert track(simulate([(5, duty)], V16)[0], V16.engine_type)[-2].cylinder == cylinder


def test_running_up_to_a_resonance_is_no_lasting_misfire():
    cranks, _ = simulate([(4, {"rpm": 1540, "load": 0.3}), (6, {"rpm": 1800, "load": 1})], V12, seed=0)
    assert sum(row.misfire for row in track(cranks, V12.engine_type)) < 4


def test_names_are_numbered_in_their_natural_order():
    kind = EngineType(firing_order=("B1", "A10", "A2", "A1"), firing_angles_deg=(0, 90, 360, 450))
    assert kind.cylinder_names == ("A1", "A2", "A10", "B1")
    assert kind.firing_deg == (0, 630, 360, 270)


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"firing_order": ["A1", "A1"]}, "2 different names"),
        ({"firing_order": ["A1", 2]}, "all in quotes"),
        ({"firing_order": [1, 2], "firing_angles_deg": [0]}, "one angle for each of the 2"),
        ({"firing_order": [1, 2], "firing_angles_deg": [270, 450]}, "not the intervals"),
    ],
)
def test_an_impossible_firing_is_refused(settings, message):
    with pytest.raises(msgspec.ValidationError, match=message):
        msgspec.convert(settings, EngineType)


@pytest.mark.parametrize(("teeth", "lost"), [(182, 0), (181, 0), (183, 0), (182, 0.02)])
def test_a_miscounted_or_damaged_ring_gear_is_judged_or_reported(teeth, lost):
    rng, tracker = np.random.default_rng(0), CrankTracker()
    cranks = [
        replace(crank, teeth_s=crank.teeth_s[rng.random(len(crank.teeth_s)) >= lost])
        for crank in simulate([(12, {"rpm": 1500})], V16)[0]
    ]
    rows = track(cranks, replace(V16.engine_type, wheel=Wheel(teeth)), tracker)
    is_judged = any(row.contributions is not None for row in rows)
    assert is_judged == (tracker.problem_change("e", 0) is None) == ((teeth, lost) == (182, 0))


@pytest.mark.parametrize("rpm", [1000, 1100])
def test_a_dead_cylinder_is_found_where_the_coupling_all_but_cancels_order_one_half(rpm):
    for dead in 0, 1:
        duty = {"rpm": rpm, "load": 0.7, "condition": Condition(cylinder=3, misfire_rate=dead)}
        rows = track(simulate([(30, duty)], V12, seed=5, speed="teeth")[0], V12.engine_type)
        assert np.mean([row.misfire for row in rows[-80:]]) == pytest.approx(dead, abs=0.2)


@pytest.mark.parametrize("teeth", [180, 182, 183])
def test_without_a_cam_mark_a_miscounted_ring_gear_is_given_its_true_count(teeth):
    tracker, dead = CrankTracker(), Condition(cylinder=3, misfire_rate=1)
    cranks, _ = simulate([(3, {"rpm": 1500, "condition": dead})], V16, speed="teeth")
    track(cranks, replace(V16.engine_type, wheel=Wheel(teeth)), tracker)
    problem = tracker.problem_change("e", 0)
    assert problem is None if teeth == 182 else "wheel = { teeth = 182 }" in problem.message
