import time
from itertools import pairwise

import pytest

from crankwatch import fleet
from crankwatch.fleet.queries.quality import unknowns
from crankwatch.schemas.tables.signal import FilledGapRow, GapRow, RejectRow
from crankwatch.schemas.tables.summaries import MinuteRow
from crankwatch.stream.sites.restored_gaps import fillings, signal_ends


def test_coverage_counts_gaps_and_silence_but_not_pauses_or_stops(plant):
    for name in ("whole", "bursts", "gappy", "offline", "stopped"):
        plant.engine(name)
    plant.run("whole", range(100))
    plant.run("bursts", [0, 99])
    plant.gap("bursts", 1, 99, lost=0)
    plant.run("gappy", [*range(10), *range(30, 100)])
    plant.gap("gappy", 10, 30, lost=12_345)
    plant.gap("gappy", 10, 15, channel="block")
    for name in ("offline", "stopped"):
        plant.run(name, range(25))
        plant.status(name, 25, name)

    def coverage(**period):
        return dict(fleet.coverage(plant.results(**period)).select("engine", "coverage").rows())

    full = {"whole": 1, "bursts": 1, "stopped": 1}
    assert coverage() == pytest.approx(full | {"gappy": 0.8, "offline": 0.25})
    assert coverage(since=plant.time(20)) == pytest.approx(full | {"gappy": 70 / 80, "offline": 5 / 80})
    assert coverage(until=plant.time(20))["gappy"] == 0.5
    assert coverage(since=plant.time(50))["offline"] == 0


@pytest.mark.parametrize("lost", [None, 1000])
def test_regular_bursts_are_missed_only_when_one_fails_to_come(plant, lost):
    starts = [0, 10, 20, 30, 50, 60, 70, 80, 90]
    plant.run("bursts", starts)
    for before, after in pairwise(starts):
        plant.gap("bursts", before + 1, after, lost)
    plant.run("dropouts", range(91))
    for start in starts:
        plant.gap("dropouts", start, start + 1, lost)
    assert fleet.coverage(plant.results()).select("engine", "coverage", "gaps").rows() == [
        ("bursts", pytest.approx(81 / 91), 1),
        ("dropouts", pytest.approx(82 / 91), 9),
    ]
    assert fleet.coverage(plant.results(since=plant.time(75), engine="bursts"))["coverage"].item() == 1


def test_a_gap_that_a_backlog_fills_is_neither_a_gap_nor_running_time_twice(plant):
    plant.bursts("a", [0, 30])
    plant.run("a", range(31, 100))
    plant.rows.append(FilledGapRow("a", "head", plant.us(0), plant.us(10)))
    plant.rows.append(FilledGapRow("a", "head", plant.us(5), plant.us(20)))
    assert fleet.coverage(plant.results()).select("coverage", "gaps").row(0) == (pytest.approx(0.9), 1)
    plant.rows.append(FilledGapRow("a", "head", plant.us(20), plant.us(30)))
    plant.run("a", range(1, 30))
    at = plant.us(30)
    plant.rows.append(MinuteRow("a", "head", at, at, at, None, None, 0, 0, 0, -29 * 60, *[None] * 6))
    assert fleet.coverage(plant.results()).select("coverage", "gaps").row(0) == (1, 0)
    hours = fleet.running_hours(plant.results(until=plant.time(20)))["running_hours"].item()
    assert hours * 60 == pytest.approx(19, abs=0.1)


def test_a_sensor_whose_messages_are_refused_is_not_covered(plant):
    plant.engine("a")
    plant.run("a", range(100))
    plant.alert("a", 60, kind="sensor")
    plant.rows[-1].cause = "refused"
    assert fleet.coverage(plant.results())["coverage"].item() == pytest.approx(0.6)


def test_rejects_are_counted_by_topic_and_reason(plant):
    plant.engine("a/b", "North")
    topic = "crankwatch/a%2Fb/accel/x"
    plant.rows += [RejectRow(topic, plant.us(1), "no rate", 40), RejectRow(topic, plant.us(3), "no rate")]
    plant.rows.append(RejectRow("stray", plant.us(2), "not JSON"))
    assert fleet.rejects(plant.results()).select("topic", "messages").rows() == [(topic, 41), ("stray", 1)]
    assert fleet.rejects(plant.results(site="North"))["topic"].to_list() == [topic]


def test_signal_that_the_model_cannot_judge_comes_with_its_reason(plant):
    plant.windows("a", range(5), "unknown", "sampled too slowly")
    plant.windows("b", range(5), "healthy")
    assert unknowns(plant.results()).rows() == [("a", "head", 1, "sampled too slowly")]


def test_days_until_the_disk_is_full(busy):
    assert fleet.disk_use(busy.results()).days_left is None
    (file,) = (busy.folder / "minutes" / "date=2026-03-01").iterdir()
    file.rename(file.with_name(f"{time.time_ns() - 2 * 86_400 * 10**9}-x.parquet"))
    written = sum(each.stat().st_size for each in busy.folder.glob("*/date=2026*/*.parquet"))
    disk = fleet.disk_use(busy.results())
    assert disk.days_left == pytest.approx(disk.free_bytes / (written / 2), rel=0.01)


@pytest.mark.parametrize("in_time", [[0, 1, 2, 3, 4, 9, 10, 11], [0, 11]])
@pytest.mark.parametrize(
    ("never", "expected"), [((), (1, 0, 0)), ((6,), (pytest.approx(10 / 11, 0.01), 1, 0.5))]
)
def test_late_bursts_leave_the_gaps_that_they_would_have_left_in_order(plant, in_time, never, expected):
    plant.bursts("a", [30 * burst for burst in in_time])
    for burst in set(range(12)) - {*in_time, *never}:
        plant.rows.append(FilledGapRow("a", "head", plant.us(30 * burst), plant.us(30 * burst + 2 / 60)))
    assert fleet.coverage(plant.results()).select("coverage", "gaps", "missing_hours").row(0) == expected


@pytest.mark.parametrize(("resumed", "expected"), [(10, (0, 0)), (12, (1, 1))])
def test_head_office_misses_no_pause_between_bursts_after_a_site_is_restored(plant, resumed, expected):
    plant.bursts("a", range(0, 300, 30))
    plant.commit()
    since_backup = GapRow("a", "head", plant.us(60 + 2 / 60), plant.us(30 * resumed), None)
    plant.rows += [since_backup, *fillings(plant.folder, [since_backup], signal_ends(plant.folder, ["a"]))]
    plant.bursts("a", [30 * resumed, 30 * resumed + 30])
    assert fleet.coverage(plant.results()).select("gaps", "missing_hours").row(0) == expected
