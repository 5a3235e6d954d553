"""Backlogs, wrong clocks, jitter and bad readings: the rules of docs/reference/time.md."""

import random
from itertools import chain, pairwise

import numpy as np
import pytest
from msgspec.structs import replace

from crankwatch.lab.simulator.engine import SimulatedEngine
from crankwatch.schemas.packing import pack
from crankwatch.schemas.signals import SECOND, ClockStep, Context, Crank, Frame, Stopped, Window
from tests.support.streams import (
    T0,
    cranks,
    cycle_rows,
    frames,
    keys,
    live,
    merged,
    rows,
    run,
    unbroken,
    windows,
)

DAY_S = 86_400


def signal(seconds, start_s=0, rpm=1200, **options):
    return merged(frames(seconds, start_s=start_s, **options), cranks(seconds - 0.1, rpm, start_s))


def of_kind(out, kind):
    return [event for event in out.pieces if isinstance(event, kind)]


def spans_s(out, table):
    return [((row.start - T0) / SECOND, (row.end - T0) / SECOND) for row in rows(out, table)]


def alerts(out):
    return [(problem.cause, problem.message is not None) for problem in out.problems]


def simulated(seconds, start_s=0, rpm=1500):
    engine = SimulatedEngine("e", seed=rpm, start_us=T0 + start_s * SECOND, speed="cam", rate_hz=6400)
    return list(engine.run(seconds, rpm=rpm)), engine.engine_type


@pytest.mark.parametrize("counted", [True, False])
def test_a_backlog_fills_its_gap(counted):
    parts = [(60, 0, 1200), (120, 180, 1200), (120, 60, 2400)]
    out, _ = run(chain(*(signal(*part, counted=counted) for part in parts)))
    assert sum(window.duration_s for window in out.pieces) == pytest.approx(300, abs=0.11)
    assert {w.rpm for w in out.pieces if 60.2 < (w.start_us - T0) / SECOND < 179.8} == {2400}
    assert spans_s(out, "gaps") == [(60, 180)]
    filled = spans_s(out, "filled_gaps")
    assert len(filled) == 2
    assert filled[0][0] <= 60 < filled[1][0] <= filled[0][1] < filled[1][1] == 180
    assert rows(out, "rejects") == out.problems == []


def bursts(starts_s):
    return [frame for start_s in starts_s for frame in frames(4, start_s=start_s, rpm=600, size=10_240)]


@pytest.mark.parametrize(
    ("earlier_s", "missed", "later"),
    [(range(-300 * DAY_S, 0, DAY_S), 12, 6), ([], 1, 2 * 144), ([], 6, 7 * 144)],
    ids=["after months of longer pauses", "one burst two days later", "an hour a week later"],
)
def test_missed_bursts_can_come_late(earlier_s, missed, later):
    starts_s = [600 * number for number in range(1 + missed + later)]
    sent = bursts([*earlier_s, 0, *starts_s[1 + missed :], *starts_s[1 : 1 + missed]])
    out, _ = run((frame, max(frame.t_us, T0 + starts_s[-1] * SECOND)) for frame in sent)
    assert rows(out, "rejects") == []
    assert sum(window.duration_s for window in out.pieces) == pytest.approx(4 * len(sent))


def test_signal_for_a_forgotten_gap_is_rejected_for_that_reason():
    out, _ = run((frame, T0 + 3 * DAY_S * SECOND) for frame in bursts([*range(0, 3 * DAY_S, 600), 300]))
    (rejected,) = rows(out, "rejects")
    assert "remembers 256 gaps" in rejected.reason


@pytest.mark.parametrize("per_live_message", [1, 7])
def test_a_backlog_between_live_messages_keeps_its_times_and_teeth(per_live_message):
    (new, engine_type), (old, _) = simulated(12), simulated(8, -DAY_S, 1800)
    sent, backlog = new[:90], iter(old)
    for message in new[90:]:
        sent += [message, *(m for _, m in zip(range(per_live_message), backlog, strict=False))]
    out, _ = run([*sent, *backlog], engine_type)
    assert keys(w for w in out.pieces if w.start_us >= T0) == keys(windows(new, engine_type))
    late = [window for window in out.pieces if window.start_us < T0]
    assert sum(window.duration_s for window in late if window.cut == "angle") > 7.5
    assert all(window.rpm == pytest.approx(1800, rel=0.02) for window in late)
    assert len({cycle.start for cycle in cycle_rows(out)}) == len(out.cycles) > 12 * 12.5 + 8 * 15 - 6
    judged_in_steps, _ = run([*sent, *old[len(sent) - len(new) :]], engine_type, every=20, saved=True)
    assert pack(cycle_rows(judged_in_steps)) == pack(cycle_rows(out))


