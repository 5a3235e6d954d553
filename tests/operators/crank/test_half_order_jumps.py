import numpy as np
import pytest
from msgspec.structs import replace

from crankwatch.lab.simulator import engine as simulator
from crankwatch.lab.simulator.conditions import Condition
from crankwatch.lab.simulator.designs import V12, V16
from crankwatch.lab.simulator.engine import SimulatedEngine
from tests.support.causes import Watched


def marked(watched):
    return [row.misfire for row in watched.rows if row.table == "cycles"]


def test_a_large_engine_that_misses_one_cycle_in_five_at_light_load_gets_an_alert():
    watched = Watched(SimulatedEngine("e", design=V16, seed=501, sensors=[])).stream(8, rpm=1500, load=0.4)
    watched.stream(30, rpm=1500, load=0.4, condition=Condition(cylinder=3, misfire_rate=0.2))
    assert 0.4 < sum(marked(watched)) / len(watched.engine.misfires) < 1.2
    assert [row.cause for row in watched.alerts()] == ["misfire"]


@pytest.mark.parametrize("design", [V12, V16], ids=["v12", "v16"])
def test_steps_in_load_are_seldom_marked_and_raise_no_alert(design):
    watched = Watched(SimulatedEngine("e", design=design, seed=501, sensors=[]))
    for load in np.random.default_rng(0).uniform(0, 1, 30):
        watched.stream(1.5, rpm=1500, load=load)
    assert np.mean(marked(watched)) < 0.01 and not watched.alerts()


@pytest.mark.parametrize("design", [V12, V16], ids=["v12", "v16"])
@pytest.mark.parametrize("twist_hz", [72, 105])
def test_block_loads_every_few_seconds_raise_no_alert(design, twist_hz, monkeypatch):
    monkeypatch.setattr(simulator, "LOAD_PER_S", 100)
    engine = SimulatedEngine("e", design=replace(design, twist_hz=twist_hz), seed=502, sensors=[])
    watched = Watched(engine, sends_load=False)
    for load in [0.1, 0.9, 0.3, 1] * 5:
        watched.stream(1.7, rpm=1500, load=load)
    assert not watched.alerts()


@pytest.mark.parametrize("speed", ["cam", "teeth"])
@pytest.mark.parametrize(("design", "cylinder"), [(V12, 3), (V16, 7), (V16, 14)], ids=["v12", "v16", "v16 B"])
def test_a_cylinder_that_misses_half_its_cycles_from_the_first_day_gets_an_alert(design, cylinder, speed):
    watched = Watched(SimulatedEngine("e", design=design, seed=503, sensors=[], speed=speed))
    watched.stream(12, rpm=1500, load=0.7, condition=Condition(cylinder=cylinder, misfire_rate=0.5))
    assert [row.cause for row in watched.alerts()] == ["misfire"]
    assert 0.6 < sum(marked(watched)) / len(watched.engine.misfires) < 1.2


def test_with_a_healthy_past_that_cylinder_is_among_the_causes():
    watched = Watched(SimulatedEngine("e", design=V16, seed=503, sensors=[])).stream(15, rpm=1500, load=0.7)
    watched.stream(25, rpm=1500, load=0.7, condition=Condition(cylinder=3, misfire_rate=0.5))
    assert "A3" in {cylinder for cylinder, *_ in watched.causes()}
