"""Inline engines and V8s whose crank twists, as real ones do."""

import pytest
from msgspec.structs import replace

from crankwatch.lab.simulator.conditions import Condition
from crankwatch.lab.simulator.designs import DIESEL
from crankwatch.lab.simulator.engine import SimulatedEngine
from tests.support.causes import Watched
from tests.support.cranks import with_firing

V8 = replace(with_firing(DIESEL, (1, 5, 4, 8, 6, 3, 7, 2)), banks=2)


def watched(design, twist_hz):
    return Watched(SimulatedEngine("e", design=replace(design, twist_hz=twist_hz), seed=twist_hz, sensors=[]))


@pytest.mark.parametrize("design", [DIESEL, V8], ids=["six", "V8"])
@pytest.mark.parametrize("twist_hz", [140, 165])
@pytest.mark.parametrize(("rpm", "load"), [(1500, 0.75), (1800, 0.3)])
def test_twist_is_no_weak_cylinder(design, twist_hz, rpm, load):
    assert watched(design, twist_hz).stream(15, rpm=rpm, load=load).alerts() == []


@pytest.mark.parametrize("rpm", [750, 1100, 1500])
@pytest.mark.parametrize("fuel", [0, 0.6])
def test_a_weak_cylinder_is_found_from_the_first_day_whatever_the_driveline_makes_of_it(rpm, fuel):
    weak = Condition(cylinder=2, fuel_supply=fuel)
    seen = watched(DIESEL, 165).stream(24_000 / rpm, rpm=rpm, load=0.8, condition=weak)
    assert "2" in {cylinder for cylinder, *_ in seen.causes()}


@pytest.mark.parametrize("twist_hz", [150, 165])
def test_twist_does_not_keep_the_alert_of_a_cylinder_that_was_repaired(twist_hz):
    seen = watched(DIESEL, twist_hz).stream(5, rpm=1500, condition=Condition(cylinder=6, misfire_rate=1))
    seen.stream(60, rpm=1500)
    assert (
        [row.cause for row in seen.alerts()] == [row.cause for row in seen.alerts("cleared")] == ["misfire"]
    )


@pytest.mark.parametrize("cylinder", [1, 4, 7])
def test_a_dead_cylinder_that_pushes_less_than_a_wheel_may_err_is_found(cylinder):
    heavy = replace(V8, inertia_kgm2=10)
    seen = watched(heavy, 320).stream(
        6, rpm=1800, load=0.5, condition=Condition(cylinder=cylinder, misfire_rate=1)
    )
    assert [row.cause for row in seen.alerts()] == ["misfire"]
    assert str(cylinder) in {name for name, *_ in seen.causes()} and len(seen.causes()) <= 2


@pytest.mark.parametrize("cylinder", range(1, 7))
def test_the_companion_of_a_cylinder_that_fires_hard_is_never_certain_to_be_dead(cylinder):
    engine = SimulatedEngine("e", seed=cylinder, sensors=[])
    seen = Watched(engine).stream(
        12, rpm=1800, load=0.6, condition=Condition(cylinder=cylinder, fuel_supply=1.5)
    )
    assert (str(cylinder), "combustion", False) in seen.causes() and not any(
        sure for *_, sure in seen.causes()
    )
