"""Health, need, hours and coverage agree with what happened and with each other, in any period."""

from itertools import pairwise

import polars as pl
import pytest
from hypothesis import example, given, settings
from hypothesis import strategies as st

from crankwatch import fleet
from crankwatch.fleet.queries.period import period
from crankwatch.fleet.queries.worklist import worklist

DAY = 1440
END = 5 * DAY
BURSTS = range(0, END - 30, 40)
TESTS = [(600, 603), (2 * DAY - 2, 2 * DAY + 1), (4 * DAY + 7, 4 * DAY + 10)]
FAULT, FAULT_STOP, SILENT, GAP = 3 * DAY - 5, 3 * DAY + 2, 2 * DAY + 30, (DAY - 90, DAY + 150)
# In minutes: when each engine ran, and when its signal was lost.
RAN = {
    "two channels": [(0, GAP[0]), (GAP[1], END)],
    "bursts": [(0, BURSTS[-1] + 2 / 60)],
    "standby": TESTS,
    "faulty": [(2 * DAY, FAULT_STOP)],
    "silent": [(DAY, SILENT)],
}
LOST = {"two channels": [GAP], "silent": [(SILENT, 10 * END)]}
SITES = {"two channels": "North", "bursts": "North", "standby": "South", "faulty": "South", "silent": "West"}


def health_at(minute):
    return 0.13 if minute >= FAULT_STOP - 1 else 0.5 if minute >= FAULT else 1


def write(plant):
    for name, site in SITES.items():
        plant.engine(name, site, type=name, minute=RAN[name][0][0])
    for start, end in RAN["two channels"]:
        plant.run("two channels", range(start, end), label="healthy", health=0.9)
        plant.run("two channels", range(start, end), channel="block", label="unknown", health=0.8)
    plant.gap("two channels", *GAP)
    plant.bursts("bursts", BURSTS)
    for start, end in TESTS:
        plant.status("standby", start, "healthy")
        plant.run("standby", range(start, end))
        plant.status("standby", end, "stopped")
    for (_, end), (start, _) in pairwise(TESTS):
        plant.gap("standby", end, start)
    plant.run("faulty", range(2 * DAY, FAULT_STOP), health=health_at)
    plant.alert("faulty", FAULT, severity="critical")
    plant.status("faulty", FAULT_STOP, "stopped")
    plant.run("silent", range(DAY, SILENT))
    plant.status("silent", SILENT, "offline")
    plant.commit()


def overlap(spans, since, until):
    return sum(max(min(end, until) - max(start, since), 0) for start, end in spans)


def expected(name, since, until):
    health = {"two channels": 0.8, "faulty": health_at(min(until, FAULT_STOP) - 1)}.get(name, 1)
    alarmed = {"faulty": ("visit now", FAULT), "silent": ("check sensor", SILENT)}
    lost = overlap(LOST.get(name, ()), since, until)
    coverage = 1 - lost / (until - max(since, RAN[name][0][0]))
    need, start = alarmed.get(name, (None, until))
    need = need if start < until else "watch" if coverage < 0.9 else "none"
    return need, health, overlap(RAN[name], since, until) / 60, coverage


def test_for_any_period_and_filter(plant):
    write(plant)

    @settings(max_examples=8)
    @given(st.integers(0, END - 1), st.integers(1, END), st.sampled_from(sorted(SITES)))
    @example(END - 60, 60, "bursts")
    @example(4 * DAY, DAY, "faulty")
    @example(0, END, "standby")
    def check(since, length, chosen):
        until = min(since + length, END)
        results = fleet.Results(plant.folder, since=plant.time(since), until=plant.time(until))
        rows = worklist(results)
        assert set(rows["engine"]) == {name for name in RAN if RAN[name][0][0] < until}
        for row in rows.to_dicts():
            need, health, hours, coverage = expected(row["engine"], since, until)
            assert (row["need"], row["health"]) == (need, pytest.approx(health)), row
            assert row["running_hours"] == pytest.approx(hours, abs=1e-4), row
            assert row["coverage"] in (pytest.approx(coverage), *[None] * (not row["windows"])), row
        for name, narrowed in (("site", SITES[chosen]), ("engine", chosen)):
            part = results.replace(**{name: narrowed})
            assert period(part) == period(results)
            assert worklist(part).to_dicts() == [
                {
                    key: pytest.approx(value) if isinstance(value, float) else value
                    for key, value in row.items()
                }
                for row in rows.filter(pl.col(name) == narrowed).to_dicts()
            ]
        hourly = fleet.trends(results, "1h")
        assert hourly["running_hours"].max() <= 1.0001 if hourly.height else not rows["running_hours"].sum()
        assert hourly["running_hours"].sum() == pytest.approx(rows["running_hours"].sum(), abs=1e-3)
        labelled = rows.filter(engine="two channels")["running_hours"].sum()
        assert fleet.verdict_hours(results)["hours"].sum() == pytest.approx(labelled)

    check()


def test_the_last_day_is_the_same_for_a_site_that_has_gone_silent(plant):
    write(plant)
    day, silent = (fleet.last(plant.results(site=site), "1d") for site in (None, "West"))
    assert period(silent) == period(day) == (plant.time(4 * DAY), plant.time(END))
    assert worklist(silent).select("need", "running_hours", "coverage").rows() == [("check sensor", 0, 0)]
