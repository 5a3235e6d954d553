from datetime import UTC, datetime, timedelta

import numpy as np
import polars as pl
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from crankwatch import fleet
from crankwatch.common.errors import InputError
from crankwatch.fleet.queries.period import period
from crankwatch.fleet.times import now
from crankwatch.operators.summary import Summary
from crankwatch.schemas.tables import TABLES
from crankwatch.schemas.tables.signal import FeatureRow


def test_a_scan_keeps_to_the_period_site_and_engine(busy):
    def rows(**choice):
        return busy.results(**choice).scan("minutes").collect()

    assert rows().height == 600
    assert rows(since=busy.time(10), until=busy.time(15)).height == 25
    assert set(rows(site="North")["engine"]) == {"fine", "worn"}
    assert rows(site="North", engine="loud").is_empty()
    assert all(busy.results(site="North").scan(table).collect().width for table in TABLES)


@pytest.mark.parametrize("since", ["2026-03-01T01:00", "2026-03-01 02:00+01:00", datetime(2026, 3, 1, 1)])
def test_a_time_with_no_zone_is_utc(plant, since):
    assert plant.results(since=since).since == datetime(2026, 3, 1, 1, tzinfo=UTC)


@pytest.mark.parametrize(
    ("choice", "message"),
    [
        ({"since": "1/2/2026"}, "not a time"),
        ({"since": "2026-03-02", "until": "2026-03-01"}, "period is empty"),
    ],
)
def test_a_bad_period_is_refused(plant, choice, message):
    with pytest.raises(InputError, match=message):
        plant.results(**choice)


def test_the_widest_period_is_all_of_the_results(busy):
    widest = busy.results(since="0001-01-01", until="9999-12-31")
    assert fleet.worst_engines(widest).equals(fleet.worst_engines(busy.results()))


def test_every_window_counts_once_whether_or_not_its_minute_is_closed(plant):
    plant.start = datetime(1999, 12, 31, 23, 59, tzinfo=UTC)
    names = (str(number) for number in range(1000))

    @settings(max_examples=12)
    @given(st.lists(st.tuples(st.integers(1, 90), st.booleans()), min_size=1, max_size=3))
    def check(batches):
        engine, count = next(names), 0
        summary = Summary(engine)
        for size, idle in batches:
            plant.rows += summary.add(plant.windows(engine, np.arange(count, count + size) / 2))
            count += size
            if idle:
                plant.rows += summary.flush()
        hours = fleet.running_hours(plant.results(engine=engine)).row(0, named=True)
        assert (hours["windows"], hours["running_hours"] * 3600) == (count, pytest.approx(count / 2))
        assert fleet.trends(plant.results(engine=engine))["windows"].sum() == count

    check()


def test_a_wrong_clock_does_not_move_the_period(plant):
    plant.run("a", range(120))
    for year in (1970, 2099):
        plant.start = datetime(year, 1, 1, tzinfo=UTC)
        plant.run("a", [0])
    assert period(plant.results()) == (datetime(2026, 3, 1, tzinfo=UTC), datetime(2026, 3, 1, 2, tzinfo=UTC))
    assert fleet.last(plant.results(), "1h").since == datetime(2026, 3, 1, 1, tzinfo=UTC)


def test_a_frame_dated_tomorrow_changes_nothing(busy):
    before = fleet.worst_engines(fleet.last(busy.results(), "24h"))
    busy.start = now() + timedelta(hours=12)
    busy.run("fine", [0], health=0)
    busy.status("fine", 0, "alerting")
    assert fleet.worst_engines(fleet.last(busy.results(), "24h")).equals(before)


def test_features_of_models_with_other_modes_scan_together_and_get_their_names(plant):
    plant.model("two", ["rms_1", "rms_2"])
    plant.rows.append(FeatureRow("a", "head", plant.us(0), "two", np.float32([1, 2])))
    assert fleet.features(plant.results()).collect().row(0)[3:] == (1, 2)
    plant.model("three", ["rms_1", "rms_2", "rms_3"])
    plant.rows.append(FeatureRow("a", "head", plant.us(1), "three", np.float32([4, 5, 6])))
    assert fleet.features(plant.results(), "three").collect()["rms_3"].to_list() == [6]
    with pytest.raises(InputError, match="name the model"):
        fleet.features(plant.results())


@pytest.mark.parametrize("damage", ["is damaged", "not in results format"])
def test_a_file_that_cannot_be_read_is_named(busy, damage):
    (file,) = (busy.folder / "minutes" / "date=2026-03-01").iterdir()
    if damage == "is damaged":
        file.write_bytes(file.read_bytes()[:500])
    else:
        pl.read_parquet(file, glob=False).rename({"start": "begin"}).write_parquet(file)
    with pytest.raises(InputError, match=f"{file.name}.*{damage}"):
        fleet.worst_engines(busy.results())
