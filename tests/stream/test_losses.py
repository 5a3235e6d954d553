"""Which cause the log names for a gap."""

import pytest

from crankwatch.schemas.tables.signal import FilledGapRow, GapRow
from crankwatch.stream import losses


@pytest.mark.parametrize(
    ("had_session", "behind_s", "at_s", "gap_s", "lost", "cause"),
    [
        pytest.param(True, 0, 10, 60, None, "queue was full", id="after a restart"),
        pytest.param(True, 20, 900, 60, None, "queue was full", id="while behind"),
        pytest.param(True, 0, 10, 0.1, 200, "queue was full", id="short, but counted"),
        pytest.param(True, 0, 10, 0.03, None, None, id="a wrong rate"),
        pytest.param(True, 0, 900, 60, None, None, id="a reboot"),
        pytest.param(False, 0, 10, 60, None, None, id="the first start has no queue"),
        pytest.param(True, 0, 10, 60, 0, None, id="a pause"),
        pytest.param(True, 0, 900, 1, 2000, "check the gateway", id="lost on the way to the broker"),
    ],
)
def test_only_a_gap_after_a_backlog_is_blamed_on_the_queue(
    monkeypatch, caplog, had_session, behind_s, at_s, gap_s, lost, cause
):
    watched = losses.Losses()
    for second in range(at_s):
        monkeypatch.setattr(losses, "monotonic", lambda second=second: second)
        watched.received(500, had_session, behind_s)
    watched.report(GapRow("e", "x", 0, round(gap_s * 10**6), lost))
    assert cause in caplog.text if cause else not caplog.text


def test_only_the_first_gap_of_a_channel_is_blamed_on_a_restore(tmp_path, caplog):
    (mark := tmp_path / "mark").touch()
    watched = losses.Losses(mark)
    watched.received(500, True, 0)
    for channel in "xy":
        watched.report(GapRow("e", channel, 0, 10**7, 500))
    assert ["restored" in message for message in caplog.messages] == [True]
    watched.report(GapRow("e", "x", 10**8, 10**9, 500))
    assert "queue was full" in caplog.messages[1]
    assert not mark.exists()


def test_the_log_says_once_that_a_gap_of_which_it_warned_is_filled(caplog):
    watched = losses.Losses()
    watched.report(GapRow("e", "x", 100, 200, 5))
    for channel, start, logged in ("y", 100, 0), ("x", 200, 0), ("x", 100, 1), ("x", 150, 1):
        watched.report_filled(FilledGapRow("e", channel, start, start + 50))
        assert caplog.text.count("arrived late") == logged
