import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from river.drift import PageHinkley

from crankwatch.operators.conditions import Conditions
from crankwatch.operators.monitor import detector
from crankwatch.operators.monitor.baseline import Baseline
from crankwatch.schemas.signals import SECOND


def surface(rpm, load):
    return np.array([20 * np.log10(rpm / 1500) + 3 * load**2, np.sin(4 * load)])


@settings(max_examples=10)
@given(st.integers(0, 1000))
def test_a_smooth_surface_is_learned_and_doubted_more_away_from_it(seed):
    rng, baseline = np.random.default_rng(seed), Baseline.new(np.ones(2))
    for block in range(400):
        at = Conditions(2 * block * SECOND, rng.uniform(1400, 1600), rng.uniform(0.3, 0.9))
        baseline.learn(at, surface(at.rpm, at.load) + 0.1 * rng.standard_normal(2))
    inside, outside = (baseline.expect(Conditions(at.time_us, rpm, 0.55)) for rpm in (1520, 2000))
    assert inside.normal + baseline.drift == pytest.approx(surface(1520, 0.55), abs=0.2)
    assert outside.recent_doubt > 3 * inside.recent_doubt


def test_wear_ends_up_in_the_drift_and_not_in_what_is_normal():
    baseline = Baseline.new(np.ones(1))
    for hour in range(1000):
        baseline.learn(
            at := Conditions(hour * 3600 * SECOND, 1500, 0.5 + 0.3 * (hour % 2)), np.array([hour / 100])
        )
    assert (baseline.expect(at).normal[0], baseline.drift[0]) == pytest.approx((0, 10), abs=0.2)


def test_the_saved_detector_fires_when_an_unbroken_one_does():
    scores = np.abs(np.random.default_rng(0).normal(0.2, 0.15, 300) + np.linspace(0, 1, 300) ** 4)
    ours = detector.ChangeDetector()
    unbroken = PageHinkley(0, detector.TOLERANCE, 9 * detector.EVIDENCE_A_BLOCK, alpha=1, mode="up")
    for step, score in enumerate(scores):
        unbroken.update(score)
        assert ours.add(score, 9, step) == unbroken.drift_detected
        if unbroken.drift_detected:
            break
    assert 150 < ours.onset_us < step < 299
