"""A backlog, from the pipeline to the reports."""

import pytest

from crankwatch.fleet import coverage, running_hours
from crankwatch.operators.pipeline import Pipeline
from crankwatch.schemas.config.fleet_file import Fleet
from tests.support.streams import T0, frames


@pytest.mark.parametrize("parts", [[(0, 60), (180, 120), (60, 120)], [(180, 120), (0, 180)]])
def test_reports_count_each_second_once_and_show_no_filled_gap(plant, parts):
    pipeline = Pipeline(Fleet())
    for start_s, seconds in parts:
        for frame in frames(seconds, start_s=start_s, rpm=300, size=1280):
            pipeline.push(frame, T0 + 300_000_000)
        plant.rows += pipeline.process()
    plant.rows += pipeline.finish()
    results = plant.results()
    assert running_hours(results).select("running_hours", "analysed_hours").row(0) == pytest.approx(
        [1 / 12] * 2
    )
    assert coverage(results).select("coverage", "gaps").row(0) == (1, 0)