@pytest.mark.parametrize("counted", [True, False])
@pytest.mark.parametrize("step_s", [4, 20.037, 240])
def test_signal_and_speed_go_on_after_a_clock_is_set_back(counted, step_s):
    out, _ = run(live(signal(250, counted=counted)) + live(signal(30, 250, 1320, counted=counted), -step_s))
    (step,) = of_kind(out, ClockStep)
    assert (step.from_us - step.t_us, out.pieces.index(step)) == (round(step_s * SECOND), 2500)
    assert sum(w.duration_s for w in out.pieces[2501:]) == pytest.approx(30, abs=0.15)
    assert {window.rpm for window in out.pieces[2501 + 40 :]} == {1320}
    assert alerts(out) == ([] if counted else [("clock_set_back", True)])
    assert out.rows == []


def test_teeth_go_on_after_a_clock_is_set_back():
    sent, engine_type = simulated(24)
    half = len(sent) // 2
    out, _ = run(live(sent[:half]) + live(sent[half:], -9.013), engine_type)
    assert sorted(step.channel is None for step in of_kind(out, ClockStep)) == [False, True]
    assert len(out.cycles) > 24 * 12.5 - 6
    assert {window.cut for window in of_kind(out, Window)[-100:-2]} == {"angle"}


@pytest.mark.parametrize("counted", [True, False])
def test_a_clock_that_was_ahead_is_corrected_without_an_alert(counted):
    out, _ = run(live(signal(20, counted=counted), 9 * 3600) + live(signal(10, 20, counted=counted)))
    assert out.pieces[200] == ClockStep("e", "x", T0 + 20 * SECOND, T0 + (9 * 3600 + 20) * SECOND)
    assert (len(out.pieces), out.rows, out.problems) == (301, [], [])


def test_older_stamps_that_keep_pace_with_their_arrival_are_a_clock_and_no_backlog():
    parts = [(20, 0, 0), (40, 20, -3600), (10, 60, 0)]
    sent = [
        pair
        for seconds, start_s, clock_s in parts
        for pair in live(signal(seconds, start_s, counted=False), clock_s)
    ]
    out, _ = run(sent)
    assert [step.t_us for step in of_kind(out, ClockStep)] == [T0 + (50 - 3600) * SECOND]
    assert len(of_kind(out, Window)) == 700
    assert alerts(out) == [("clock_set_back", True), ("clock_set_back", False)]


@pytest.mark.parametrize("counted", [True, False])
def test_a_long_resend_is_no_clock_step(counted):
    sent = signal(100, counted=counted)
    out, _ = run(sent + sent[200:] + signal(5, 100, counted=counted))
    assert (len(out.pieces), out.problems) == (1050, [])


@pytest.mark.parametrize("counted", [True, False])
@pytest.mark.parametrize("resent", [slice(100, 1001), slice(100, 300)])
def test_old_repeats_change_no_window_that_waits_for_its_speed(resent, counted):
    sent = merged(frames(60, counted=counted), cranks(60, lambda t: 1500 + 50 * np.sin(9 * t)), 0.2)
    out, _ = run(sent[:1001] + sent[resent] + sent[1001:])
    assert keys(out.pieces) == keys(windows(sent))
    assert not (counted and out.rows)


@pytest.mark.parametrize("seed", range(6))
def test_a_live_resend_in_pieces_and_with_no_index_gives_no_window_twice(seed):
    sent, rng = live(frames(100, rpm=1200, counted=False)), random.Random(seed)
    firsts = [rng.randrange(600) for _ in range(3)]
    again = [(frame, sent[899][1]) for first in firsts for frame, _ in sent[first : first + 45]]
    out, _ = run(sent[:900] + again + sent[900:])
    assert (keys(out.pieces), out.problems) == (keys(run(sent)[0].pieces), [])


