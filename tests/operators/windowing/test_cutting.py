import random

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from crankwatch.lab.simulator.engine import SimulatedEngine
from crankwatch.operators.windowing.quality import inspect
from crankwatch.schemas.config.engine import EngineType
from crankwatch.schemas.packing import pack
from crankwatch.schemas.signals import SECOND, Context, Crank, Frame, Stopped, Window
from tests.support.streams import T0, cranks, frames, keys, merged, rows, run, unbroken, windows


@given(
    st.floats(300, 7000),
    st.sampled_from([2, 4]),
    st.sampled_from([2560, 10_000, 44_100]),
    st.integers(100, 9000),
)
def test_windows_are_one_cycle_long_and_tile_the_signal(rpm, strokes, rate, size):
    sent = frames(1, rpm=rpm, rate=rate, size=size)
    found, cycle = windows(sent, EngineType(strokes)), 30 * strokes / rpm * rate
    assert all(abs(len(window.samples) - cycle) <= 1 for window in found)
    joined = np.concatenate([window.samples for window in found])
    assert (joined == np.arange(len(joined))).all()
    assert len(sent) * size - len(joined) <= cycle + 1
    assert all(
        abs(window.start_us - T0 - window.samples[0] * SECOND / rate) <= SECOND / rate for window in found
    )


def test_windows_follow_a_changing_speed():
    found = windows(merged(frames(10), cranks(10, lambda t: 700 + 150 * t)))
    starts_s = np.array([window.start_us - T0 for window in found]) / SECOND
    turns = (700 * starts_s + 75 * starts_s**2) / 60
    np.testing.assert_allclose(np.diff(turns), 2, rtol=1e-3)
    assert {window.load for window in found} == {0.5}


@given(st.floats(-10, 10), st.integers(1, 400), st.integers(0, 99), st.booleans())
def test_skew_disorder_repeats_and_batching_change_nothing(lag_s, every, seed, counted):
    vibration, speed = frames(12, counted=counted), cranks(12, lambda t: 1500 + 200 * np.sin(t))
    chance = random.Random(seed)
    sent = merged(vibration, speed, lag_s)
    sent = [m for _, m in sorted(enumerate(sent), key=lambda pair: pair[0] + chance.uniform(0, 15))]
    for at in sorted(chance.sample(range(len(sent)), 20), reverse=True):
        sent.insert(at + chance.randint(1, 60), sent[at])
    out, _ = run(sent, every=every, saved=every > 50)
    assert keys(out.pieces) == keys(windows(merged(vibration, speed)))
    assert out.rows == []


@pytest.mark.parametrize("counted", [True, False])
def test_no_window_spans_a_lost_frame_and_the_gap_is_recorded(counted):
    sent = frames(10, rpm=1600, counted=counted)
    del sent[50]
    out, _ = run(sent)
    assert unbroken(out.pieces)
    assert len(out.pieces) == 66 + 65
    (gap,) = out.rows
    assert (gap.start - T0, gap.end - T0, gap.lost_samples) == (
        5_000_000,
        5_100_000,
        256 if counted else None,
    )


def test_a_frame_too_late_to_be_put_in_order_is_still_analysed():
    sent = frames(10, rpm=3000)
    sent.append(sent.pop(20))
    found = windows(sent)
    assert unbroken(found)
    assert any(window.samples[0] == pytest.approx(20 * 256, abs=1) for window in found)


def test_contiguous_signal_with_a_speed_is_cut_at_once():
    assert len(windows(merged(frames(6), cranks(6, 1200)), flush=False)) == 60


def test_with_no_speed_windows_have_a_fixed_length_and_say_so():
    found = windows(frames(20), flush=False)
    assert [(w.cut, w.rpm, len(w.samples)) for w in found] == [("fixed", None, 256)] * 200


def test_one_speed_reading_holds():
    assert {w.rpm for w in windows([Crank("e", T0, 1500.0), *frames(40)], flush=False)} == {1500}


