from functools import cache

import numpy as np
import pytest
from msgspec.structs import asdict, replace

from crankwatch.common.errors import InputError
from crankwatch.lab.simulator.conditions import Condition
from crankwatch.lab.simulator.designs import DIESEL
from crankwatch.lab.simulator.engine import SimulatedEngine
from crankwatch.operators.crank.angles import BINS, bin_angles, energy_by_angle
from crankwatch.operators.crank.events import locate_change
from crankwatch.operators.windowing.windower import cut_windows
from crankwatch.schemas.config.fleet_file import Engine, Fleet, TypeSettings
from crankwatch.schemas.signals import Window

SIX = DIESEL.engine_type


@cache
def energies(condition):
    """Before and after the condition begins."""
    engine = SimulatedEngine("e", seed=11)
    fleet = Fleet(types={"t": TypeSettings(**asdict(SIX))}, engines={"e": Engine("t")})
    runs = [
        list(cut_windows(engine.run(3, condition=state), fleet))[2:-1] for state in (Condition(), condition)
    ]
    return [energy_by_angle(windows) for windows in reversed(runs)]


@pytest.mark.parametrize("size", [181, 1707, 1920])
def test_a_tone_keeps_its_mean_square_and_a_click_its_angle(size):
    tone = np.sin(2 * np.pi * round(6000 * size / 25_600) * np.arange(size) / size)
    click = np.arange(size) == size // 3
    first, second = (
        energy_by_angle([Window("e", "a", 0, 25_600, x.astype("f4"), cut="angle")]) for x in (tone, click)
    )
    assert np.allclose(first[2], 0.5, rtol=0.02)
    assert bin_angles(BINS, 720)[second[2].argmax()] == pytest.approx(210, abs=3)


@pytest.mark.parametrize("cylinder", range(1, 7))
def test_a_wide_clearance_is_put_on_its_cylinders_valves(cylinder):
    change = locate_change(*energies(Condition(cylinder=cylinder, clearance_mm=0.1)), SIX)
    assert str(change) in {f"cylinder {cylinder}, {valve} valve closing" for valve in ("intake", "exhaust")}


@pytest.mark.parametrize("cylinder", [1, 2, 3])
def test_a_dead_cylinder_is_put_on_its_combustion(cylinder):
    change = locate_change(*energies(Condition(cylinder=cylinder, misfire_rate=1)), SIX)
    assert str(change) == f"cylinder {cylinder}, combustion"


def test_a_fault_of_the_whole_engine_names_no_cylinder():
    change = locate_change(*energies(Condition(rail_bar=-400)), SIX)
    assert change.events == ()


def test_a_sound_engine_shows_no_change_at_any_gain():
    now, before = energies(Condition())
    assert all(locate_change(gain * now, before, SIX) is None for gain in (1e-4, 1, 1000))
    assert locate_change(before, before, SIX) is None


def test_without_valve_timing_only_the_angle_is_given():
    change = locate_change(*energies(Condition(cylinder=1, clearance_mm=0.1)), replace(SIX, valves=None))
    assert change.events == ()
    assert min(abs(change.angle_deg - closes) for closes in (385, 565)) < 10


def test_windows_without_a_known_angle_are_refused():
    with pytest.raises(InputError, match="cam mark"):
        energy_by_angle([Window("e", "a", 0, 25_600, np.ones(1920, "f4"), cut="cycle")])
