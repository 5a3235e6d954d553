import json

import pytest

from crankwatch import fleet
from crankwatch.schemas.config.fleet_file import Engine, Fleet
from crankwatch.schemas.config.notify import Destination, Notify
from crankwatch.schemas.messages import encode
from crankwatch.stream import broker_outage
from tests.support.harness import count, until
from tests.support.receivers import webhook
from tests.support.working import frames, send, working


def row_of(results):
    return fleet.worst_engines(fleet.Results(results)).filter(engine="e").row(0, named=True)


@pytest.mark.parametrize("restarts", [False, True])
def test_a_worker_without_its_broker_shows_no_engine_as_healthy(mosquitto, tmp_path, monkeypatch, restarts):
    monkeypatch.setattr(broker_outage, "PATIENCE_S", 1)
    results, engines = tmp_path / "results", {"e": Engine(site="north"), "other": Engine(site="south")}
    with webhook() as hook:
        notify = Notify(destinations=(Destination("north", webhook=hook.url, sites=("north",)),))
        settings = Fleet(engines=engines, notify=notify)

        def events():
            """One may come again after a restart."""
            return [json.loads(body) for body in dict.fromkeys(post.body for post in hook.posts)]

        def recover():
            until(lambda: len(events()) == 2 and row_of(results)["state"] == "healthy")

        with working(mosquitto.url, results, fleet=settings):
            send(mosquitto.url, map(encode, frames(range(1200))))
            until(lambda: count(results, "windows") == 1200 and row_of(results)["state"] == "healthy")
            mosquitto.stop()
            until(lambda: hook.posts and row_of(results)["state"] == "offline")
            assert row_of(results)["reason"] == "Crankwatch can't reach its broker"
            if not restarts:
                mosquitto.start()
                recover()
        if restarts:
            mosquitto.start()
            with working(mosquitto.url, results, fleet=settings):
                recover()
    raised, cleared = events()
    assert (raised["engine"], raised["cause"], raised["event"]) == ("all engines", "broker", "raised")
    assert (cleared["id"], cleared["event"]) == (raised["id"], "cleared")
    assert count(results, "alerts") == 0
