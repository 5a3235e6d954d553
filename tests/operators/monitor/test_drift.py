import re

import numpy as np
import pytest
from scipy.signal import iirpeak, lfilter

from crankwatch.lab.simulator.engine import SimulatedEngine
from crankwatch.operators.windowing.windower import cut_windows
from crankwatch.schemas.config.fleet_file import load_fleet
from crankwatch.schemas.packing import pack
from crankwatch.schemas.signals import SECOND
from crankwatch.schemas.tables.alerts import AlertRow, CauseRow, MeasureRow, ShiftRow, StatusRow, WaveformRow
from tests.support.rig import DAY, HOUR, RAISED, WORSE, Rig

CRITICAL = {"drift/change": "critical"}


def test_a_change_is_told_once_with_its_size_its_onset_and_both_waveforms(rig):
    healthy = rig.run(180)
    assert len([window for window in rig.kept if window.start_us > healthy[-300].start]) < 15
    onset_us = rig.now_us
    changed = rig.run(120, 1.55)
    assert rig.events == [RAISED]
    (alert,) = rig.alerts
    assert 0 < alert.time - onset_us < 20 * SECOND
    assert abs(alert.since - onset_us) <= 4 * SECOND
    assert "changed suddenly: the overall level rose by 5" in alert.message
    (level,) = [row for row in rig.table(ShiftRow) if row.measure == "overall level"]
    assert level.value / level.baseline == pytest.approx(1.55, rel=0.03)
    kept = {row.role: row for row in rig.table(WaveformRow)}
    assert (kept["baseline"].start, kept["alert"].alert) == (alert.baseline, alert.id)
    assert kept["alert"].samples.std() > 1.4 * kept["baseline"].samples.std()
    assert healthy[0].health is None and healthy[-1].health > 0.8 > 0.5 > changed[-1].health
    assert len([window for window in rig.kept if 0 <= window.start_us - alert.time < 12 * SECOND]) == 60
    assert rig.states == ["learning", "healthy", "alerting"]


def test_severity_follows_the_size_and_an_alert_clears_only_after_a_long_calm(rig):
    for seconds, gain in (120, 1), (60, 1.55), (30, 2.2), (30, 1):
        rig.run(seconds, gain)
    assert rig.events == [RAISED, WORSE] and rig.open == CRITICAL
    rig.run(90, 1.45)
    assert rig.open == {"drift/change": "warning"} and "rose by 4" in rig.table(AlertRow)[-1].message
    rig.run(80)
    assert rig.open == {} and len({row.id for row in rig.alerts}) == 1


def test_a_critical_engine_that_doubles_again_is_announced_again(rig):
    for seconds, gain in (60, 1), (60, 2), (60, 2.5), (60, 5):
        rig.run(seconds, gain)
    assert [severity for *_, severity in rig.events] == ["critical"] * 2
    assert "5.0 times" in rig.alerts[-1].message
    openings = [alert.message.partition(":")[0] for alert in rig.alerts]
    assert openings == ["Vibration has changed suddenly", "Vibration is getting worse"]


def test_the_figures_follow_a_level_that_rises_after_surges(rig):
    rig.run(10 * HOUR, every_s=600, cycles=8)
    for gain in [1, 1, 1, 2.2] * 4 + [2.2] * 8 + [3.3] * 12:
        rig.run(600, gain, every_s=600, cycles=8)
    assert [severity for *_, severity in rig.events] == ["critical"]
    assert "3.3 times" in rig.table(AlertRow)[-1].message


@pytest.mark.parametrize(("gains", "days"), [((3, 9), 0), ((1.6, 4), 0), ((2, 3, 4.5, 7), 3)])
def test_no_rate_is_given_for_a_level_that_has_stepped_and_stays(rig, gains, days):
    for gain in 1, *gains:
        rig.run(36 * HOUR + days * DAY * (gain == gains[-1]), gain, every_s=600, cycles=2)
    latest = rig.table(AlertRow)[-1]
    assert latest.event == "updated" and "present rate" not in latest.message


def test_a_level_that_goes_up_and_then_below_where_it_began_is_noticed_both_times(rig):
    for gain in 1, 2, 0.5:
        rig.run(90, gain)
    raised = [row.message for row in rig.alerts if row.event == "raised"]
    assert len(raised) == 2 and "level rose" in raised[0] and "level fell" in raised[1]


