"""Stamps of whole seconds with no `index`: jitter and drift are no gap, and a loss is one."""

from itertools import product

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from msgspec.structs import replace

from crankwatch.schemas.packing import pack
from crankwatch.schemas.signals import SECOND, ClockStep, Window
from tests.support.streams import RATE, T0, frames, keys, rows, run, unbroken

ERRORS_S = {
    "none": lambda chance, count: np.zeros(count),
    "10 ms": lambda chance, count: chance.normal(0, 0.01, count),
    "150 ms": lambda chance, count: chance.uniform(0, 0.15, count),
    "late": lambda chance, count: 0.3 * (chance.random(count) < 0.02),
}
JITTERS = [*ERRORS_S, "150 ms, queued", "late, queued"]
PHASES_S = (0, 0.37, 0.95)
seeded = settings(max_examples=40, derandomize=True, deadline=None)


def stamped(seconds, start_s=0.37, jitter="none", *, slow=0.0, size=256, seed=0):
    """Frames of one second's cycles, with their arrival. A queued frame is no earlier than the one before."""
    sent = frames(seconds, rpm=120, counted=False, size=size)
    true_s = start_s + np.arange(len(sent)) * size / RATE * (1 + slow)
    stamps_s = true_s + ERRORS_S[jitter.removesuffix(", queued")](np.random.default_rng(seed), len(sent))
    if "queued" in jitter:
        stamps_s = np.maximum.accumulate(stamps_s)
    return [
        (replace(frame, t_us=T0 + int(stamp_s // 1) * SECOND), T0 + round((t_s + 1) * SECOND))
        for frame, stamp_s, t_s in zip(sent, stamps_s, true_s, strict=True)
    ]


def assert_one_signal(out, seconds):
    assert (out.rows, out.problems) == ([], [])
    analysed = np.concatenate([window.samples for window in out.pieces])
    assert (analysed == np.arange(len(analysed))).all() and len(analysed) > (seconds - 1.2) * RATE


@pytest.mark.parametrize("jitter", JITTERS)
@pytest.mark.parametrize("size", [64, 256, 820, 3277])
def test_jitter_gives_one_signal_at_the_stated_rate(size, jitter):
    for seed, phase_s in enumerate(PHASES_S):
        out, _ = run(stamped(60, phase_s, jitter, size=size, seed=seed), every=50)
        assert_one_signal(out, 60)
        assert {window.rate_hz for window in out.pieces} == {RATE}


@pytest.mark.parametrize("seconds", [[0, 1, 1, 1], [1, 0, 0, 1], [1, 0, 1, 1]])
def test_the_first_stamps_may_fall_on_either_side_of_a_second(seconds):
    sent = stamped(10, 0.9 if seconds[0] == 0 else 0.7)
    for (frame, _), second in zip(sent, seconds, strict=False):
        frame.t_us = T0 + second * SECOND
    assert_one_signal(run(sent)[0], 10)


def test_a_late_stamp_at_the_end_is_no_gap():
    sent = stamped(9.8, 0)
    sent[-1][0].t_us += SECOND
    assert_one_signal(run(sent)[0], 9.8)


@pytest.mark.parametrize(
    ("slow", "jitter"),
    [
        *product([-0.03, -0.002, 0.002, 0.01, 0.03], ["none", "150 ms", "late"]),
        (-0.09, "none"),
        (0.09, "none"),
    ],
)
def test_a_sample_clock_that_is_off_is_followed(slow, jitter):
    seconds = 400 if abs(slow) < 0.01 else 150
    out, _ = run(stamped(seconds, 0.37, jitter, slow=slow), every=50)
    assert_one_signal(out, seconds)
    assert out.pieces[-1].rate_hz == pytest.approx(RATE / (1 + slow), rel=0.001 + abs(slow) / 50)
    true_s = [0.37 + window.samples[0] / RATE * (1 + slow) for window in out.pieces]
    np.testing.assert_allclose([(window.start_us - T0) / SECOND for window in out.pieces], true_s, atol=1.5)


@pytest.mark.parametrize("slow", [-1e-4, 1e-4])
def test_a_small_error_of_the_sample_clock_never_adds_up_to_a_gap(slow):
    assert_one_signal(run(stamped(2400, slow=slow), every=500)[0], 2400)


@seeded
@given(
    st.sampled_from(JITTERS), st.floats(0, 1), st.integers(30, 150), st.integers(0, 30), st.integers(0, 99)
)
def test_a_loss_is_one_gap(jitter, phase_s, at, more, seed):
    sent, count = stamped(25, phase_s, jitter, seed=seed), more + (3 if jitter == "none" else 6)
    del sent[at : at + count]
    (gap,) = run(sent)[0].rows
    assert (gap.start - T0) / SECOND == pytest.approx(at / 10, abs=1.01)
    assert (gap.end - gap.start) / SECOND == pytest.approx(count / 10, abs=1.01)


@pytest.mark.parametrize("at", range(100, 110))
def test_no_window_spans_a_loss_of_a_second(at):
    sent = stamped(20)
    del sent[at : at + 10]
    out, _ = run(sent)
    assert (len(out.rows), unbroken(out.pieces)) == (1, True)


@pytest.mark.parametrize("phase_s", PHASES_S)
@pytest.mark.parametrize(("burst", "pause"), [(30, 4), (20, 6), (20, 10), (5, 20), (1, 9), (1, 600), (50, 3)])
def test_each_pause_between_bursts_is_a_gap(burst, pause, phase_s):
    sent = stamped(8 * (burst + pause) / 10, phase_s)
    out, _ = run(pair for number, pair in enumerate(sent) if number % (burst + pause) < burst)
    assert [row.table for row in out.rows] == ["gaps"] * 7


def test_frames_of_a_second_are_put_in_order():
    sent = stamped(20, size=RATE)
    sent[0], sent[1], sent[9], sent[10] = sent[1], sent[0], sent[10], sent[9]
    assert_one_signal(run(sent)[0], 20)


def test_a_frame_that_comes_seconds_late_costs_no_other():
    sent = stamped(20)
    sent.insert(100, sent.pop(80))
    out, _ = run(sent)
    assert [row.table for row in out.rows] == ["rejects"]


@pytest.mark.parametrize("jitter", JITTERS)
def test_a_backlog_may_come_between_live_frames(jitter):
    new, old = stamped(30, jitter=jitter), stamped(20, -3600.4, jitter, seed=1)
    mixed = [
        pair for live, (frame, _) in zip(new[100:], old, strict=True) for pair in (live, (frame, live[1]))
    ]
    out, _ = run(new[:100] + mixed)
    assert (len(out.pieces), unbroken(out.pieces), rows(out, "rejects")) == (50, True, [])


@pytest.mark.parametrize("step_s", [5, 240])
def test_signal_goes_on_after_a_clock_is_set_back(step_s):
    sent = stamped(280, jitter="150 ms")
    for frame, _ in sent[2500:]:
        frame.t_us -= step_s * SECOND
    out, _ = run(sent, every=50)
    assert [type(piece) for piece in out.pieces] == [Window] * 250 + [ClockStep] + [Window] * 30
    assert out.rows == []


def test_frames_that_wait_are_kept_when_the_stamps_become_fine():
    sent = stamped(10, 0)[:58] + [(frame, T0) for frame in frames(10, rpm=120, counted=False)[58:]]
    sent[57][0].t_us += SECOND
    assert_one_signal(run(sent)[0], 10)


@seeded
@given(
    st.sampled_from(JITTERS),
    st.floats(-0.05, 0.05),
    st.lists(st.tuples(st.integers(0, 150), st.integers(1, 25)), max_size=3),
    st.lists(st.integers(1, 150), max_size=5),
    st.integers(1, 40),
)
def test_repeats_batches_and_restarts_change_nothing(jitter, slow, losses, repeats, every):
    sent = stamped(25, 0.9, jitter, slow=slow, seed=every)
    for at, count in losses:
        del sent[at : at + count]
    expected, _ = run(sent)
    for at in repeats:
        sent[at:at] = sent[max(at - 12, 0) : at]
    out, _ = run(sent, every=every, saved=True)
    assert (keys(out.pieces), pack(out.rows)) == (keys(expected.pieces), pack(expected.rows))
