import pytest

from crankwatch.stream import publisher, worker
from crankwatch.stream.mqtt import inbox
from crankwatch.stream.state import unsaved


@pytest.fixture(autouse=True)
def short_timers(monkeypatch):
    """For workers and publishers in this process."""
    monkeypatch.setattr(worker, "COMMIT_S", 0.15)
    monkeypatch.setattr(worker, "_RETIRING_COMMIT_S", 0.1)
    monkeypatch.setattr(worker, "IDLE_S", 0.6)
    monkeypatch.setattr(worker, "_STOPPING_IDLE_S", 0.15)
    monkeypatch.setattr(unsaved, "_QUIET_S", 0.2)
    monkeypatch.setattr(inbox, "_BATCH_S", 0.04)
    monkeypatch.setattr(inbox, "_RETRY_S", 0.1)
    monkeypatch.setattr(inbox, "_GATEWAYS_RETRY_S", 1)
    monkeypatch.setattr(publisher, "_RETRY_S", 0.1)