def test_a_band_that_rises_is_named_and_its_alert_stays(rig):
    tone = np.sin(2 * np.pi * 1000 * np.arange(2560) / rig.RATE)
    rig.run(120)
    rig.run(600, shape=lambda samples: 0.8 * samples + 1.1 * tone)
    assert len(rig.alerts) == len(rig.open) == 1 and "around 1 kHz rose" in rig.alerts[0].message


def test_a_message_follows_the_overall_level_while_another_measure_leads(rig):
    tone = 3 * np.sin(2 * np.pi * 1000 * np.arange(2560) / rig.RATE)
    rig.run(120)
    for gain in 1, 2.5:
        rig.run(90, gain, shape=lambda samples: samples + tone)
    first, *_, latest = (float(re.search(r"to ([\d.]+) m/s²", row.message)[1]) for row in rig.table(AlertRow))
    assert (first, latest) == pytest.approx((2.46, 3.78), rel=0.1)


def ringing_at(hz, gain=1.5):
    return lambda samples: samples + gain * lfilter(*iirpeak(hz, 15, Rig.RATE), samples)


@pytest.mark.parametrize(("hours", "settles"), [(4, True), (30, False)])
def test_a_resonance_that_moves_is_a_warning_which_settles_only_while_running_in(rig, hours, settles):
    rig.run(hours * HOUR, shape=ringing_at(2000), every_s=600, cycles=4)
    rig.run(8 * HOUR, shape=ringing_at(2400), every_s=600, cycles=4)
    assert "shape of the spectrum" in rig.alerts[0].message
    assert rig.events == [RAISED] + [("drift", "cleared", "warning")] * settles


def firing_of_twelve(samples):
    angles = 2 * np.pi * 12 * np.arange(len(samples)) / len(samples)
    return samples + sum(2 * np.cos(harmonic * angles + harmonic**2) for harmonic in range(3, 12))


@pytest.mark.parametrize("blocks", [3, 5, 15])
def test_harmonics_that_move_with_the_speed_are_no_change_of_shape(rig, blocks):
    rig.run(70, rpm=1500, shape=firing_of_twelve)
    for rpm in np.linspace(1500, 1800, blocks + 1):
        rig.run(2, rpm=rpm, shape=firing_of_twelve)
    rig.run(60, rpm=1800, shape=firing_of_twelve)
    assert (rig.events, rig.status.state) == ([], "healthy")
    rig.run(40, rpm=1800, shape=lambda samples: firing_of_twelve(ringing_at(3000, 3)(samples)))
    assert rig.events == [RAISED] and "shape of the spectrum" in rig.alerts[0].message


def test_a_slow_fall_is_settling(rig):
    rig.run(30 * DAY, (1, 0.3), every_s=HOUR)
    assert (rig.events, rig.status.state) == ([], "healthy")


@pytest.mark.parametrize("seconds", [100, 2000])
def test_a_negligible_shift_never_alerts_and_state_stays_small(rig, seconds):
    rig.run(60)
    rig.run(seconds, 1.1)
    assert rig.events == [] and len(pack(rig.monitor)) < 32_000


def test_a_passing_disturbance_is_no_change(rig):
    for seconds, gain in (90, 1), (5, 6), (60, 1):
        rig.run(seconds, gain)
    assert rig.events == []


def test_a_fault_that_comes_and_goes_is_critical_and_stays_so(rig):
    rig.run(5 * HOUR, every_s=600)
    for _ in range(4):
        rig.run(600, 10, every_s=600)
        assert rig.status.state != "healthy"
        rig.run(3 * HOUR, every_s=600)
    assert rig.events == [("drift", "raised", "critical")] and "comes and goes" in rig.alerts[0].message
    rig.run(20 * HOUR, every_s=600)
    assert rig.open == {}


def test_without_a_speed_an_idling_engine_is_neither_judged_nor_learned(rig):
    for gain, state in (1, "healthy"), (0.35, "learning"), (1, "healthy"):
        rig.run(60, gain, rpm=None, load=None)
        assert (rig.events, rig.status.state) == ([], state)


