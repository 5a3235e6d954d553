"""The stored margin is the one that decides."""

import numpy as np
import pytest

from crankwatch.operators.monitor import trends
from crankwatch.operators.monitor.measures.catalog import BANDS, LEVEL, NAMED, SHAPE, STRENGTH, TIMING, UNEVEN
from crankwatch.operators.windowing.windower import cut_windows
from crankwatch.schemas.tables.alerts import MeasureRow
from tests.support.rig import RAISED
from tests.support.rocking import RockingEngine


def rows_of(rig, measure):
    return [row for row in rig.table(MeasureRow) if row.measure == measure]


@pytest.mark.parametrize("fuel", [0, 0.25])
def test_the_balance_is_beyond_its_margin_once_it_alerts(rig, fuel):
    engine = RockingEngine("four", seed=1)
    for count, share in (14, 1), (5, fuel):
        messages = [one for _ in range(count) for one in engine.run(1500, 0.7, share, every_s=600)]
        rig.feed(cut_windows(messages, rig.fleet))
        last = rows_of(rig, "balance of the cylinders")[-1]
        assert (last.value > last.margin, rig.events) == ((False, []) if share == 1 else (True, [RAISED]))


def test_a_band_has_its_sudden_margin_of_4_db_and_not_its_slow_one_of_6(rig):
    rig.run(180)
    last = rows_of(rig, "level around 4 kHz")[-1]
    assert 20 * np.log10(1 + last.margin / last.expected) == pytest.approx(4, abs=0.3)


@pytest.mark.parametrize(
    ("index", "change", "drift", "sudden_score", "margin"),
    [
        *((index, 6, 0, 1.5, 4) for index in (BANDS.start, TIMING, STRENGTH, SHAPE, UNEVEN)),
        (BANDS.start, 4, 2, 0.5, 6),  # on top of its drift
        (BANDS.start, 9, 7, 0.5, 8),  # the slow margin is nearer
        (BANDS.start, 1, 2, 0, 7),  # no step shows the sudden margin, so it is the last known
        (BANDS.start, -3, -2, -0.25, 4),
        (LEVEL, -9, -7, -0.5, 11),  # a slow fall never counts
        (LEVEL, -5, 2, -1.25, 4),
    ],
)
def test_the_margin_is_where_the_score_would_be_1(index, change, drift, sudden_score, margin):
    changes, slow, scores, margins = (np.full(NAMED, float(one)) for one in (change, 8, sudden_score, 0))
    known = np.full(NAMED, 5, np.float32)
    trends._nearest_margins(changes, slow, scores, np.full(SHAPE, float(drift)), known, margins)
    assert margins[index] == margin
