import numpy as np
from hypothesis import Phase, given, settings
from hypothesis import strategies as st

from crankwatch.operators.monitor.monitor import Monitor
from crankwatch.schemas.packing import pack, unpack
from crankwatch.schemas.signals import SECOND
from crankwatch.schemas.tables.alerts import ActionRow, ShiftRow, StatusRow, WaveformRow

HOUR = 3600 * SECOND


def life(rig):
    stages = (40, 1), (30, 1.6), (20, 2.5), (20, 0.4), (110, 1)
    return [window for stage in stages for window in rig.windows(*stage, channels="xy")]


@settings(max_examples=8, phases=[Phase.generate])
@given(seed=st.integers(0, 1000), batch=st.integers(3, 900), lag_s=st.integers(-30, 30))
def test_alerts_depend_on_neither_batches_nor_restarts_nor_the_order_of_channels(new_rig, seed, batch, lag_s):
    plain, upset = new_rig(seed), new_rig(seed)
    plain.feed(life(plain))
    windows = sorted(
        life(upset), key=lambda window: window.start_us + (window.channel == "y") * lag_s * SECOND
    )
    for start in range(0, len(windows), batch):
        upset.feed(windows[start : start + batch])
        upset.monitor = unpack(pack(upset.monitor), Monitor)
    assert sorted(row.event for row in plain.alerts) == [
        "cleared",
        "cleared",
        "escalated",
        "raised",
        "raised",
    ]
    assert (upset.alerts, upset.table(ShiftRow)) == (plain.alerts, plain.table(ShiftRow))
    assert upset.states == plain.states


def test_a_dead_channel_is_not_waited_for(rig):
    rig.run(10, channels="xy")
    rig.run(120)
    rig.run(30, 1.6)
    assert rig.events == [("drift", "raised", "warning")]


@settings(max_examples=30)
@given(
    st.lists(
        st.tuples(
            st.sampled_from([0, 1e-20, 1, 1e8]),
            st.sampled_from([None, 600, 50_000]),
            st.sampled_from([0, 0.7, 1e6]),
        ),
        max_size=4,
    )
)
def test_any_signal_gives_a_health_from_0_to_1_and_state_that_can_be_saved(new_rig, stages):
    rig = new_rig()
    for gain, rpm, every_s in stages:
        seconds = 40 * every_s or (0.1 if rpm == 50_000 else 30)
        assessments = rig.run(seconds, gain, rpm, every_s=every_s)
        assert all(one.health is None or 0 <= one.health <= 1 for one in assessments)
    assert pack(unpack(pack(rig.monitor), Monitor)) == pack(rig.monitor)
    points = [point for channel in rig.monitor.channels.values() for point in channel.watch.baselines.points]
    assert all(np.isfinite(point.moments).all() for point in points)


def act(rig, action, **fields):
    rig.monitor.apply(ActionRow("g1", rig.now_us, "a", action, rig.alerts[-1].id, **fields), rig.rows)


def test_an_alert_is_acknowledged_and_shelved_until_a_time_or_until_it_gets_worse(rig):
    rig.run(60)
    rig.run(40, 1.6)
    act(rig, "acknowledge", severity="warning")
    act(rig, "shelve", end=rig.now_us + HOUR)
    rig.monitor.tick(rig.now_us + HOUR - 1, rig.rows)
    assert rig.alerts[-1].until == rig.now_us + HOUR
    rig.monitor.tick(rig.now_us + HOUR, rig.rows)
    act(rig, "shelve", end=rig.now_us + HOUR)
    rig.run(20, 3)
    act(rig, "acknowledge", severity="warning")
    events = ["raised", "acknowledged", "shelved", "unshelved", "shelved", "escalated"]
    assert [row.event for row in rig.alerts] == events and rig.alerts[-1].until is None


def test_a_reset_clears_the_alert_and_learns_the_engine_afresh(rig):
    rig.run(60)
    rig.run(40, 1.6)
    act(rig, "reset")
    rig.run(100, 1.6)
    assert [row.event for row in rig.alerts] == ["raised", "cleared"]
    assert rig.states[-3:] == ["alerting", "learning", "healthy"]


def test_kept_waveforms_thin_out(rig):
    rig.run(10 * 3600, every_s=10)
    starts = [row.start for row in rig.table(WaveformRow) if row.role == "sample"]
    assert (np.diff(starts)[[0, -1]] / SECOND).tolist() == [10, 600]


def listen(rig, seconds, heard=True, offset_s=0, speed=1):
    for second in range(seconds):
        rig.now_us += SECOND
        if heard:
            rig.monitor.heard(rig.now_us + (offset_s + (speed - 1) * second) * SECOND, rig.now_us, rig.rows)
        rig.monitor.tick(rig.now_us, rig.rows)


def test_a_stream_that_ends_is_offline_until_it_returns(rig):
    listen(rig, 100)
    listen(rig, 70, heard=False)
    assert rig.status.state == "offline"
    listen(rig, 1)
    assert rig.events == [("offline", "raised", "warning"), ("offline", "cleared", "warning")]
    times = [row.time for row in rig.table(StatusRow)]
    assert times == sorted(set(times)) and rig.status.state != "offline"


def test_bursts_are_offline_only_when_several_are_missed(rig):
    for _ in range(3):
        listen(rig, 2)
        listen(rig, 598, heard=False)
    assert rig.events == []
    listen(rig, 1300, heard=False)
    assert rig.events == [("offline", "raised", "warning")]


def test_our_own_absence_is_not_the_engines(rig):
    listen(rig, 100)
    rig.now_us += HOUR
    listen(rig, 30, heard=False)
    listen(rig, 100)
    assert rig.events == []
    listen(rig, 70, heard=False)
    assert rig.events == [("offline", "raised", "warning")]


def test_a_gateway_that_is_switched_off_with_its_engine_raises_nothing(rig):
    listen(rig, 100)
    rig.stand(5)
    listen(rig, 100, heard=False)
    assert (rig.events, rig.status.state) == ([], "offline")


def test_a_sensor_that_falls_silent_beside_a_live_crank_is_noticed_unless_the_engine_stands(rig):
    def stream(seconds):
        for _ in range(seconds):
            rig.run(1)
            rig.monitor.heard(rig.now_us, rig.now_us, rig.rows)
            rig.monitor.tick(rig.now_us, rig.rows)

    stream(40)
    rig.stand(0)
    listen(rig, 300)
    stream(5)
    assert rig.events == []
    listen(rig, 70)
    assert rig.status.state == "bad_sensor"
    stream(2)
    assert [(row.cause, row.event, row.channel) for row in rig.alerts] == [
        ("silent", "raised", "x"),
        ("silent", "cleared", "x"),
    ]


def test_a_wrong_clock_is_told_from_a_replay(new_rig):
    for offset_s, speed, wrong in (-8e8, 1, False), (0, 20, False), (3600, 1, True), (-1.8e9, 1, True):
        rig = new_rig()
        listen(rig, 120, offset_s=int(offset_s), speed=speed)
        listen(rig, 1)
        assert [(row.cause, row.event) for row in rig.alerts] == [
            ("clock", "raised"),
            ("clock", "cleared"),
        ] * wrong