def test_wear_that_takes_weeks_is_not_learned_away_and_its_end_is_foretold(rig):
    start_us = rig.now_us
    for gain in np.geomspace(1, 2.2, 42):
        rig.run(DAY, gain, every_s=HOUR, cycles=3)
    assert rig.events == [RAISED, WORSE] and "changed slowly" in rig.alerts[0].message
    warned, critical = ((row.time - start_us) / SECOND / HOUR for row in rig.alerts)
    doubles, soonest, latest = (
        float(word) for word in rig.alerts[0].message.split("doubles")[1].split()[:14] if word.isdigit()
    )
    assert doubles == pytest.approx(41 * 24 * np.log(2) / np.log(2.2), rel=0.2)
    assert soonest < critical - warned < latest


def test_a_fault_that_grows_during_the_first_warm_up_is_not_taken_for_it(rig):
    rig.run(HOUR, (1, 4), every_s=10)
    assert rig.open == CRITICAL


@pytest.mark.parametrize("change", [{"rpm": 576}, {"load": 0.9}])
def test_a_fault_that_comes_with_a_new_speed_or_load_is_critical(rig, change):
    rig.run(60)
    rig.run(20, 4, **change)
    assert rig.open == CRITICAL


@pytest.mark.parametrize(("growth", "alerts"), [(2, True), (1, False)])
def test_a_fault_is_told_from_a_load_that_climbs_for_weeks(rig, growth, alerts):
    rig.run(42 * DAY, (1, 1.6 * growth), load=(0.3, 0.95), every_s=HOUR, cycles=2)
    assert bool(rig.open) == bool(rig.alerts) == alerts


@pytest.mark.parametrize("growth", [1, 1.12])
def test_a_standby_set_is_judged_across_tests_from_cold_at_other_loads(rig, growth):
    for week, load in enumerate(rig.rng.uniform(0.2, 1, 10)):
        rig.stand(7 * DAY)
        rig.run(60, np.array([1.35, 1.25]) * (0.6 + 0.6 * load) * growth**week, load=load)
    assert bool(rig.open) == bool(rig.alerts) == (growth > 1)


@pytest.mark.parametrize("stop_seen", [False, True])
def test_one_burst_a_test_is_judged_against_earlier_tests(rig, stop_seen):
    for gain in 1, 1.1, 0.95, 1.05, 1, 3:
        assert rig.events == []
        states = rig.states
        if stop_seen:
            rig.stand(0)
        rig.now_us += 7 * DAY * SECOND
        rig.run(2, gain)
    assert "healthy" in states and rig.open == CRITICAL


@pytest.mark.parametrize("rpm", [600, None])
def test_snapshots_learn_in_minutes_and_through_an_empty_day(rig, rpm):
    rig.run(90, rpm=rpm, every_s=10)
    rig.now_us += DAY * SECOND
    rig.run(90, rpm=rpm, every_s=10)
    assert rig.status.state == "healthy"
    rig.run(70, 2.5, rpm=rpm, every_s=10)
    assert rig.open == CRITICAL


def test_an_engine_that_sends_no_load_gets_a_baseline_and_is_judged(rig):
    rig.run(30, load=None)
    assert rig.status.state == "healthy"
    rig.run(20, 2.5, load=None)
    assert rig.open == CRITICAL


def test_the_baseline_follows_speed_and_load(rig):
    for gain, rpm, load in [(1, 600, 0.8), (3, 900, 0.8), (0.55, 600, 0.2)] * 2:
        rig.run(40, gain, rpm, load)
    assert rig.events == []
    rig.run(40, 1.1, 600, 0.2)
    assert rig.open == CRITICAL


def test_far_from_all_that_was_seen_an_engine_is_not_called_healthy(rig):
    rig.run(60)
    rig.run(4, rpm=1500)
    assert any("does not cover this speed" in (row.evidence or "") for row in rig.table(StatusRow))


def test_wider_margins_do_not_clear_an_alert(rig):
    rig.run(60)
    rig.run(30, 1.6)
    rig.run(100, 1.8, rpm=700)
    rig.stand(DAY)
    rig.run(100, 1.6)
    assert rig.events == [RAISED]


def test_a_start_is_neither_learned_nor_alarmed_on(rig):
    for _ in range(3):
        rig.stand(600)
        rig.run(9, 4)
        rig.run(50)
    assert rig.events == []
    assert rig.states[:7] == ["stopped", "starting", "learning", "healthy", "stopped", "starting", "healthy"]


