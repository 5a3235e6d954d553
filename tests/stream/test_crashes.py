"""The short form of benchmarks/crashes.py."""

from tests.support.crashes import run


def test_kills_and_restarts_change_no_window_and_no_alert(has_mosquitto, tmp_path):
    calm = run(tmp_path / "calm", 120, noisy=3)
    assert len(calm.windows) > 2000
    assert len(calm.alerts) >= 3
    for seed, link in enumerate(["slow", "old"]):
        upsets = ["worker kill", "broker restart", "worker kill", "broker kill"]
        upset = run(tmp_path / link, 120, upsets, noisy=3, link=link, seed=seed)
        assert upset.windows.equals(calm.windows)
        assert upset.alerts.equals(calm.alerts)
