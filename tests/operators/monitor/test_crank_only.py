import numpy as np
import pytest

from crankwatch.operators.pipeline import Pipeline
from crankwatch.schemas.config.fleet_file import load_fleet
from crankwatch.schemas.signals import SECOND, Crank
from crankwatch.schemas.tables.alerts import StatusRow

T0 = 1_800_000_000 * SECOND
FLEET = """
[types.four]
firing_order = [1, 3, 4, 2]
wheel = {teeth = 60, missing = [58, 59]}
tdc_deg = 114
[engines.declared]
type = "four"
alerts = {has_vibration = false}
[engines.undeclared]
type = "four"
"""
DEGREES = np.array([6.0 * tooth + 360 * turn for turn in (0, 1) for tooth in range(58)])
TEETH_S = (DEGREES + 0.5 * np.cos(np.radians(2 * (DEGREES - 114))) + 1) / 720 * 0.2


@pytest.fixture
def states(tmp_path):
    def run(engine, *stages, batch=5):
        """A stage is what is sent, and for how many seconds. Gives each state with its second."""
        (tmp_path / "fleet.toml").write_text(FLEET)
        pipeline, rows = Pipeline(load_fleet(tmp_path / "fleet.toml")), []
        for step, kind in enumerate(kind for kind, seconds in stages for _ in range(5 * seconds)):
            t_us = T0 + step * SECOND // 5
            teeth = {"teeth_s": TEETH_S, "cam_s": np.array([0.195])} if kind == "teeth" else {}
            if kind != "nothing":
                pipeline.push(Crank(engine, t_us, 0 if kind == "stop" else 600, 0.8, **teeth), t_us)
            if step % batch == batch - 1:
                rows += pipeline.tick(t_us, batch / 5)
        return [(row.state, (row.time - T0) // SECOND) for row in rows if type(row) is StatusRow]

    return run


def names(states):
    return [state for state, _ in states]


def test_an_engine_that_should_have_vibration_is_learning_without_it(states):
    assert states("undeclared", ("teeth", 20)) == [("learning", 11)]


def test_it_is_healthy_only_while_its_crank_is_judged(states):
    assert names(states("declared", ("rpm", 20))) == ["learning"]
    assert names(states("declared", ("teeth", 35), ("rpm", 70)))[-2:] == ["healthy", "bad_sensor"]


@pytest.mark.parametrize("engine", ["declared", "undeclared"])
def test_teeth_that_stop_are_a_sensor_alert_until_they_return(states, engine):
    before = "healthy" if engine == "declared" else "learning"
    seen = states(engine, ("teeth", 35), ("rpm", 70), ("teeth", 10))
    assert names(seen)[-3:] == [before, "bad_sensor", before] and 95 <= seen[-2][1] <= 98


def test_teeth_that_come_in_bursts_or_end_with_a_stop_are_not_missed(states):
    stages = [("teeth", 4), ("rpm", 100)] * 3 + [("teeth", 40), ("stop", 400), ("teeth", 5)]
    assert "bad_sensor" not in names(states("declared", *stages))


@pytest.mark.parametrize("batch", [5, 100])
def test_it_stops_and_starts_again(states, batch):
    seen = states("declared", ("teeth", 22), ("stop", 12), ("teeth", 26), batch=batch)
    assert (names(seen).count("healthy"), seen[-1][0]) == (2, "healthy")
    assert 22 <= dict(seen)["stopped"] <= 24


def test_it_is_healthy_again_after_it_was_offline(states):
    seen = states("declared", ("teeth", 35), ("nothing", 70), ("teeth", 10))
    assert names(seen)[-3:] == ["healthy", "offline", "healthy"]


def test_its_state_is_written_only_when_it_changes(states):
    assert names(states("declared", ("teeth", 400))).count("healthy") == 1
