import shutil

import polars as pl
import pytest

from crankwatch import fleet
from crankwatch.fleet.queries.buckets import series
from crankwatch.operators.summary import Summary
from crankwatch.schemas.tables.summaries import CrankMinuteRow


def test_channels_share_their_hours(plant):
    plant.model("sim", simulated=True)
    for channel, faulty in (("head", 30), ("block", 15)):
        plant.run("a", range(120 - faulty), channel=channel, label="Normal", model="sim")
        plant.run("a", range(120 - faulty, 120), channel=channel, label="misfire", model="sim")
    plant.run("b", range(60), label="unknown")
    results = plant.results()
    assert fleet.running_hours(results).rows() == [("a", 2, 2, 0.5, 180_000), ("b", 1, 1, 0, 45_000)]
    assert fleet.fault_hours(results).rows() == [("a", "misfire", True, 0.5)]


def test_a_day_has_the_level_and_health_of_the_worklist_on_several_channels(plant):
    plant.run("a", range(10), channel="head", rms=12, health=1)
    plant.run("a", range(10), channel="block", rms=4, health=0.25)
    for question in (fleet.trends, fleet.worst_engines):
        assert question(plant.results()).select("rms", "health").rows() == [(12, 0.25)]


@pytest.mark.parametrize(("every", "rows"), [("1d", 5), ("7h", 5), ("30m", 10), ("52w", 1)])
def test_trends_add_up_at_any_step(plant, every, rows):
    plant.run(
        "a",
        [day * 1440 + minute for day in range(5) for minute in (29, 30)],
        rms=lambda minute: minute // 1440,
    )
    trends = fleet.trends(plant.results(), every)
    assert (trends.height, trends["windows"].sum(), trends["rms"].mean()) == (rows, 7500, 2)


def test_a_day_that_was_read_before_shows_its_late_rows(plant):
    plant.run("a", [0, 1440, 2880])
    assert fleet.running_hours(plant.results())["windows"].item() == 2250
    plant.run("a", [1441])
    assert fleet.running_hours(plant.results())["windows"].item() == 3000


def test_a_short_recording_is_drawn_window_by_window_until_retention_takes_them(plant):
    summary = Summary("a")
    plant.rows += summary.add(plant.windows("a", [step / 2 for step in range(10)]))
    plant.rows += summary.flush()
    assert series(plant.results(), 240)[0].height == 10
    shutil.rmtree(plant.folder / "windows")
    assert series(plant.results(), 240)[0]["windows"].to_list() == [10]


def test_months_begin_at_local_midnight_through_a_change_of_the_clocks(plant):
    midnight = 31 * 1440 - 120  # of 1 April in Berlin, which has summer time by then
    plant.run("a", range(midnight - 30, midnight + 60))
    plant.velocity("a", [midnight - 1], 7)
    plant.measure("a", [midnight - 1, midnight], "order 1", 9, expected=8, margin=2)
    results = plant.results(time_zone="Europe/Berlin")
    months = fleet.trends(results, "1mo").select(
        pl.col("time").dt.to_string("%F %R%z"), "running_hours", "velocity"
    )
    assert months.rows() == [("2026-03-01 00:00+0100", 0.5, 7), ("2026-04-01 00:00+0200", 1, None)]
    assert fleet.measure_trends(results, every="1mo").select("value", "expected").rows() == [(9, 8)] * 2


def test_events_and_controller_values_have_trends(studied):
    events, context = (fleet.measure_trends(studied.results(), table) for table in ("events", "context"))
    assert events.select("measure", "cylinder", "value", "expected").rows() == [
        ("exhaust_valve angle", "A2", 10, 11),
        ("exhaust_valve strength", "A2", 30, 20.5),
    ]
    assert context.select("measure", "cylinder").rows() == [("exhaust_c", "A1"), ("exhaust_c", "A2")]


def test_an_engine_with_only_a_crank_has_running_hours_and_is_watched(plant):
    plant.engine("crank", state="starting")
    for minute in range(90):
        plant.cycle("crank", minute, [1, 1])
    assert fleet.worst_engines(plant.results()).select("running_hours", "need", "reason").rows() == [
        (pytest.approx(90 * 0.08 / 3600), "watch", "Runs, but no vibration has been analysed")
    ]
    declare_crank_only(plant, "crank")
    assert fleet.worst_engines(plant.results())["need"].item() == "none"


def declare_crank_only(plant, name):
    plant.listing(name)
    plant.rows[-1].has_vibration = False


def hours_of(plant, name, **period):
    return fleet.running_hours(plant.results(**period)).filter(engine=name)["running_hours"].sum()


def test_the_sums_of_cycles_count_where_the_cycles_are_missing(plant):
    plant.run("other", [40])
    declare_crank_only(plant, "crank")
    plant.engine("crank", state="alerting")
    for minute in [*range(30, 60), *range(65, 80)]:
        plant.rows.append(CrankMinuteRow("crank", plant.us(minute), plant.us(minute + 1), 60))
    plant.rows.append(CrankMinuteRow("crank", plant.us(2000), plant.us(2000) + 80_000, 0.08))
    for minute in (2000, 2001):  # the last is still open
        plant.cycle("crank", minute, [1, 1])
    assert 3600 * hours_of(plant, "crank") == pytest.approx(2700.16)
    assert hours_of(plant, "crank", since=plant.time(42), until=plant.time(77)) == 0.5


def test_cycles_count_with_no_state_and_beyond_the_windows_of_other_engines(plant):
    plant.run("other", range(2000, 2002))
    declare_crank_only(plant, "declared")
    plant.engine("undeclared", state="offline")
    for name, minute in (("declared", 0), ("declared", 2001), ("declared", 5000), ("undeclared", 2001)):
        plant.cycle(name, minute, [1, 1])
    seconds = [3600 * hours_of(plant, name) for name in ("declared", "undeclared")]
    assert seconds == pytest.approx([0.24, 0.08])
