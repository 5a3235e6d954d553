import pytest

from crankwatch.stream import worker


@pytest.fixture(autouse=True)
def quick_commits(monkeypatch):
    """For workers in this process."""
    monkeypatch.setattr(worker, "COMMIT_S", 0.4)
