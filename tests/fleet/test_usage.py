import shutil

import pytest

from crankwatch import fleet
from crankwatch.fleet.queries.buckets import series
from crankwatch.operators.summary import Summary


def test_channels_share_their_hours(plant):
    plant.model("sim", simulated=True)
    for channel, faulty in (("head", 30), ("block", 15)):
        plant.run("a", range(120 - faulty), channel=channel, label="Normal", model="sim")
        plant.run("a", range(120 - faulty, 120), channel=channel, label="misfire", model="sim")
    plant.run("b", range(60), label="unknown")
    results = plant.results()
    assert fleet.running_hours(results).rows() == [("a", 2, 2, 0.5, 180_000), ("b", 1, 1, 0, 45_000)]
    assert fleet.fault_hours(results).rows() == [("a", "misfire", True, 0.5)]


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
