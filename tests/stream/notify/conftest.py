import pytest

from crankwatch.stream.notify import sender
from tests.support.receivers import mail_server, webhook


@pytest.fixture(autouse=True)
def quick_retries(monkeypatch):
    monkeypatch.setattr(sender, "FIRST_RETRY_S", 0.005)
    monkeypatch.setattr(sender, "LAST_RETRY_S", 0.05)
    monkeypatch.setenv("REQUESTS_CA_BUNDLE", "")  # so that the notifier's setting is undone afterwards
    monkeypatch.delenv("REQUESTS_CA_BUNDLE")


@pytest.fixture
def hook():
    with webhook() as server:
        server.toml = f'notify.webhooks = ["{server.url}"]'
        yield server


@pytest.fixture
def smtp():
    with mail_server() as server:
        yield server
