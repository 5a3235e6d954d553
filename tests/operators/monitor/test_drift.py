import numpy as np
import pytest
from msgspec.structs import asdict
from scipy.signal import butter, sosfilt

from crankwatch.lab.simulator.conditions import Condition
from crankwatch.lab.simulator.engine import SimulatedEngine
from crankwatch.operators.windowing.windower import cut_windows
from crankwatch.schemas.config.fleet_file import Engine, Fleet, TypeSettings
from crankwatch.schemas.packing import pack
from crankwatch.schemas.signals import GRAVITY, SECOND, Window
from crankwatch.schemas.tables.alerts import ShiftRow, WaveformRow

RAISED, WORSE = ("drift", "raised", "warning"), ("drift", "escalated", "critical")


def test_a_change_is_told_once_with_its_size_its_onset_and_both_waveforms(rig):
    healthy = rig.run(180)
    onset_us = rig.now_us
    changed = rig.run(120, 1.55)
    assert rig.events == [RAISED]
    (alert,) = rig.alerts
    assert 0 < alert.time - onset_us < 40 * SECOND
    assert abs(alert.since - onset_us) <= 2 * SECOND
    assert "the overall level rose by 5" in alert.message
    (level,) = [row for row in rig.table(ShiftRow) if row.measure == "overall level"]
    assert level.value / level.baseline == pytest.approx(1.55, rel=0.03)
    kept = {row.role: row for row in rig.table(WaveformRow)}
    assert (kept["baseline"].start, kept["alert"].alert) == (alert.baseline, alert.id)
    assert kept["alert"].samples.std() > 1.4 * kept["baseline"].samples.std()
    assert healthy[0].health is None and healthy[-1].health > 0.8 > 0.5 > changed[-1].health
    assert sum(one.keep_features for one in healthy[-300:]) < 15
    assert all(one.keep_features for one in changed[round((alert.time - onset_us) / 2e5) :][:60])
    assert rig.states == ["learning", "healthy", "alerting"]


def test_an_alert_escalates_and_clears_only_after_a_long_calm(rig):
    for seconds, gain in (120, 1), (60, 1.55), (30, 2.2), (40, 1), (30, 1.3):
        rig.run(seconds, gain)
    assert rig.events == [RAISED, WORSE]
    rig.run(120)
    assert rig.events[2:] == [("drift", "cleared", "critical")]
    assert len({row.id for row in rig.alerts}) == 1


def test_a_sudden_rise_on_a_long_critical_engine_is_announced_once_more(rig):
    for seconds, gain in (60, 1), (300, 2), (300, 4), (60, 8):
        rig.run(seconds, gain)
    assert rig.events == [RAISED, WORSE, WORSE] and "4.0 times" in rig.alerts[-1].message


def test_a_level_that_goes_up_and_then_below_where_it_began_is_noticed_both_times(rig):
    for gain in 1, 2, 0.5:
        rig.run(90, gain)
    raised = [row.message for row in rig.alerts if row.event == "raised"]
    assert len(raised) == 2 and "level rose" in raised[0] and "level fell" in raised[1]


def test_a_change_of_spectrum_alone_is_a_warning_that_names_the_band(rig):
    tone = np.sin(2 * np.pi * 1000 * np.arange(2560) / rig.RATE)
    rig.run(120)
    rig.run(120, shape=lambda samples: 0.8 * samples + 1.1 * tone)
    assert rig.events == [RAISED] and "around 1 kHz rose" in rig.alerts[0].message


