import pytest

from crankwatch.stream import worker
from crankwatch.stream.mqtt import inbox
from crankwatch.stream.sites import uplink
from crankwatch.stream.state import unsaved
from tests.support.timers import SHORT_TIMERS

# A stall would now count as the end of a stream. These tests send whole cycles, to which that does nothing.
QUICK_ENDS = [
    (worker, "COMMIT_S", 0.15),
    (worker, "IDLE_S", 0.6),
    (worker, "_STOPPING_IDLE_S", 0.15),
    (unsaved, "_QUIET_S", 0.2),
    (inbox, "_GATEWAYS_RETRY_S", 1),
    (uplink, "_STOPPING_S", 0.5),
]


@pytest.fixture(autouse=True)
def short_timers(monkeypatch):
    """For what runs in this process."""
    for timer in SHORT_TIMERS + QUICK_ENDS:
        monkeypatch.setattr(*timer)