@pytest.mark.parametrize("speed", [2, 100])
def test_a_resend_of_very_old_signal_with_no_index_gives_no_window_twice(speed):
    sent = live(frames(1500, rpm=1200, counted=False, rate=400, size=200), 0.1)
    again = [(frame, sent[2900][1] + n * SECOND // 2 // speed) for n, (frame, _) in enumerate(sent[9:2900])]
    rest = [(frame, again[-1][1]) for frame, _ in sent[2900:]]
    out, _ = run(sent[:2900] + again + rest, every=50)
    assert (len(out.pieces), out.problems) == (15_000, [])


def test_a_clock_that_is_set_far_back_with_no_index_loses_nothing():
    old, new = (frames(*span, rpm=1200, counted=False) for span in [(400,), (20,)])
    out, _ = run(live(old) + [(replace(f, samples=-f.samples), at + 400 * SECOND) for f, at in live(new)])
    assert (len(of_kind(out, Window)), len(of_kind(out, ClockStep)), out.rows) == (4200, 1, [])


def test_a_resend_of_very_old_teeth_gives_no_cycle_twice():
    edges_s = np.arange(40) / 80
    teeth = [Crank("e", T0 + n * SECOND // 2, 1200.0, teeth_s=edges_s) for n in range(3000)]
    sent = live(teeth)
    out, _ = run(sent + [(crank, sent[-1][1]) for crank in teeth[9:]])
    assert (len(out.cycles), out.pieces) == (len(run(sent)[0].cycles), []) and out.cycles


def test_a_resend_longer_than_the_memory_of_repeats_changes_no_cycle():
    sent, engine_type = simulated(40)
    teeth = [message for message in sent if isinstance(message, Crank)]
    out, _ = run(teeth[:352] + teeth[20:352] + teeth[352:], engine_type)
    assert [cycle.start for cycle in cycle_rows(out)] == [
        cycle.start for cycle in cycle_rows(run(teeth, engine_type)[0])
    ]


def test_resent_teeth_give_no_second_cycles():
    sent, engine_type = simulated(40)
    teeth = [message for message in sent if isinstance(message, Crank)]
    out, _ = run(teeth + teeth, engine_type)
    assert (len(out.cycles), out.pieces) == (len(run(teeth, engine_type)[0].cycles), [])


@pytest.mark.parametrize("at", [0, 1, 50, 99])
def test_one_frame_dated_tomorrow_is_not_analysed(at):
    sent = live(frames(10, rpm=1200))
    sent[at][0].t_us += DAY_S * SECOND
    out, _ = run(sent)
    assert (len(out.pieces), max(w.start_us for w in out.pieces) < T0 + 10 * SECOND) == (99, True)
    assert len(rows(out, "rejects")) == (at < 99)  # the last one waits for the next


def test_a_fast_replay_may_run_into_the_future():
    assert len(windows([frames(0.1, start_s=600 * burst, rpm=1200)[0] for burst in range(5)])) == 5


@pytest.mark.parametrize("at_once", [False, True])
@pytest.mark.parametrize("counted", [True, False])
def test_each_boot_of_an_unset_clock_is_dated_by_arrival(counted, at_once):
    sent = []
    for start_s, rpm in [(0, 1200), (40, 2400)]:
        sent += live(signal(10, start_s, rpm, counted=counted), 3 - start_s - T0 // SECOND)
    sent[150:150] = sent[20:40]  # repeats are no reboot
    sent += live(signal(5, 50.2, 2400, counted=counted))
    out, _ = run([message for message, _ in sent] if at_once else sent)
    assert [round(window.rpm / 1200) for window in out.pieces] == [1] * 100 + [2] * 300
    assert (np.diff([window.start_us for window in out.pieces]) > 0).all()
    assert out.pieces[100].start_us - T0 == pytest.approx((11 if at_once else 40) * SECOND, abs=0.2 * SECOND)
    assert alerts(out) == [("clock_unset", True), ("clock_unset", False)]


def test_a_sensor_that_boots_for_each_burst_is_dated_by_arrival():
    sent = [
        pair for s in (0, 600, 1200) for pair in live(frames(1, start_s=s, rpm=1200), 2 - s - T0 // SECOND)
    ]
    assert [round((w.start_us - T0) / SECOND) for w in windows(sent)[::10]] == [0, 600, 1200]


def test_uptime_in_milliseconds_is_not_dated_into_the_future():
    sent = [replace(f, t_us=(f.t_us - T0 + 52 * SECOND) * 1000) for f in frames(4, rpm=1500, counted=False)]
    out, _ = run(sent)
    assert (len(out.pieces), out.pieces[-1].start_us < T0 + 4 * SECOND) == (50, True)
    assert "time_unit" in out.problems[0].message


JITTERS = {
    "20 ms": lambda chance: chance.uniform(-0.02, 0.02),
    "50 ms": lambda chance: chance.uniform(-0.05, 0.05),
    "normal": lambda chance: chance.gauss(0, 0.03),
    "delays": lambda chance: chance.expovariate(1 / 0.02),
    "rare delays": lambda chance: 0.08 * (chance.random() < 0.03),
}


@pytest.mark.parametrize("jitter", JITTERS)
@pytest.mark.parametrize(("size", "counted"), [(64, False), (256, False), (256, True), (2560, False)])
def test_stamps_that_jitter_give_one_signal(jitter, size, counted):
    sent, chance = frames(30, rpm=1600, counted=counted, size=size), random.Random(size)
    for frame in sent:
        frame.t_us += round(JITTERS[jitter](chance) * SECOND)
    for earlier, frame in pairwise(sent if "delays" in jitter else []):  # frames queue behind a delayed one
        frame.t_us = max(frame.t_us, earlier.t_us + 100)
    out, _ = run(sent)
    assert (len(out.pieces), out.rows, out.problems) == (400, [], [])
    assert unbroken(out.pieces)


def test_a_lost_frame_is_a_gap_despite_jitter():
    sent, chance = frames(30, rpm=1600, counted=False), random.Random(0)
    for frame in sent:
        frame.t_us += chance.randint(-30_000, 30_000)
    del sent[200], sent[100:103]
    out, _ = run(sent)
    np.testing.assert_allclose(spans_s(out, "gaps"), [(10, 10.3), (20, 20.1)], atol=0.03)
    assert unbroken(out.pieces)


def in_whole_seconds(sent):
    return [(replace(f, t_us=f.t_us // SECOND * SECOND), arrival_us) for f, arrival_us in live(sent, 0.37)]


@pytest.mark.parametrize(
    ("size", "true_rate"), [(26, 2560), (256, 2560), (256, 2600), (1280, 2560), (2560, 2585), (3277, 2560)]
)
def test_whole_seconds_with_no_index_give_one_signal(size, true_rate):
    sent = frames(size / 8, rpm=1200, counted=False, size=size, true_rate=true_rate)
    stamped = in_whole_seconds(sent)
    out, _ = run(stamped[:50] + stamped[40:], every=40, saved=True)
    assert (unbroken(out.pieces), out.rows, out.problems) == (True, [], [])
    assert out.pieces[-1].samples[-1] > sent[-1].samples[-1] - 262
    assert max(abs((w.start_us - T0) / SECOND - w.samples[0] / true_rate) for w in out.pieces) < 2


@pytest.mark.parametrize("counted", [True, False])
@pytest.mark.parametrize("shift_us", [-99_609, -T0 + 5 * SECOND], ids=["last sample", "uptime"])
def test_whole_seconds_may_date_the_last_sample_or_count_from_a_boot(counted, shift_us):
    sent = in_whole_seconds(frames(20, rpm=1200, counted=counted))
    out, _ = run([(replace(frame, t_us=frame.t_us + shift_us), at) for frame, at in sent])
    assert (len(out.pieces), unbroken(out.pieces), out.rows) == (200, True, [])


def test_whole_seconds_with_no_index_keep_bursts_and_lost_frames_apart():
    bursts = [f for start_s in (0, 60.3, 120.9) for f in frames(2, start_s=start_s, rpm=1500, counted=False)]
    out, _ = run(in_whole_seconds(bursts))
    assert (len(out.pieces), unbroken(out.pieces), len(out.rows)) == (75, True, 2)
    lossy = frames(10, rpm=1500, counted=False)
    del lossy[47:57]
    assert spans_s(run(in_whole_seconds(lossy))[0], "gaps") == [(4.7, 6)]


def test_whole_seconds_with_too_much_signal_name_the_cause():
    out, _ = run(in_whole_seconds(frames(20, rpm=1200, counted=False, rate=1280, true_rate=2560)))
    assert {"a `rate` that is too low" in row.reason for row in out.rows} == {True}
    long, _ = run(frames(40, rpm=1200, counted=False, rate=1280, true_rate=2560, size=2560))
    assert (alerts(long), len(long.pieces[-1].samples)) == ([("rate", True)], pytest.approx(256, abs=4))


def test_index_may_count_frames():
    sent = [replace(frame, index=number) for number, frame in enumerate(frames(12, rpm=1500))]
    assert len(windows(sent)) == 150
    del sent[60:62]
    assert [gap.lost_samples for gap in run(sent)[0].rows] == [512]


@pytest.mark.parametrize("counted", [True, False])
@pytest.mark.parametrize("stated_hz", [1280, 5120])
def test_a_rate_that_is_far_off_is_named_until_it_is_put_right(stated_hz, counted):
    wrong = frames(20, rpm=1200, counted=counted, rate=stated_hz, true_rate=2560)
    out, _ = run(wrong + frames(10, start_s=20, rpm=1200, counted=counted))
    assert alerts(out) == [("rate", True), ("rate", False)]
    assert f"states {stated_hz:,} Hz, but its timestamps show 2,560 Hz" in out.problems[0].message
    if counted or stated_hz < 2560:  # otherwise it may pause after each frame
        assert [len(window.samples) for window in out.pieces] == [256] * 300


def test_bursts_and_dead_time_are_no_wrong_rate():
    for period_s in (0.13, 1, 600):
        sent = [frames(0.1, start_s=period_s * n, rpm=1200, counted=False)[0] for n in range(50)]
        out, _ = run(live(sent))
        assert (len(out.pieces), out.problems) == (50, [])


@pytest.mark.parametrize(("rate", "window_s"), [(25.6, None), (25_600, 0.001)])
def test_a_frame_of_too_many_windows_is_refused(rate, window_s):
    out, _ = run([Frame("e", "x", T0, rate, np.zeros(2**20, "f4"), window_s=window_s)])
    assert (out.pieces, ["`rate`" in row.reason for row in out.rows]) == ([], [True])


@pytest.mark.parametrize("offset_us", [0, 30_000])
@pytest.mark.parametrize("controller_first", [True, False])
def test_controller_and_tooth_counter_both_count(offset_us, controller_first):
    sent, engine_type = simulated(10)
    sent = [replace(m, rpm=None, load=None) if isinstance(m, Crank) else m for m in sent]
    controller = [Crank("e", T0 + s * SECOND + offset_us, 1500.0, 0.8) for s in range(11)]
    both = merged(controller, sent) if controller_first else merged(sent, controller)
    out, _ = run(both, engine_type)
    assert len(out.cycles) == len(run(sent, engine_type)[0].cycles) > 120
    assert {(window.cut, window.load) for window in out.pieces[10:-2]} == {("angle", 0.8)}


@pytest.mark.parametrize("bad", [[8191.875], [0.0], [3000.0, 2100.0]])
@pytest.mark.parametrize("source", ["frames", "crank", "context"])
def test_an_impossible_speed_is_dropped_alone(source, bad):
    vibration = frames(20, rpm=1200 if source == "frames" else None)
    speed = {"frames": [], "crank": cranks(20, 1200)}.get(
        source, [Context("e", T0 + s * SECOND, 1200.0) for s in range(21)]
    )
    for message, rpm in zip(speed[len(speed) // 2 :] or vibration[100:], bad, strict=False):
        message.rpm = rpm
    out, _ = run(merged(vibration, speed))
    assert [window.rpm for window in out.pieces] == [1200] * 200
    assert ["impossible" in row.reason for row in out.rows] == [True] * len(bad)


def test_an_impossible_first_speed_is_dropped():
    own, speed = frames(5, rpm=1200), cranks(5, 1200)
    own[0].rpm = speed[0].rpm = 8191.875
    assert [w.rpm for w in windows(own) + windows(merged(frames(5), speed))] == [1200] * 100


def test_a_sudden_speed_that_lasts_is_believed():
    out, _ = run(merged(frames(15), cranks(15, lambda t: [1200, 2400, 0][min(int(t / 5), 2)])))
    assert {1200, 2400} <= {window.rpm for window in of_kind(out, Window)}
    assert (len(of_kind(out, Stopped)) >= 5, out.rows) == (True, [])
