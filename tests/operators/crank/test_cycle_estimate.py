import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from crankwatch.operators.crank.cycle_estimate import estimate_speed
from crankwatch.schemas.config.engine import EngineType

RATE, RANGE = 10_000, (1000, 2600)


def knocks(rpm, strengths, turns=2, seed=0):
    """Two seconds of noise that swells at each cylinder's firing."""
    firings = np.arange(2 * RATE) / RATE * rpm / 60 / turns * len(strengths)
    swell = np.take(strengths, firings.astype(int), mode="wrap") * np.exp(-12 * (firings % 1))
    return np.random.default_rng(seed).normal(size=2 * RATE) * (swell + 0.03)


@settings(max_examples=25)
@given(st.floats(*RANGE), st.sampled_from([2, 4]), st.sampled_from([1e-4, 1, 1e3]))
def test_finds_any_speed_in_the_range(rpm, strokes, scale):
    signal = scale * knocks(rpm, [1, 0.4, 0.1, 0.2], strokes // 2)
    assert estimate_speed(signal, RATE, RANGE, EngineType(strokes)).rpm == pytest.approx(rpm, rel=0.003)


def test_cylinders_that_sound_alike_leave_it_unsure():
    estimate = estimate_speed(knocks(1500, [1] * 6), RATE, RANGE, EngineType())
    assert estimate.rpm is None
    assert pytest.approx(1500, rel=0.003) in estimate.candidates


def test_one_firing_of_a_twin_is_not_taken_for_its_cycle():
    signal, twin = knocks(1200, [1, 1]), EngineType(cylinders=2)
    assert estimate_speed(signal, RATE, RANGE, twin).rpm is None
    assert estimate_speed(signal, RATE, (1000, 1400), twin).rpm == pytest.approx(1200, rel=0.003)


@pytest.mark.parametrize(
    "signal",
    [
        *np.random.default_rng(1).normal(size=(5, 2 * RATE)),
        np.zeros(2 * RATE),
        np.full(2 * RATE, np.nan),
        np.sin(np.arange(2 * RATE) / RATE * 2 * np.pi * 50),
        knocks(1500, [1])[:2000],
    ],
)
def test_no_speed_is_made_up(signal):
    assert estimate_speed(signal, RATE, RANGE, EngineType()).rpm is None
