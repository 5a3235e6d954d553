"""A weak cylinder on a V engine, from the crank alone."""

from functools import cache

import pytest
from msgspec.structs import replace

from crankwatch.lab.simulator.conditions import Condition
from crankwatch.lab.simulator.designs import V12
from crankwatch.lab.simulator.engine import SimulatedEngine
from crankwatch.schemas.signals import Context
from crankwatch.schemas.tables.alerts import ActionRow
from crankwatch.storage.engine_states import pack_engine, unpack_engine
from tests.support.causes import Watched

DUTY = {"rpm": 1500, "load": 0.8}
WEAK = Condition(cylinder=8, fuel_supply=0.75)


@cache
def learned(twist_hz=V12.twist_hz):
    watched = Watched(SimulatedEngine("e", design=replace(V12, twist_hz=twist_hz), seed=2, sensors=[]))
    return watched.stream(6, rpm=1500, load=0.1).stream(10, **DUTY)


@pytest.mark.parametrize("supply", [0.75, 1.25])
def test_it_is_among_at_most_two_and_no_other_is_certain(supply):
    causes = learned().fork().bursts(12, condition=replace(WEAK, fuel_supply=supply), **DUTY).causes()
    assert "B2" in {cylinder for cylinder, *_ in causes}
    assert len(causes) <= 2
    assert {cylinder for cylinder, _, certain in causes if certain} <= {"B2"}


def test_a_stiff_crank_gives_the_companion_too():
    watched = learned(None).fork().stream(24, condition=WEAK, **DUTY)
    assert watched.causes() == {("B2", "combustion", False), ("B5", "combustion", False)}
    assert "B2 is weak, or cylinder B5 fires hard" in watched.alerts()[0].message


def test_new_loads_and_speeds_are_no_fault():
    watched = learned().fork()
    for rpm, load in (1500, 0.4), (1540, 1), (1800, 1):
        watched.stream(20, rpm=rpm, load=load)
    assert not learned().alerts() + watched.alerts()


def test_the_load_may_come_from_the_controller():
    watched = learned().fork()
    watched.sends_load = False
    for _ in range(24):
        watched.feed([Context("e", watched.engine.now_us, load=0.8)]).stream(1, condition=WEAK, **DUTY)
    assert watched.alerts()


def test_it_outlasts_a_restart_and_a_reset_accepts_it():
    watched = learned().fork().stream(12, condition=WEAK, **DUTY)
    watched.pipeline.engines["e"] = unpack_engine(pack_engine(watched.pipeline.engines["e"]))
    assert len(watched.stream(12, condition=WEAK, **DUTY).alerts()) == 1
    watched.rows = watched.pipeline.apply(ActionRow("e", watched.engine.now_us, "a", "reset"))
    assert not watched.stream(24, condition=WEAK, **DUTY).alerts()


def test_a_cylinder_that_misses_every_other_cycle_does_not_hide_in_its_own_scatter():
    watched = learned().fork().stream(24, condition=Condition(cylinder=8, misfire_rate=0.5), **DUTY)
    assert "B2" in {cylinder for cylinder, *_ in watched.causes()}
