import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from crankwatch.operators.crank.angles import BINS, WIDE_MODES, bin_angles, cycle_energy
from crankwatch.operators.events.alignment import align
from crankwatch.operators.events.gates import find_gates
from crankwatch.operators.events.lines import LEAST_DB, strongest_line
from crankwatch.operators.events.measuring import Gate, measure, rise
from crankwatch.schemas.config.engine import EngineType
from tests.support.causes import changed_impacts, envelopes_of, halves

GATE = [Gate(0, "intake_valve", 200.0, 12, 2)]


def ringing(angle_deg, gain=1.0, cycles=20, seed=0, noise=0.03):
    """An impact that rings at 6 kHz, in cycles of 1,500 rpm."""
    after_s = np.maximum(np.arange(2048) / 25_600 - (angle_deg + 30) / 9000, 0)
    impact = gain * np.sin(2 * np.pi * 6000 * after_s) * np.exp(-after_s / 6e-4)
    signal = impact + noise * np.random.default_rng(seed).standard_normal((cycles, 2048))
    return envelopes_of(signal.astype("f4"), 25_600)


@settings(max_examples=20)
@given(moved_deg=st.floats(-4, 4), louder_db=st.floats(-6, 20))
def test_an_impact_that_moves_and_grows_is_measured_in_degrees_and_decibels(moved_deg, louder_db):
    before, after = (
        measure(e, GATE, 720) for e in (ringing(200), ringing(200 + moved_deg, 10 ** (louder_db / 20)))
    )
    assert after.angle_deg - before.angle_deg == pytest.approx(moved_deg, abs=0.2)
    assert after.strength_db - before.strength_db == pytest.approx(louder_db, abs=0.7)


@pytest.mark.parametrize("moved_deg", [-10, -8, 8, 10])
def test_a_valve_near_the_edge_of_its_gate_keeps_its_strength(moved_deg):
    before, after = (measure(ringing(200 + by_deg), GATE, 720) for by_deg in (0, moved_deg))
    assert after.strength_db == pytest.approx(before.strength_db, abs=0.7)


@pytest.mark.parametrize(("size", "rate_hz"), [(1931, 25_600), (523, 12_800), (9000, 51_200)])
def test_the_energy_by_angle_is_that_of_plain_filters(size, rate_hz):
    samples = np.random.default_rng(size).laplace(size=size).astype("f4")
    lines, centers_hz = np.arange(1, size // 2 + 1), np.array(WIDE_MODES.centers_hz)[:, None]
    weights = 1 / (
        WIDE_MODES.alpha * ((lines * rate_hz / size - centers_hz) / WIDE_MODES.rate_hz) ** 2 + 1e-9
    )
    near = abs(lines - np.rint(centers_hz * size / rate_hz) + 0.5) < BINS
    modes = np.fft.rfft(samples, norm="forward")[1:] * near * weights / (1 + weights.sum(axis=0))
    points = modes @ np.exp(2j * np.pi * np.outer(lines, np.arange(2 * BINS) + 0.5) / (2 * BINS))
    expected = (abs(points) ** 2).reshape(-1, BINS, 2).sum(axis=2)
    assert cycle_energy(samples, rate_hz, WIDE_MODES) == pytest.approx(expected, rel=1e-3, abs=1e-7)


def test_an_event_is_the_middle_and_the_size_of_its_rise():
    envelopes, offsets_deg = ringing(202), bin_angles(BINS, 720) - 200
    weights = rise(envelopes.mean(axis=0))[2].clip(0) ** 2 * np.clip((12 - abs(offsets_deg)) / 3.6, 0, 1)
    events = measure(envelopes, GATE, 720)
    assert events.angle_deg == pytest.approx([np.average(offsets_deg, weights=weights)], abs=1e-4)
    assert events.strength_db == pytest.approx([10 * np.log10(weights.sum() / 2.5)], abs=1e-4)


def test_the_errors_are_those_of_repeated_measurements():
    angles, angle_errors, strengths, strength_errors = np.array(
        [measure(ringing(200, seed=seed, noise=0.15), GATE, 720) for seed in range(40)]
    )[..., 0].T
    assert angle_errors.mean() == pytest.approx(angles.std(), rel=0.35)
    assert strength_errors.mean() == pytest.approx(strengths.std(), rel=0.35)


@pytest.mark.parametrize("noise", [0, 1])
def test_noise_and_silence_hold_no_event_that_repeats(noise):
    envelopes = align(ringing(0, gain=0, noise=noise))
    gates = GATE + find_gates(envelopes, EngineType(), phased=False)
    assert measure(envelopes, gates, 720).repeats.mean() < 0.2


def test_a_train_of_impacts_gives_its_rate_and_a_swinging_level_gives_none():
    rng, along = np.random.default_rng(0), np.arange(20 * 360).reshape(20, 1, 360) / 360
    noise = rng.rayleigh(size=(20, 4, 360)) * (1 + 5 * (along % 0.25 < 0.02))
    per_cycle, height_db = strongest_line(noise + 3 * (along * 7.3 % 1 < 0.1))
    assert per_cycle == pytest.approx(7.3)
    assert height_db > LEAST_DB > strongest_line(noise ** (1 + 0.5 * np.sin(2 * np.pi * 0.25 * along)))[1]


@pytest.mark.parametrize("per_cycle", [3.1, 6.07, 7.12, 8.93, 14.6])
def test_a_train_beside_a_harmonic_of_the_cycle_gives_its_own_rate_and_no_multiple(per_cycle):
    rng, along = np.random.default_rng(0), np.arange(20 * 360).reshape(20, 1, 360) / 360
    envelopes = rng.rayleigh(size=(20, 4, 360)) + 6 * (along * per_cycle % 1 < 0.1)
    assert strongest_line(envelopes)[0] == pytest.approx(per_cycle, abs=0.05)


def test_the_beat_of_two_tones_is_no_train_of_impacts():
    time_s = np.arange(20 * 2048) / 25_600
    tones = np.sin(2 * np.pi * 1500 * time_s) + np.sin(2 * np.pi * 1591 * time_s)
    signal = tones + np.random.default_rng(0).normal(0, 0.3, len(time_s))
    assert strongest_line(envelopes_of(signal.astype("f4").reshape(20, -1), 25_600))[1] < LEAST_DB


@pytest.mark.usefixtures("data")
@pytest.mark.parametrize("rpm", [1500, 1800, 2300])
def test_the_halves_of_a_real_recording_agree_where_its_events_repeat(rpm):
    first, second = halves(rpm, 0)
    assert (first.repeats & second.repeats).sum() >= 10
    assert np.sqrt(np.mean((first.angle_deg - second.angle_deg) ** 2)) < 1
    assert np.sqrt(np.mean((first.strength_db - second.strength_db) ** 2)) < 1
    assert all(half.repeats.mean() < 0.5 for channel in (3, 4) for half in halves(rpm, channel))


@pytest.mark.usefixtures("data")
def test_a_real_impact_that_is_moved_or_raised_is_measured():
    assert np.mean(np.abs(changed_impacts(1800, 3, 0)[0] - 3) < 1) > 0.8
    assert np.mean(np.abs(changed_impacts(1800, 0, 3)[1] - 3) < 1) > 0.8