def test_without_a_speed_the_level_tells_a_standstill_and_only_a_user_erases_the_baseline(rig):
    for seconds, gain in (50, 0.01), (10, 1), (10, 0.01), (50, 1), (50, 0.01), (50, 1):
        rig.run(seconds, gain, rpm=None, load=None)
    assert rig.events == [] and rig.states[-3:] == ["stopped", "starting", "healthy"]
    rig.run(30, 25, rpm=None, load=None)
    assert rig.open == CRITICAL


@pytest.mark.parametrize("load", [0.8, None])
def test_unbalance_is_critical_by_its_velocity_and_is_named_with_current_figures(rig, load):
    turn = np.sin(2 * np.pi * 2 * np.arange(2560) / 2560)  # 0.25 m/s² of it is 2.8 mm/s
    for amplitude, days in (0.25, 2), (0.5, 2), (0.75, 2):
        rig.run(
            days * DAY,
            load=load,
            shape=lambda x, a=amplitude: np.diff(x, prepend=0) + a * turn,
            every_s=HOUR,
            cycles=3,
        )
    assert rig.open == CRITICAL
    latest = rig.table(AlertRow)[-1]
    assert rig.now_us - latest.time <= DAY * SECOND and "order 1 rose to 3.0 times" in latest.message
    assert {(row.part, row.certain) for row in rig.table(CauseRow)} == {("unbalance", True)}


def test_each_measure_is_stored_with_what_was_expected(rig):
    rig.run(5 * HOUR, 2, every_s=600, cycles=10)
    rows = [row for row in rig.table(MeasureRow) if row.measure == "overall level"]
    assert len(rows) == 30 and rows[0].expected is None
    assert (rows[-1].value, rows[-1].expected, rows[-1].rpm) == pytest.approx((2.5, 2.5, 600), rel=0.02)
    assert rows[-1].margin == pytest.approx(2.5 * (2**0.5 - 1), rel=0.15)
    assert len({row.measure for row in rig.table(MeasureRow)}) == 21


def test_settings_apply_by_type_engine_and_channel(tmp_path):
    (path := tmp_path / "fleet.toml").write_text(
        """
        [types.t]
        alerts = { sensitivity = 2, level_db = 4 }
        by_channel.y.limits.velocity_mm_s = { warning = 1e-3 }
        [engines.g1]
        type = "t"
        by_channel.y.alerts.sensitivity = 1
        """
    )
    rig = Rig(fleet=load_fleet(path))
    rig.run(60, channels="xy")
    rig.run(60, 1.35, channels="xy")
    assert [(row.kind, row.channel) for row in rig.alerts] == [("limit", "y"), ("drift", "x")]


def simulate(rig, engine, stages, every_s=0):
    """Give the time at which the last stage began."""
    messages = []
    for seconds, options in stages:
        began_us = engine.now_us
        for _ in range(seconds // every_s if every_s else 1):
            messages += engine.run(2 if every_s else seconds, rpm=1500, **options)
            engine.skip(every_s - 2) if every_s else None
    rig.feed(cut_windows(messages, rig.fleet))
    return began_us


@pytest.mark.parametrize(("every_s", "scale"), [(0, 1), (600, 160)])
@pytest.mark.parametrize("condition", ["healthy", "misfire", "valve_clearance_widest", "injection_late_2"])
def test_one_simulated_cylinder_is_noticed_with_only_rpm_in_a_stream_and_in_bursts(
    rig, condition, every_s, scale
):
    engine = SimulatedEngine("g1", seed=3, speed="rpm", cold=bool(every_s))
    stages = [(90 * scale, {"load": 0.5}), (30 * scale, {"load": 0.5, "condition": condition})]
    onset_us = simulate(rig, engine, stages, every_s)
    assert [row.time > onset_us for row in rig.alerts[:1]] == [True] * (condition != "healthy")


def test_a_simulated_cold_start_and_load_steps_with_no_load_sent_are_quiet(rig):
    engine, windows = SimulatedEngine("g1", seed=4, speed="rpm"), []
    for load in 0.1, 1.0, 0.5, None, 0.8:
        if load is None:
            windows += cut_windows(engine.run(8, rpm=0), rig.fleet)
            engine.skip(DAY)
        else:
            windows += cut_windows(engine.run(70, rpm=1500, load=load), rig.fleet)
    for window in windows:
        window.load = None
    rig.feed(windows)
    assert (rig.events, rig.status.state) == ([], "healthy")
