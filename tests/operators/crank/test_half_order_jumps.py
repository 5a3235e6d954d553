import numpy as np
import pytest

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
