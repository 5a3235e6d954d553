from datetime import UTC, datetime, timedelta

from crankwatch import fleet
from crankwatch.fleet import actions
from crankwatch.fleet.queries.evidence import cylinders, shifts
from crankwatch.fleet.queries.records import baseline_for, entry_for
from crankwatch.fleet.times import now


def test_engines_are_ranked_by_need_with_a_reason(busy):
    assert fleet.worst_engines(busy.results()).select("engine", "need", "reason").rows() == [
        ("broken", "visit now", "The fault of broken is critical"),
        ("worn", "visit soon", "The drift of worn is warning"),
        ("deaf", "check sensor", "The sensor of deaf is warning"),
        ("loud", "watch", "Runs 8.0 dB above its sisters"),
        ("fine", "none", None),
    ]


def test_a_shelved_alert_leaves_its_engine_to_be_watched(busy):
    actions.shelve(busy.results(), "broken-fault", now() + timedelta(days=1))
    assert fleet.worst_engines(busy.results(engine="broken"))["need"].item() == "watch"


def test_an_engine_that_did_not_run_in_the_period_keeps_its_state_and_alerts(busy):
    worst = fleet.worst_engines(busy.results(since="2026-06-01"), 1)
    assert worst.select("engine", "state", "verdict", "simulated", "running_hours").row(0) == (
        "broken",
        "alerting",
        "misfire",
        True,
        0,
    )


def test_a_state_dated_2099_does_not_stick(plant):
    plant.status("a", 0, "healthy")
    plant.start = datetime(2099, 1, 1, tzinfo=UTC)
    plant.status("a", 0, "learning")
    assert fleet.worst_engines(plant.results())["state"].item() == "healthy"


def test_an_alert_comes_with_its_own_baseline_and_the_largest_shift_first(busy):
    worn = busy.results(engine="worn")
    alert = fleet.alert_history(worn).row(0, named=True)
    assert shifts(worn, alert)["measure"].to_list() == ["overall level", "impulsiveness"]
    entry = entry_for(worn, alert)
    baseline = baseline_for(worn, entry, alert["baseline"])
    assert (entry["start"], baseline["start"]) == (busy.time(100), busy.time(1))


def test_an_engine_that_was_never_heard_is_not_missed_before_it_was_listed(plant):
    plant.run("old", range(-60, 60))
    plant.listing("new")
    before, after = (fleet.worst_engines(plant.results(until=plant.time(minute))) for minute in (-1, 1))
    assert (before["engine"].to_list(), after["engine"].to_list()) == (["old"], ["new", "old"])


def test_cylinders_are_named_only_with_a_cam_mark(plant):
    plant.cycle("cam", 0, [0, 2], cylinder=1)  # too long ago
    plant.cycle("cam", 5, [2, 0], cylinder=2)
    plant.cycle("cam", 5.5, [1, 1])
    plant.cycle("teeth", 5, [2, 0], cylinder="unknown")
    assert cylinders(plant.results(engine="cam")).rows() == [(1, 1.5, 0, 2), (2, 0.5, 1, 2)]
    assert cylinders(plant.results(engine="teeth")).rows() == [(None, None, 1, 1)]


def test_a_sudden_fall_in_health_shows_however_long_the_period(plant):
    plant.run("a", range(0, 3000, 7))
    plant.run("a", range(3000, 3020), health=lambda minute: 1 if minute < 3018 else 0.25)
    assert fleet.worst_engines(plant.results())["health"].item() == 0.25
