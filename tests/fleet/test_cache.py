"""Answers from kept sums equal those of a plain query, however the rows are spread over files."""

import shutil
import threading
from collections import defaultdict
from datetime import datetime, timedelta

import numpy as np
import polars as pl
import pytest
from hypothesis import example, given, settings
from hypothesis import strategies as st

from crankwatch import fleet
from crankwatch.fleet import cache, parts
from crankwatch.fleet.queries.engines import engines
from crankwatch.schemas.tables.summaries import MinuteRow
from crankwatch.storage.backup import back_up
from crankwatch.storage.compaction.merging import merge
from crankwatch.storage.locks import CACHE
from crankwatch.storage.partitions import files_in, partitions

DAY, END = 1440, 4 * 1440
TABLES = ("minutes", "broadband", "measures", "status")


@pytest.fixture(autouse=True)
def all_files_are_large(monkeypatch, tmp_path):
    monkeypatch.setattr(parts, "LARGE_BYTES", 0)
    monkeypatch.setattr(parts, "_BATCH_ROWS", 100)
    monkeypatch.setattr(cache, "_FEW_ROWS", 20)
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "home"))


def compact(plant, whole_days=False):
    for table in TABLES:
        for partition in list(partitions(plant.folder, table).values())[1:]:
            if files := [file for file in files_in(partition) if whole_days or "merged" not in file.name]:
                merge(table, files, partition, threading.Event())
                for file in files:
                    file.unlink()


def add_rows(plant, minutes, rng):
    """A burst in each of these minutes. Some end a pause, and some lack a level or a health."""
    for minute in map(int, minutes):
        for engine in "abc":
            start, windows = plant.us(minute), int(rng.integers(1, 100))
            rms, health = (None if rng.random() < 0.3 else rng.uniform(0.1, 1) for _ in range(2))
            running, label = 60 * int(rng.choice([1, 1, 25, 60])), str(rng.choice(["healthy", "misfire"]))
            counts = label, None, windows, 0, 60, running, 1500, None, rms, rms, health, None
            plant.rows.append(MinuteRow(engine, "head", start, start, plant.us(minute + 1), *counts))
            plant.velocity(engine, [minute], rng.uniform(1, 9))
            plant.measure(engine, [minute], "order 1", rng.uniform(1, 9))
            plant.status(engine, minute, str(rng.choice(["healthy", "stopped", "learning"])))
    plant.commit()


def raw(results, table, time, since=None):
    rows = pl.concat(pl.read_parquet(file, glob=False) for file in (results.folder / table).glob("*/*"))
    return rows.filter(pl.col(time).is_between(since or results.since, results.until, "left")).sort(time)


def weighted(column):
    return (pl.col(column) * pl.col("windows")).sum() / pl.col("windows").filter(pl.col(column) > 0).sum()


def assert_same(found, expected, *key):
    expected = expected.fill_nan(None).sort(key)
    assert found.select(expected.columns).sort(key).rows() == [
        tuple(pytest.approx(one, rel=1e-5) if isinstance(one, float) else one for one in row)
        for row in expected.rows()
    ]


