import pytest

from crankwatch.stream.sites import calling, office, sending, uplink


@pytest.fixture(autouse=True)
def quick_links(monkeypatch):
    monkeypatch.setattr(office, "COMMIT_S", 0.1)
    monkeypatch.setattr(office, "_URGENT_COMMIT_S", 0.05)
    monkeypatch.setattr(uplink, "_STEP_S", 0.05)
    monkeypatch.setattr(uplink, "_ASK_AGAIN_S", 0.5)
    monkeypatch.setattr(uplink, "_STOPPING_S", 0.5)
    monkeypatch.setattr(sending, "COMMIT_WITHIN_S", 0.5)
    monkeypatch.setattr(calling, "_RETRY_S", 0.1)
