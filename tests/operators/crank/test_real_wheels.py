"""Wheels as real engines have them, and a real single-cylinder engine."""

import numpy as np
import pytest

from crankwatch.operators.crank.tracker import CrankTracker
from crankwatch.schemas.config.engine import EngineType, Wheel
from tests.support.cranks import messages, single_cylinder_cycles, track

SIXTY = Wheel(60, (58, 59))


def teeth_at(angles_deg, cylinders=4, turns=75):
    """At 900 rpm, with a firing ripple of 2%."""
    angles = np.radians(np.arange(turns)[:, None] * 360 + angles_deg).ravel()
    angles += np.random.default_rng(0).normal(0, 1e-4, len(angles))
    return 0.01 + (angles + 0.04 / cylinders * np.sin(cylinders / 2 * angles)) / (30 * np.pi)


def problems(cranks, engine_type):
    tracker, found = CrankTracker(), []
    for crank in cranks:
        tracker.push(crank, engine_type)
        found.append(tracker.problem_change("e", crank.t_us))
    return [problem.message for problem in found if problem]


@pytest.mark.parametrize(
    ("wheel", "cylinders"),
    [(Wheel(36, (16, 17, 34, 35)), 6), (Wheel(60, (28, 29, 58, 59)), 4), (Wheel(12, (11,)), 4)],
)
def test_the_firing_ripple_tells_how_often_a_pattern_of_gaps_comes_in_a_turn(wheel, cylinders):
    cranks = messages(teeth_at(np.array(wheel.present) * 360 / wheel.teeth, cylinders))
    rows = track(cranks, EngineType(cylinders=cylinders))
    assert len(rows) >= 36
    assert all(row.rpm == pytest.approx(900, abs=1) and not row.misfire for row in rows)
    assert track(cranks, EngineType()) == []


@pytest.mark.parametrize("angles_deg", [[0, 70, 180, 250], [0, 10, *range(30, 360, 30)]])
def test_a_wheel_that_is_not_recognised_is_asked_for(angles_deg):
    cranks, kind = messages(teeth_at(np.array(angles_deg))), EngineType(cylinders=4)
    (message,) = problems(cranks, kind)
    assert "Describe it with `wheel`" in message
    assert track(cranks, kind) == []


def test_teeth_that_do_not_fit_are_reported_until_they_do():
    wrong, right = teeth_at(np.arange(35) * 10), 5 + teeth_at(np.arange(58) * 6)
    first, second = problems(messages(np.r_[wrong, right]), EngineType(wheel=SIXTY))
    assert "don't fit the `wheel`" in first
    assert second is None


@pytest.mark.parametrize("off_deg", [-5, 3, None])
def test_the_tooth_after_a_gap_may_be_far_off_or_missing(off_deg):
    angles = np.tile(np.arange(58) * 6.0, (75, 1))
    angles[:, 0] += off_deg or 0
    teeth = teeth_at(angles)[1:]
    if off_deg is None:
        teeth = np.delete(teeth, np.arange(10, 70, 3) * 58 - 1)
    rows = track(messages(teeth), EngineType(cylinders=4, wheel=SIXTY))
    assert len(rows) == 37
    assert all(row.contributions is not None and not row.misfire for row in rows[10:-1])


def clips(data, *patterns):
    folder = data / "single-cylinder"
    return single_cylinder_cycles([path for pattern in patterns for path in sorted(folder.glob(pattern))[:4]])


@pytest.mark.parametrize("year", ["2021a", "2024"])
def test_short_clips_of_a_real_single_are_judged_and_show_no_misfire(data, year):
    rows = clips(data, f"{year}_full_load*", f"{year}_half_load*", f"{year}_no_load*")
    assert sum(row.contributions is not None for row in rows) > 110
    assert not any(row.misfire for row in rows)


def test_a_real_single_misfires_once_its_ignition_is_cut(data):
    assert [row.misfire for row in clips(data, "2024_ignition_cut*")][-10:] == [False] * 5 + [True] * 5
