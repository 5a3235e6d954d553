"""Gross faults that come at an awkward moment: now and then, beside another, or with a new speed."""

import numpy as np
import pytest
from scipy.signal import iirpeak, lfilter

from crankwatch.schemas.tables.alerts import CauseRow
from tests.support.rig import HOUR, WORSE, Rig

RAISED_CRITICAL = "drift", "raised", "critical"
BURSTS = {"every_s": 600, "cycles": 10}


def engine(unbalance=1.0, knock=0.0, gain=1.0):
    """Order 1 is 2.8 mm/s at 600 rpm. A knock rings at 4 kHz once a cycle, and is `knock` times the rest."""

    def shape(noise):
        angles = 2 * np.pi * np.arange(len(noise)) / len(noise)
        ringing = lfilter(*iirpeak(4000, 30, Rig.RATE), np.arange(len(noise)) == 500)
        rest = np.diff(noise, prepend=0)
        return gain * (rest + 0.25 * unbalance * np.sin(2 * angles) + knock * ringing / ringing.std())

    return shape


@pytest.mark.parametrize("fault", [{"knock": 2.5}, {"unbalance": 4}])
def test_a_fault_in_every_third_burst_is_critical(rig, fault):
    rig.run(5 * HOUR, shape=engine(), **BURSTS)
    for _ in range(4):
        rig.run(600, shape=engine(**fault), **BURSTS)
        assert rig.status.state != "healthy"
        rig.run(1200, shape=engine(), **BURSTS)
    assert rig.events == [RAISED_CRITICAL] and "comes and goes" in rig.alerts[0].message


@pytest.mark.parametrize("cycles", [1, 10])
def test_a_stray_shock_in_every_third_burst_is_not(rig, cycles):
    for n in range(60):
        windows = rig.windows(600, shape=engine(), every_s=600, cycles=cycles)
        if n > 30 and not n % 3:
            windows[0].samples = engine(knock=8)(rig.rng.standard_normal(2560)).astype(np.float32)
        rig.feed(windows)
    assert rig.events == []


def test_a_second_fault_under_a_critical_alert_is_announced_once(rig):
    for fault in {}, {"unbalance": 5}, *[{"unbalance": 5, "knock": knock} for knock in (2.5, 0, 2.5)]:
        rig.run(4 * HOUR, shape=engine(**fault), **BURSTS)
    assert rig.events == [RAISED_CRITICAL, WORSE] and "level rose" in rig.alerts[1].message


def test_unbalance_is_not_certain_when_everything_has_risen(rig):
    for gain in 1, 3:
        rig.run(4 * HOUR, shape=engine(gain=gain), **BURSTS)
    assert rig.events == [RAISED_CRITICAL] and not any(row.certain for row in rig.table(CauseRow))


def test_a_rise_that_an_unknown_load_could_hide_is_not_taken_for_running_in(rig):
    def ringing(hz, gain):
        return lambda noise: noise + gain * lfilter(*iirpeak(hz, 15, Rig.RATE), noise)

    rig.run(5 * HOUR, load=None, shape=ringing(2000, 1.5), **BURSTS)
    rig.run(10 * HOUR, 1.5, load=None, shape=ringing(2400, 3), **BURSTS)
    assert len(rig.alerts) == len(rig.open) == 1


@pytest.mark.parametrize(("gain", "state"), [(1.2**2.5, "healthy"), (2.7, "learning")])
def test_a_level_that_a_new_speed_is_unlikely_to_explain_is_not_learned(rig, gain, state):
    rig.run(5 * HOUR, rpm=1500, **BURSTS)
    rig.run(5 * HOUR, gain, rpm=1800, **BURSTS)
    assert (rig.events, rig.status.state) == ([], state)
    rig.run(2 * HOUR, 1.2**2, rpm=1800, **BURSTS)
    assert state == "healthy" or (rig.events, rig.status.state) == ([], "healthy")


def test_an_escalation_names_the_second_fault_though_the_first_is_larger(rig):
    for fault in {}, {"knock": 25}, {"knock": 25, "unbalance": 4}:
        rig.run(4 * HOUR, shape=engine(**fault), **BURSTS)
    assert rig.events == [RAISED_CRITICAL, WORSE] and "velocity" in rig.alerts[1].message


def test_rocking_after_a_step_in_load_is_no_change_however_often_it_comes(rig):
    for burst in range(60):
        windows = rig.windows(600, shape=engine(), **BURSTS)
        after_s = np.maximum(np.arange(10 * 2560).reshape(10, -1) / rig.RATE - rig.rng.uniform(0.4, 1.5), 0)
        for window, own_s in zip(windows, after_s, strict=True) if burst > 25 and burst % 4 else ():
            window.samples += 1.5 * np.exp(-3 * own_s) * np.sin(2 * np.pi * 7 * own_s)
        rig.feed(windows)
    assert rig.events == []


def test_one_quieter_burst_does_not_settle_the_question_of_a_new_speed(rig):
    rig.run(5 * HOUR, rpm=1500, **BURSTS)
    for seconds, gain in (HOUR, 2.7), (600, 2), (5 * HOUR, 2.7):
        rig.run(seconds, gain, rpm=1800, **BURSTS)
        assert (rig.events, rig.status.state) == ([], "learning")