@pytest.mark.parametrize("lag_s", [-8, 0, 8])
@pytest.mark.parametrize("own_rpm", [None, 1200])
def test_context_reaches_windows_whenever_it_arrives(own_rpm, lag_s):
    first = Context("e", T0, coolant_c=40.0, kw=0.0)
    readings = [Context("e", T0 + s * SECOND, kw=10.0 * s, coolant_c=40.0 + s) for s in range(1, 31)]
    speeds = [] if own_rpm else [Context("e", T0 + s * SECOND, rpm=1200.0) for s in range(31)]
    sent = [first, *merged(frames(30, rpm=own_rpm), readings + speeds, lag_s)]
    found = windows(sent, EngineType(rated_kw=400))
    assert [(w.rpm, w.load, w.coolant_c) for w in found] == [
        (1200, n // 10 / 40, 40 + n // 10) for n in range(300)
    ]


def test_context_holds_for_five_minutes():
    found = windows(
        [Context("e", T0, load=0.7, coolant_c=80.0), *frames(310, rpm=120, size=2560)], flush=False
    )
    assert [(w.load, w.coolant_c) for w in found] == [(0.7, 80)] * 301 + [(None, None)] * 9


def test_slow_context_does_not_delay_windows():
    readings = [Context("e", T0 + s * SECOND, load=0.7) for s in (0, 60)]
    assert len(windows(merged(frames(65, rpm=1200), readings), flush=False)) == 650


def test_signal_of_a_standing_engine_is_sampled_once_a_second():
    events = run(frames(10, rpm=0))[0].pieces
    assert [(e.t_us - T0, e.window.cut, e.window.rpm, len(e.window.samples)) for e in events] == [
        (s * SECOND, "fixed", None, 256) for s in range(10)
    ]


def test_a_standing_engine_that_sends_only_speed_is_reported_once_a_second():
    assert [event.t_us - T0 for event in run(cranks(6, 0))[0].pieces] == [s * SECOND for s in (3, 4, 5, 6)]


def test_channels_are_cut_apart():
    both = windows(merged(frames(5) + frames(5, channel="y", rate=5120), cranks(5, 1200)))
    assert [len(w.samples) for w in both if w.channel == "x"] == [256] * 50
    assert [len(w.samples) for w in both if w.channel == "y"] == [512] * 50


@pytest.mark.parametrize("counter", ["none", "of sent samples", "of all samples"])
def test_every_whole_cycle_of_each_burst_is_analysed(counter):
    sent = []
    for burst, rpm in enumerate([1200, 1800, 1500]):
        vibration = frames(2, start_s=600 * burst, counted=counter != "none")
        for number, frame in enumerate(vibration if counter == "of sent samples" else []):
            frame.index = (20 * burst + number) * 256
        sent += vibration + cranks(1.9, rpm, 600 * burst + 0.05)
    found = windows(sent)
    assert [window.rpm for window in found] == [1200] * 20 + [1800] * 30 + [1500] * 25
    assert unbroken(found)


@pytest.mark.parametrize("stamps", ["jitter", "jitter and counter", "whole seconds and counter"])
def test_rough_timestamps_give_one_continuous_signal(stamps):
    sent, chance = frames(60, start_s=0.3, rpm=1600, counted="counter" in stamps), random.Random(1)
    for frame in sent:
        frame.t_us += chance.randint(-2000, 2000) if "jitter" in stamps else -(frame.t_us % SECOND)
    out, _ = run(sent)
    assert [len(window.samples) for window in out.pieces] == [192] * 800
    assert out.rows == []


@pytest.mark.parametrize("jitter_us", [0, 2000])
def test_a_wrong_sample_rate_is_measured(jitter_us):
    sent, chance = frames(30, rpm=1600, rate=25_600, true_rate=26_746, size=2560), random.Random(1)
    for frame in sent:
        frame.t_us += chance.randint(-jitter_us, jitter_us)
    found = windows(sent)
    np.testing.assert_allclose(
        [len(w.samples) for w in found], 0.075 * 26_746, rtol=0.005 if jitter_us else 0.001
    )
    assert (found[-1].rate_hz, found[-1].stated_rate_hz) == (pytest.approx(26_746, rel=0.001), 25_600)


@pytest.mark.parametrize("year", [1970, 2099])
@pytest.mark.parametrize("at", [0, 1, 50, 51])
def test_one_wildly_dated_message_costs_only_itself(year, at):
    sent = merged(frames(10), cranks(10, 1200))
    sent[at].t_us = (year - 1970) * 365 * 86_400 * SECOND
    out, _ = run(sent)
    assert len(out.pieces) == 100 - isinstance(sent[at], Frame)
    assert all(0 <= window.start_us - T0 < 10 * SECOND and window.rpm == 1200 for window in out.pieces)
    assert ["year" in reject.reason for reject in rows(out, "rejects")] == [True]


@pytest.mark.parametrize("jump_s", [0, 3600, -3600, 40 * 365 * 86_400])
def test_the_stream_goes_on_after_a_reboot_resets_counter_and_clock(jump_s):
    after = frames(5, rpm=1200)
    for frame in after:
        frame.t_us += (5 + jump_s) * SECOND
    assert len(windows(frames(5, rpm=1200) + after)) == 100


def test_new_signal_for_a_time_already_analysed_is_refused_aloud():
    again = frames(1, rpm=1200, counted=False)
    for frame in again:
        frame.samples = -frame.samples
    out, _ = run(frames(5, rpm=1200, counted=False) + again)
    assert len(out.pieces) == 50
    assert ["set back" in reject.reason for reject in out.rows] == [True] * 10


def test_old_bursts_sent_again_give_no_second_rows():
    sent = [frame for burst in range(100) for frame in frames(0.1, start_s=10 * burst, rpm=1200)]
    assert len(windows(sent + sent)) == 100


@pytest.mark.parametrize(("rpm", "cuts"), [(0, set()), (0.3, set()), (90_000, {"fixed"})])
def test_absurd_speeds_are_a_standstill_or_a_bad_reading(rpm, cuts):
    out, windower = run(frames(120, rpm=rpm), flush=False)
    assert {event.cut for event in out.pieces if isinstance(event, Window)} == cuts
    assert any(isinstance(event, Stopped) for event in out.pieces) == (rpm < 1)
    assert bool(out.rows) == (rpm > 1)
    assert len(pack(windower)) < 10_000


def test_a_stop_between_bursts_is_told_even_in_a_backlog():
    speed = cranks(30, lambda t: 0 if 10 < t < 15 else 1200)
    events = run(merged(frames(5) + frames(5, start_s=20), speed), every=10_000)[0].pieces
    assert [at for at, event in enumerate(events) if isinstance(event, Stopped)] == [50]


@pytest.mark.parametrize(("signal_s", "rpm"), [(600, 1600), (0, 0)])
def test_state_stays_small_on_a_long_stream(signal_s, rpm):
    _, windower = run(merged(frames(signal_s), cranks(600, rpm)), flush=False)
    assert len(pack(windower)) < 8_000


@pytest.mark.parametrize(("level", "cut"), [("rpm", "cycle"), ("teeth", "cycle"), ("cam", "angle")])
def test_each_level_of_speed_gives_the_same_windows_whenever_it_arrives(level, cut):
    engine = SimulatedEngine("e", seed=1, start_us=T0, speed=level)
    sent = [*engine.run(4, rpm=1300), *engine.run(4, rpm=2000)]
    found = windows(sent, engine.engine_type)
    assert {window.cut for window in found[10:-2]} == {cut}
    assert sum(window.duration_s for window in found) > 7.7
    assert all(window.duration_s == pytest.approx(120 / window.rpm, abs=1e-4) for window in found)
    for lag_s in (-4, 4):
        assert keys(windows(merged(sent, [], lag_s), engine.engine_type)) == keys(found)


def test_the_end_of_a_burst_does_not_keep_the_burst_in_memory():
    _, windower = run(frames(10, rpm=1234), every=1000)
    (rest,) = windower.channels["x"].runs[0].chunks
    assert 0 < len(rest) < 256 and rest.base is None


def test_quality():
    noise = np.random.default_rng(0).normal(5, 2, 1920).astype("f4")
    tone = np.sin(np.arange(1920) * np.pi / 8).astype("f4")
    assert inspect(noise) == (pytest.approx(noise.std()), "ok")
    assert [inspect(samples)[1] for samples in (tone, noise.round())] == ["ok", "ok"]
    assert inspect(noise.clip(None, 9))[1] == "clipped"
    assert inspect(np.full(500, 9.81, "f4")) == (0, "flat")
    for bad in (np.nan, np.inf, 1e30):
        assert inspect(np.append(noise, np.float32(bad))) == (None, "invalid")