@pytest.mark.parametrize("seconds", [100, 4000])
def test_a_negligible_shift_never_alerts_and_state_stays_small(rig, seconds):
    rig.run(60)
    for _ in range(seconds // 100):
        rig.run(100, 1.1)
    assert rig.events == [] and len(pack(rig.monitor)) < 8000


def test_a_passing_disturbance_is_no_change(rig):
    for seconds, gain in (90, 1), (5, 6), (60, 1):
        rig.run(seconds, gain)
    assert rig.events == []


def test_wear_that_takes_weeks_is_not_learned_away(rig):
    rig.run(6 * 7 * 86_400, (1, 2.1), every_s=3600)
    assert rig.events == [RAISED, WORSE]


@pytest.mark.parametrize("rpm", [600, None])
def test_snapshots_learn_in_minutes_and_through_an_empty_day(rig, rpm):
    rig.run(90, rpm=rpm, every_s=10)
    rig.now_us += 86_400 * SECOND
    rig.run(90, rpm=rpm, every_s=10)
    assert rig.status.state == "healthy"
    rig.run(70, 2, rpm=rpm, every_s=10)
    assert rig.events[-1][::2] == ("drift", "critical")


def test_each_speed_and_load_has_its_own_baseline(rig):
    points = [(1, 600, 0.8), (3, 900, 0.8), (0.4, 600, 0.2), (2, None, None)]
    for gain, rpm, load in points * 2:
        rig.run(40, gain, rpm, load)
    assert rig.events == []
    rig.run(40, 1, 600, 0.2)
    assert rig.events == [("drift", "raised", "warning"), WORSE]


def test_a_new_operating_point_does_not_clear_an_alert(rig):
    rig.run(60)
    rig.run(30, 1.6)
    rig.run(400, 1.6, rpm=700)
    assert rig.events == [RAISED]
    rig.run(120)
    rig.run(120, rpm=700)
    assert [event for _, event, _ in rig.events] == ["raised", "cleared"]


def test_a_start_is_neither_learned_nor_alarmed_on(rig):
    for _ in range(3):
        rig.stand(600)
        rig.run(9, 4)
        rig.run(50)
    assert rig.events == []
    assert rig.states[:7] == ["stopped", "starting", "learning", "healthy", "stopped", "starting", "healthy"]


def test_without_a_speed_signal_the_level_tells_a_standstill(rig):
    for seconds, gain in (50, 0.01), (10, 1), (10, 0.01), (50, 1), (50, 0.01), (50, 1):
        rig.run(seconds, gain, rpm=None)
    assert rig.events == [] and rig.states[-3:] == ["stopped", "starting", "healthy"]


@pytest.mark.parametrize(
    ("cause", "options"),
    [
        ("flat", {"gain": 0, "quality": "flat"}),
        ("invalid", {"gain": np.nan, "quality": "invalid"}),
        ("clipped", {"shape": lambda samples: np.clip(9 * samples, -5, 5), "quality": "clipped"}),
        ("loose", {"shape": lambda samples: sosfilt(butter(2, 600, fs=12_800, output="sos"), samples)}),
        ("detached", {"gain": 0.02}),
    ],
)
def test_a_sensor_problem_is_not_an_engine_fault(rig, cause, options):
    rig.run(61, labels=["healthy"])
    rig.run(60, labels=["misfire"], **options)
    assert [(row.kind, row.cause) for row in rig.alerts] == [("sensor", cause)]
    assert rig.status.state == "bad_sensor"
    assert rig.run(60, labels=["healthy"])[-1].health > 0.8
    assert rig.events[1:] == [("sensor", "cleared", "warning")]


def test_a_model_that_stops_recognising_an_engine_is_drift_but_a_new_model_is_not(rig):
    rig.run(60, labels=["healthy"])
    rig.run(60, labels=["unknown"], model="m2")
    rig.run(60, labels=["healthy"], model="m3")
    assert rig.events == []
    rig.run(60, labels=["unknown"], model="m3")
    assert rig.events == [RAISED] and "doesn't recognise rose from 0% to 100%" in rig.alerts[0].message


def simulate(rig, speed, condition):
    """Give the time at which a simulated engine's condition changed."""
    engine = SimulatedEngine("g1", seed=3, speed=speed, cold=True)
    rig.fleet = Fleet(types={"t": TypeSettings(**asdict(engine.engine_type))}, engines={"g1": Engine("t")})
    messages, onset_us = list(engine.run(60, rpm=1500, load=0.5)), engine.now_us
    rig.feed(cut_windows([*messages, *engine.run(30, rpm=1500, load=0.5, condition=condition)], rig.fleet))
    return onset_us


@pytest.mark.parametrize("condition", ["healthy", "misfire", "fuel_supply_25", "valve_clearance_widest"])
def test_one_simulated_cylinder_is_noticed_with_only_rpm_and_no_model(rig, condition):
    onset_us = simulate(rig, "rpm", condition)
    assert [row.time > onset_us for row in rig.alerts] == [True] * (condition != "healthy")
    assert not any("cylinder" in row.message for row in rig.alerts)


def test_a_cam_mark_names_the_valve_but_none_is_blamed_for_a_weak_cylinder(new_rig):
    loose, weak = new_rig(), new_rig()
    simulate(loose, "cam", Condition(clearance_mm=0.1, cylinder=1))
    simulate(weak, "cam", Condition(fuel_supply=0.25, cylinder=5))
    assert "cylinder 1, intake valve closing" in loose.alerts[0].message
    assert "valve" not in weak.alerts[0].message


@pytest.mark.parametrize(
    ("run", "earliest", "latest"), [("1_2", 784, 841), ("2_1", 0, 901), ("2_2", 0, 420), ("3_1", 464, 505)]
)
def test_a_real_run_to_failure_gives_one_alert_that_turns_critical_in_time(rig, data, run, earliest, latest):
    snapshots = np.load(data / f"run-to-failure/Bearing{run}.npz")["acc_mg"] * np.float32(GRAVITY / 1000)
    windows = [
        Window("b", channel, n * 10 * SECOND, 25_600, np.ascontiguousarray(samples, np.float32), cut="fixed")
        for n, snapshot in enumerate(snapshots)
        for channel, samples in zip("hv", snapshot.T, strict=True)
    ]
    rig.feed(windows)
    assert rig.events in (
        [RAISED, WORSE],
        [RAISED, WORSE, WORSE],
    )
    assert earliest <= rig.alerts[1].time / (10 * SECOND) <= latest
