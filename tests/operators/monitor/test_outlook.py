import numpy as np
import pytest

from crankwatch.operators.monitor.measures.catalog import LEVEL, NAMED
from crankwatch.operators.monitor.outlook import History

HOURS = np.arange(3000.0)


def forecast(rise_db, now_db=3.5, until_db=6.0):
    """The range that is given once the rise reaches `now_db`, and the hours that it then takes."""
    history, rng = History(), np.random.default_rng(0)
    now, end = np.searchsorted(rise_db, [now_db, until_db])
    for hour in range(0, now + 1, 10):
        history.add(hour, np.full(NAMED, rise_db[hour] + rng.normal(0, 0.05)), 1)
    growth = history.growth(LEVEL)
    return growth and growth.hours_to(until_db - now_db), end - now


@pytest.mark.parametrize(
    "rise", [HOURS / 1000, 2 ** (HOURS / 1000) - 1, (HOURS / 1000) ** 3, 0.2 * HOURS / (3001 - HOURS)]
)
def test_the_range_holds_for_straight_and_accelerating_wear(rise):
    (soonest, latest), took = forecast(20 * np.log10(1 + rise))
    assert soonest < took < latest < 15 * soonest


def test_no_range_after_a_jump():
    assert not forecast(HOURS / 500 + 2.2 * (HOURS > 500))[0]


def test_no_range_for_a_rise_that_levels_off():
    assert not forecast(3.55 * (1 - np.exp(-HOURS / 300)))[0]


def test_no_range_far_beyond_what_was_seen():
    assert not forecast(HOURS / 100, until_db=25)[0]
