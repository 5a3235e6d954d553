from datetime import timedelta

import pytest

from crankwatch import fleet
from crankwatch.common.errors import InputError
from crankwatch.fleet import actions
from crankwatch.fleet.times import now, to_us

TOMORROW = now() + timedelta(days=1)


def status(plant):
    return fleet.alert_history(plant.results())["status"].item()


def test_actions_show_with_no_worker_and_end_when_the_alert_gets_worse(plant):
    alert = plant.alert("a", 0)
    assert status(plant) == "open"
    actions.acknowledge(plant.results(), alert)
    assert status(plant) == "acknowledged"
    actions.shelve(plant.results(), alert, TOMORROW)
    assert status(plant) == "shelved"
    actions.unshelve(plant.results(), alert)
    assert status(plant) == "acknowledged"
    actions.shelve(plant.results(), alert, TOMORROW)
    plant.alert("a", 5, "escalated", "critical")  # by the signal's clock, long before the actions
    assert status(plant) == "open"
    actions.acknowledge(plant.results(), alert)
    assert status(plant) == "acknowledged"
    plant.alert("a", 7, "escalated", "critical")
    assert status(plant) == "open"
    plant.alert("a", 9, "cleared", "critical")
    assert status(plant) == "cleared"
    with pytest.raises(InputError, match="no open alert"):
        actions.acknowledge(plant.results(), alert)


def test_an_alert_whose_cause_is_shelved_is_raised_shelved(plant):
    alert = plant.alert("a", 0, until=to_us(TOMORROW))
    assert status(plant) == "shelved"
    actions.unshelve(plant.results(), alert)
    assert status(plant) == "open"


def test_a_period_has_the_alerts_that_were_open_in_it_as_they_then_stood(plant):
    for engine, raised, cleared in (
        ("before", 0, 10),
        ("across", 0, 90),
        ("within", 30, 36),
        ("after", 70, 80),
    ):
        plant.alert(engine, raised)
        plant.alert(engine, cleared, "cleared")
    results = plant.results(since=plant.time(20), until=plant.time(60))
    assert fleet.alert_history(results).select("engine", "status").rows() == [
        ("across", "open"),
        ("within", "cleared"),
    ]
    assert fleet.alert_statistics(results).rows() == [("drift", 2, 2, 0, 1, None, 0.1)]


@pytest.mark.parametrize(
    ("action", "arguments", "message"),
    [
        (actions.shelve, ("worn-drift", "2020-01-01"), "has passed"),
        (actions.acknowledge, ("worn-drift", "x" * 2001), "too long"),
        (actions.reset_baseline, ("wron",), "did you mean 'worn'"),
        (actions.record_finding, ("worn", " ", "2026-03-01", "2026-03-02"), "name the condition"),
        (actions.record_finding, ("worn", "misfire", "2026-03-02", "2026-03-01"), "start before it ends"),
    ],
)
def test_a_mistaken_action_is_refused_and_not_stored(busy, action, arguments, message):
    with pytest.raises(InputError, match=message):
        action(busy.results(), *arguments)
    assert busy.results().scan("actions").collect().is_empty()
