"""A sensor that sends nothing from a standing engine."""

import numpy as np
import pytest

from crankwatch import fleet
from crankwatch.operators.pipeline import Pipeline
from crankwatch.schemas.config.fleet_file import Fleet
from crankwatch.schemas.signals import SECOND, Crank, Frame
from crankwatch.storage.parquet import append
from tests.support.harness import table

T0 = 1_750_000_000 * SECOND
TEETH_S = np.flatnonzero(np.arange(120) % 60 < 58) / 1500  # one cycle of a 60-2 wheel


@pytest.mark.parametrize(("gain", "state"), [(1, "stopped"), (5, "alerting")])
def test_a_stop_is_told_at_once_and_costs_no_coverage_though_the_teeth_end_with_it(tmp_path, gain, state):
    pipeline, rows, rng = Pipeline(Fleet()), [], np.random.default_rng(1)
    for step, level in enumerate([1] * 400 + [gain] * 300 + [0] * 900 + [gain] * 200):
        t_us = T0 + step * 80_000
        pipeline.push(Crank("e", t_us, 1500, 0.7, teeth_s=TEETH_S) if level else Crank("e", t_us, 0), t_us)
        if level:
            pipeline.push(Frame("e", "x", t_us, 10_000, level * rng.standard_normal(800, np.float32)), t_us)
        if step % 25 == 24:
            rows += pipeline.tick(t_us, 2)
        if step == 775:
            assert [row.state for row in rows if row.table == "status"][-1] == state
    append(tmp_path, rows + pipeline.finish())
    assert table(tmp_path, "gaps").height == 1
    found = fleet.coverage(fleet.Results(tmp_path)).row(0, named=True)
    assert found["gaps"] == 0 and 3600 * found["missing_hours"] < 4
