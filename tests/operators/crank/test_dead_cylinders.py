"""Dead cylinders that make no narrow dip: two neighbours in the firing order, and one of a V-twin."""

import pytest

from crankwatch.lab.simulator.conditions import Condition
from crankwatch.lab.simulator.designs import DIESEL, PETROL, V16
from crankwatch.lab.simulator.engine import SimulatedEngine
from crankwatch.schemas.tables.crank import CycleRow
from tests.support.causes import Watched
from tests.support.cranks import simulate, track, with_firing

EIGHT = with_firing(DIESEL, (1, 5, 4, 2, 6, 3, 7, 8))
V90, V45 = (with_firing(PETROL, (1, 2), (0, second_deg)) for second_deg in (270, 315))


def watch(design, speed="cam"):
    engine = SimulatedEngine("e", design=design, seed=1, sensors=[], speed=speed, rate_hz=12_800)
    return Watched(engine, sends_load=False)


def dead(cylinder):
    return Condition(cylinder=cylinder, misfire_rate=1)


def last_verdicts(watched):
    return {
        (row.misfire, row.cylinder) for row in [r for r in watched.rows if isinstance(r, CycleRow)][-10:-1]
    }


def certain(watched):
    return {cylinder for cylinder, _, is_certain in watched.causes() if is_certain and cylinder}


@pytest.mark.parametrize(
    ("design", "cylinders", "rpm", "healthy_s", "speed"),
    [
        (PETROL, (3, 4), 2400, 0, "cam"),
        (PETROL, (2, 1), 2400, 1, "teeth"),
        (DIESEL, (4, 1), 1700, 0, "cam"),
        (EIGHT, (6, 3), 900, 4, "cam"),
        (V16, (16, 6), 1500, 3, "cam"),
    ],
)
def test_two_dead_neighbours_are_a_misfire_of_no_other_cylinder(design, cylinders, rpm, healthy_s, speed):
    watched = watch(design, speed).stream(healthy_s, rpm=rpm, load=0.7)
    watched.stream(140 * 120 / rpm, rpm=rpm, load=0.7, condition=dead(cylinders)).finish()
    assert any("misfire" in alert.message for alert in watched.alerts())
    assert all(misfire for misfire, _ in last_verdicts(watched))
    assert certain(watched) <= {design.engine_type.cylinder_names[number - 1] for number in cylinders}


@pytest.mark.parametrize(("cylinder", "speed", "named"), [(1, "cam", 1), (2, "cam", 2), (2, "teeth", None)])
def test_a_v_twin_with_a_cylinder_that_never_fired(cylinder, speed, named):
    watched = watch(V90, speed).stream(4, rpm=3000, load=0.5, condition=dead(cylinder)).finish()
    assert len(watched.alerts()) == 1
    assert last_verdicts(watched) == {(True, named)}


@pytest.mark.parametrize("cylinder", [1, 2])
def test_a_cylinder_of_a_narrow_v_twin_stays_dead_at_another_speed_until_it_fires_again(cylinder):
    watched = watch(V45).stream(2, rpm=3000, load=0.6)
    assert not watched.alerts()
    watched.stream(6, rpm=3000, load=0.6, condition=dead(cylinder))
    watched.stream(3, rpm=3600, load=0.1, condition=dead(cylinder))
    assert (last_verdicts(watched), certain(watched)) == ({(True, cylinder)}, {str(cylinder)})
    assert last_verdicts(watched.stream(5, rpm=3000, load=0.6)) == {(False, None)}


@pytest.mark.parametrize("design", [V90, V45], ids=["90", "45"])
def test_a_healthy_v_twin_has_no_dead_cylinder_where_its_coupling_rings(design):
    duties = [(1650, 1), (1650, 0), (900, 0.1)]
    cranks, _ = simulate([(6, {"rpm": rpm, "load": load}) for rpm, load in duties], design, rate_hz=12_800)
    assert not any(row.misfire for row in track(cranks, design.engine_type))
