import numpy as np
import pytest
from hypothesis import Phase, given, settings
from hypothesis import strategies as st

from crankwatch.operators.engine_state import EngineState
from crankwatch.schemas.packing import pack, unpack
from crankwatch.schemas.signals import SECOND
from crankwatch.schemas.tables.alerts import ShiftRow, WaveformRow
from tests.support.rig import DAY, HOUR, RAISED, Rig


def life(rig):
    stages = (40, 1), (30, 1.6), (20, 2.5), (20, 0.4), (100, 1)
    return [window for stage in stages for window in rig.windows(*stage, channels="xy")]


@settings(max_examples=4, phases=[Phase.generate])
@given(seed=st.integers(0, 1000), batch=st.integers(3, 900), lag_s=st.integers(-30, 30))
def test_alerts_depend_on_neither_batches_nor_restarts_nor_the_order_of_channels(seed, batch, lag_s):
    plain, upset = Rig(seed), Rig(seed)
    plain.feed(life(plain))
    windows = sorted(
        life(upset), key=lambda window: window.start_us + (window.channel == "y") * lag_s * SECOND
    )
    for start in range(0, len(windows), batch):
        upset.feed(windows[start : start + batch])
        upset.state = unpack(pack(upset.state), EngineState)
    assert [row.event for row in plain.alerts[:2]] == ["raised", "escalated"]
    assert plain.alerts[-1].cause == "fall"
    assert (upset.alerts, upset.table(ShiftRow)) == (plain.alerts, plain.table(ShiftRow))
    assert upset.states == plain.states


def test_a_dead_channel_is_not_waited_for(rig):
    rig.run(10, channels="xy")
    rig.run(120)
    rig.run(30, 1.6)
    assert rig.events == [RAISED]


stages = st.tuples(
    st.sampled_from([0, 1e-20, 1, 1e6]), st.sampled_from([None, 600, 20_000]), st.sampled_from([0, 0.7, 1e6])
)


@settings(max_examples=30)
@given(st.lists(stages, max_size=4))
def test_any_signal_gives_a_health_from_0_to_1_and_state_that_can_be_saved(stages):
    rig = Rig()
    for gain, rpm, every_s in stages:
        windows = rig.run(20 * every_s or (2.5 if rpm == 20_000 else 26), gain, rpm, every_s=every_s)
        assert all(row.health is None or 0 <= row.health <= 1 for row in windows)
    assert pack(unpack(pack(rig.state), EngineState)) == pack(rig.state)
    for channel in rig.monitor.channels.values():
        for baseline in channel.baselines[0].groups:
            assert np.isfinite(baseline.covariance).all() and not np.isinf(baseline.weights).any()


@pytest.mark.parametrize("interleaved", [False, True])
def test_a_healthy_backlog_neither_clears_nor_delays_a_live_alert(interleaved):
    plain, upset = Rig(), Rig()
    for rig in plain, upset:
        rig.run(60)
        backlog = rig.windows(120)
        rig.now_us += DAY * SECOND
        live = rig.windows(60, 3)
        if rig is upset:
            mixed = [window for n, one in enumerate(live) for window in (one, *backlog[2 * n : 2 * n + 2])]
            live = mixed if interleaved else live + backlog
        rig.feed(live)
    assert upset.alerts == plain.alerts and len(plain.open) == 1 and upset.status.state == "alerting"


def test_a_fault_that_only_a_backlog_shows_is_reported_and_then_cleared_by_live_signal(rig):
    rig.run(60)
    backlog = rig.windows(60, 3)
    rig.run(10)
    rig.feed(backlog)
    assert rig.open == {"drift/change": "critical"} and rig.alerts[0].time < backlog[-1].start_us
    rig.run(40)
    assert (rig.open, rig.status.state) == ({}, "healthy")


def test_an_alert_is_acknowledged_and_shelved_until_a_time_or_until_it_gets_worse(rig):
    rig.run(60)
    rig.run(40, 1.6)
    rig.act("acknowledge", severity="warning")
    rig.act("shelve", end=(until_us := rig.now_us + HOUR * SECOND))
    assert rig.monitor.tick(until_us - 1, None) == [] and rig.alerts[-1].until == until_us
    rig.rows += rig.monitor.tick(until_us, None)
    rig.act("shelve", end=until_us)
    rig.run(20, 3)
    rig.act("acknowledge", severity="warning")
    events = ["raised", "acknowledged", "shelved", "unshelved", "shelved", "escalated"]
    assert [row.event for row in rig.alerts] == events and rig.alerts[-1].until is None


@pytest.mark.parametrize(
    ("reset", "gain", "shelved"), [(False, 1.6, True), (False, 4, False), (True, 1.6, False)]
)
def test_shelving_hides_only_the_same_trouble_coming_back(rig, reset, gain, shelved):
    rig.run(60)
    rig.run(40, 1.6)
    rig.act("shelve", end=rig.now_us + DAY * SECOND)
    if reset:
        rig.act("reset")
    rig.run(90)
    rig.run(30, gain)
    assert rig.alerts[-1].event == "raised" and (rig.alerts[-1].until is not None) == shelved


def test_a_reset_clears_the_alert_and_learns_the_engine_afresh(rig):
    rig.run(60)
    rig.run(40, 1.6)
    rig.act("reset")
    rig.run(100, 1.6)
    assert [row.event for row in rig.alerts] == ["raised", "cleared"]
    assert rig.states[-3:] == ["alerting", "learning", "healthy"]


def test_a_reset_of_one_channel_leaves_the_others(rig):
    rig.run(60, channels="xy")
    rig.run(30, 1.6, channels="xy")
    rig.act("reset", label="x")
    health = {row.channel: row.health for row in rig.run(40, 1.6, channels="xy")}
    assert rig.events == [RAISED] and health["x"] > 0.8 > 0.5 > health["y"]


def test_kept_waveforms_thin_out(rig):
    rig.run(5 * HOUR, every_s=10)
    starts = [row.start for row in rig.table(WaveformRow) if row.role == "sample"]
    assert (np.diff(starts)[[0, -1]] / SECOND).tolist() == [10, 600]
