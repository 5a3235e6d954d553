"""The stored margin is the one that decides."""

import numpy as np
import pytest

from crankwatch.operators.windowing.windower import cut_windows
from crankwatch.schemas.tables.alerts import MeasureRow
from tests.support.rig import DAY, HOUR, RAISED
from tests.support.rocking import RockingEngine


def rows_of(rig, measure):
    return [row for row in rig.table(MeasureRow) if row.measure == measure]


@pytest.mark.parametrize(("fuel", "raised"), [(0, ("drift", "raised", "critical")), (0.25, RAISED)])
def test_the_balance_is_beyond_its_margin_once_it_alerts(rig, fuel, raised):
    engine = RockingEngine("four", seed=1)
    for count, share in (14, 1), (5, fuel):
        messages = [one for _ in range(count) for one in engine.run(1500, 0.7, share, every_s=600)]
        rig.feed(cut_windows(messages, rig.fleet))
        last = rows_of(rig, "balance of the cylinders")[-1]
        assert (last.value > last.margin, rig.events) == ((False, []) if share == 1 else (True, [raised]))


def test_a_band_has_its_sudden_margin_of_4_db_and_not_its_slow_one_of_6(rig):
    rig.run(180)
    last = rows_of(rig, "level around 4 kHz")[-1]
    assert 20 * np.log10(1 + last.margin / last.expected) == pytest.approx(4, abs=0.3)


def test_a_level_that_has_settled_stays_inside_its_margin(rig):
    rig.run(30 * DAY, (1, 0.3), every_s=HOUR)
    last = rows_of(rig, "overall level")[-1]
    assert last.expected / 2 > last.value > last.expected / (1 + last.margin / last.expected)
