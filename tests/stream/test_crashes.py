"""The short form of benchmarks/crashes.py."""

import pytest

from crankwatch.schemas.messages import encode
from tests.support.crashes import fleet, rows_of, run
from tests.support.forked import ForkedRun
from tests.support.working import calm_results


@pytest.fixture(scope="module")
def messages_and_rows(tmp_path_factory):
    messages = fleet(120, noisy=3)
    return messages, rows_of(calm_results(tmp_path_factory.mktemp("calm"), map(encode, messages)))


@pytest.mark.parametrize(("seed", "link"), [(0, "slow"), (1, "old")])
def test_kills_and_restarts_change_no_window_and_no_alert(
    has_mosquitto, tmp_path, messages_and_rows, seed, link
):
    (messages, calm), upsets = (
        messages_and_rows,
        ["worker kill", "broker restart", "worker kill", "broker kill"],
    )
    upset = run(tmp_path / link, messages, upsets, link=link, seed=seed, kind=ForkedRun)
    assert len(calm.windows) > 2000
    assert len(calm.alerts) >= 3
    assert upset.windows.equals(calm.windows)
    assert upset.alerts.equals(calm.alerts)
