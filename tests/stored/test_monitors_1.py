"""Monitors that version 0.1.0 saved after listening to the rig at three operating points."""

from pathlib import Path

import msgspec
import pytest

from crankwatch.storage.migrations.monitor import monitor_from_1
from tests.support.rig import Rig


def resumed(name):
    rig = Rig(seed=1)
    rig.state.monitor = monitor_from_1(
        msgspec.msgpack.decode((Path(__file__).parent / "monitors-1" / name).read_bytes())
    )
    rig.now_us = rig.monitor.channels["x"].newest_us
    return rig


@pytest.mark.parametrize(("gain", "rpm", "load"), [(1, 600, 0.8), (0.55, 600, 0.2), (3, 900, 0.8)])
def test_the_baseline_judges_from_the_first_window_at_each_point(gain, rpm, load):
    healthy, faulty = resumed("healthy"), resumed("healthy")
    assert min(row.health for row in healthy.run(60, gain, rpm, load)) > 0.8 and healthy.events == []
    faulty.run(20, 2.2 * gain, rpm, load)
    assert faulty.open == {"drift/change": "critical"}


@pytest.mark.parametrize(("gain", "events"), [(1.6, []), (1, ["cleared"]), (3, ["escalated"])])
def test_an_open_alert_goes_on(gain, events):
    rig = resumed("warning")
    (name,) = (alert.row.id for alert in rig.monitor.board.alerts.open.values())
    rig.run(90, gain)
    assert [(row.id, row.event) for row in rig.alerts] == [(name, event) for event in events]