def check(results, every):
    key, first = ("engine", "time"), datetime.fromisoformat("2000-01-01T00:00Z")

    def bucket(time):
        return pl.col(time).dt.convert_time_zone(results.zone.key).dt.truncate(every).alias("time")

    minutes, trends = raw(results, "minutes", "minute"), fleet.trends(results, every)
    means = minutes.group_by("engine", bucket("minute")).agg(
        pl.sum("windows"), pl.max("rms_max"), *map(weighted, ("rms", "health"))
    )
    velocity = raw(results, "broadband", "time").group_by("engine", bucket("time")).agg(pl.mean("velocity"))
    assert_same(trends.filter(pl.col("windows") > 0), means.join(velocity, on=key), *key)

    hours = defaultdict(float)
    later = raw(results.replace(until=results.until + timedelta(hours=2)), "minutes", "minute")
    for engine, minute, running in later["engine", "minute", "running"].rows():
        passed = (minute - timedelta(minutes=back) for back in range(int(running) // 60))
        hours[engine] += sum(results.since <= one < results.until for one in passed) / 60
    found = dict(fleet.running_hours(results)["engine", "running_hours"].rows())
    assert found == pytest.approx({engine: own for engine, own in hours.items() if own})

    orders = raw(results, "measures", "time").group_by("engine").agg(pl.mean("value"))
    assert_same(fleet.comparisons(results).filter(measure="order 1"), orders, "engine")

    unjudged = pl.col("running").filter(
        pl.col("minute") > pl.col("minute").filter(pl.col("health") > 0).max()
    )
    ends = raw(results, "minutes", "minute", first).group_by("engine")
    ends = ends.agg(
        last_window=pl.max("end"), unjudged_s=unjudged.sum(), health=pl.col("health").drop_nulls().last()
    )
    ends = ends.with_columns(health=pl.when(pl.col("unjudged_s") < 3600).then("health"))
    states = raw(results, "status", "time", first).group_by("engine").agg(pl.last("state"))
    assert_same(engines(results), ends.drop("unjudged_s").join(states, on="engine"), "engine")


def test_for_any_period_step_and_zone_before_and_after_late_rows_and_compaction(plant):
    rng = np.random.default_rng(0)
    plant.start -= timedelta(days=2)  # over the end of a month
    for engine in "abc":
        plant.engine(engine)
        plant.run(engine, [0])
    lots = iter(np.array_split(rng.permutation(np.arange(1, END, 23)), 7))
    add_rows(plant, next(lots), rng)

    @settings(max_examples=3)
    @given(
        st.integers(1, END - 1),
        st.integers(70, END),
        st.sampled_from(["10m", "90m", "4h", "1d", "1mo"]),
        st.sampled_from(["UTC", "Asia/Kolkata", "Asia/Kathmandu", "Etc/GMT-12"]),
        st.booleans(),
    )
    @example(DAY + 5, 2 * DAY, "1d", "UTC", True)
    @example(DAY - 20, 3 * DAY, "1d", "Asia/Kolkata", False)
    @example(2 * DAY, DAY, "1d", "Asia/Kathmandu", False)
    def holds(since, length, every, zone, whole_days):
        compact(plant, whole_days)
        add_rows(plant, next(lots, []), rng)
        check(plant.results(since=plant.time(since), until=plant.time(since + length), time_zone=zone), every)

    holds()
    assert len(list((plant.folder / CACHE).rglob("*.parquet"))) > 20


def test_a_backlog_with_no_health_does_not_void_a_later_health(plant):
    plant.run("a", [100], health=0.4)
    plant.commit()
    compact(plant)
    plant.run("a", [*range(90), 101], health=None)
    assert engines(plant.results())["health", "unjudged_s"].row(0) == pytest.approx((0.4, 60))


@pytest.fixture
def summed(plant):
    plant.run("a", range(0, END, 100))
    plant.commit()
    compact(plant)
    return plant


def windows_after_a_restart(plant):
    cache._memory.clear()
    return fleet.running_hours(plant.results())["windows"].item()


def kept(folder):
    return {file: file.stat().st_ino for file in folder.rglob("*.parquet")}


def test_the_cache_is_used_again_and_is_rebuilt_when_deleted_or_damaged(summed, tmp_path):
    windows, before = windows_after_a_restart(summed), kept(summed.folder / CACHE)
    assert (windows_after_a_restart(summed), kept(summed.folder / CACHE)) == (windows, before)
    for file in before:
        file.write_bytes(file.read_bytes()[:100])
    assert windows_after_a_restart(summed) == windows
    back_up(summed.folder, tmp_path / "backup")
    assert not (tmp_path / "backup" / CACHE).exists()
    shutil.rmtree(summed.folder / CACHE)
    assert windows_after_a_restart(summed) == windows == 58 * 750
    assert kept(summed.folder / CACHE).keys() == before.keys()


def test_sums_that_two_readers_make_at_once_do_not_change_under_the_first(summed):
    (file,) = files_in(summed.folder / "minutes" / "date=2026-03-01")
    first = []

    def slowly():
        first.append(
            cache.on_disk(summed.folder, "minutes", file, "sum", lambda: pl.DataFrame({"a": range(99)}))
        )
        return pl.DataFrame({"a": range(99)}).reverse()

    cache.on_disk(summed.folder, "minutes", file, "sum", slowly)
    assert first[0].collect()["a"].to_list() == list(range(99))


def test_sums_go_with_their_files(summed):
    windows_after_a_restart(summed)
    shutil.rmtree(summed.folder / "minutes" / "date=2026-03-01")
    compact(summed, whole_days=True)
    assert windows_after_a_restart(summed) == 43 * 750
    sums, files = (kept(folder / "minutes") for folder in (summed.folder / CACHE, summed.folder))
    assert {cache._stem(file) for file in sums} == {cache._stem(file) for file in files} - {"0-empty"}


def test_a_folder_that_cannot_be_written_has_its_cache_elsewhere_or_none(summed, tmp_path):
    (summed.folder / CACHE).touch()  # in the way even for root
    assert windows_after_a_restart(summed) == 58 * 750
    assert kept(tmp_path / "home")
    shutil.rmtree(tmp_path / "home")
    (tmp_path / "home").touch()
    assert windows_after_a_restart(summed) == 58 * 750
