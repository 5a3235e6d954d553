"""The short form of benchmarks/crashes.py."""

from benchmarks.crashes import run


def test_kills_and_restarts_change_no_window_and_no_alert(has_mosquitto, tmp_path):
    windows, alerts, _ = run(tmp_path / "calm", 60)
    assert len(windows) > 2000
    assert len(alerts) > 0
    for old_broker in (False, True):
        upsets = ["worker kill", "broker restart", "worker kill", "broker kill"]
        upset = run(tmp_path / str(old_broker), 60, upsets, old_broker=old_broker, seed=old_broker)
        assert upset[0].equals(windows)
        assert upset[1].equals(alerts)
