from datetime import timedelta

import pytest

from crankwatch import fleet
from crankwatch.common.errors import InputError
from crankwatch.fleet import actions
from crankwatch.fleet.times import now
from crankwatch.schemas.tables.history import AppliedRow
from crankwatch.schemas.times import to_microseconds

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


def test_the_history_keeps_who_did_what_through_an_escalation(plant):
    alert = plant.alert("a", 0)
    first = actions.acknowledge(plant.results(), alert, actions.Remark("on my way", "Amina"), plant.time(0))
    plant.alert("a", 5, "escalated", "critical")
    with pytest.raises(InputError, match="got worse"):
        actions.shelve(plant.results(), alert, TOMORROW, seen=plant.time(0))
    row = fleet.alert_history(plant.results()).row(0, named=True)
    assert (row["status"], row["acknowledged_by"], row["pending"]) == ("open", "Amina", True)
    assert to_microseconds(row["first_acknowledged"]) == first.time
    plant.rows.append(AppliedRow(first.id, first.time))
    assert fleet.history(plant.results()).select("event", "by", "note", "pending").rows() == [
        ("acknowledge", "Amina", "on my way", False),
        ("escalated", None, None, False),
        ("raised", None, None, False),
    ]


def test_an_update_changes_the_message_and_nothing_else(plant):
    alert = plant.alert("a", 0)
    actions.acknowledge(plant.results(), alert)
    plant.alert("a", 5, "updated")
    plant.rows[-1].message = "Now 7 dB"
    assert fleet.alert_history(plant.results()).select("status", "message").row(0) == (
        "acknowledged",
        "Now 7 dB",
    )


def test_an_alert_that_eases_is_a_warning_again(plant):
    plant.alert("a", 0, severity="critical")
    plant.alert("a", 5, "updated")
    assert fleet.alert_history(plant.results())["severity"].item() == "warning"


def test_a_finding_overrules_another_only_if_asked_or_once_that_is_withdrawn(busy):
    def record(label, start, end, **more):
        return actions.record_finding(busy.results(), "fine", label, busy.time(start), busy.time(end), **more)

    fault = record("misfire", 10, 20)
    record("healthy", 20, 30, overrule=False)
    with pytest.raises(InputError, match="overrule the finding 'misfire' from 2026-03-01 00:10"):
        record("healthy", 0, 30, overrule=False)
    actions.withdraw_finding(busy.results(), fault.id)
    record("healthy", 0, 30, overrule=False)


def test_a_reset_of_a_type_or_a_channel(busy):
    busy.run("worn", [119], channel="block")
    assert len(actions.reset_baseline(busy.results(), type="V6")) == 5
    (row,) = actions.reset_baseline(busy.results(), type="V6", channel="block")
    assert (row.engine, row.label) == ("worn", "block")
    with pytest.raises(InputError, match="did you mean 'head'"):
        actions.reset_baseline(busy.results(), "fine", channel="haed")


def test_an_alert_whose_cause_is_shelved_is_raised_shelved(plant):
    alert = plant.alert("a", 0, until=to_microseconds(TOMORROW))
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
        (actions.acknowledge, ("worn-drift", actions.Remark("x" * 2001)), "too long"),
        (actions.reset_baseline, ("wron",), "did you mean 'worn'"),
        (actions.record_finding, ("worn", " ", "2026-03-01", "2026-03-02"), "name the condition"),
        (actions.record_finding, ("worn", "misfire", "2026-03-02", "2026-03-01"), "start before it ends"),
    ],
)
def test_a_mistaken_action_is_refused_and_not_stored(busy, action, arguments, message):
    with pytest.raises(InputError, match=message):
        action(busy.results(), *arguments)
    assert busy.results().scan("actions").collect().is_empty()
