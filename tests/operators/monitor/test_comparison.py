import numpy as np
import pytest

from crankwatch.operators.monitor.comparison import OUTLYING, RecentBlocks, compare, is_outlier
from crankwatch.operators.monitor.deviation import Deviation
from crankwatch.operators.monitor.margins import DOUBTS, SCALES, scatters, thresholds
from crankwatch.operators.monitor.measures.catalog import (
    GROUPS,
    IMPULSIVENESS,
    LEVEL,
    MOTION,
    NAMED,
    SINGLE,
    SIZE,
)
from crankwatch.schemas.config.monitoring import AlertSettings


def block_of(values, drift, scatter, doubts):
    return Deviation(
        values,
        np.zeros(SIZE),
        drift,
        values,
        values - drift,
        scatter,
        SCALES,
        [],
        doubts,
        np.ones(NAMED, bool),
    )


@pytest.mark.parametrize("blocks", [1, 3, 5, 9])
def test_scores_are_medians_in_margins(blocks):
    rng, settings = np.random.default_rng(blocks), AlertSettings(sensitivity=1.5)
    recent = RecentBlocks(
        rng.normal(1, 5, (9, SIZE)).astype(np.float16), rng.uniform(0, 0.3, (9, len(GROUPS), 2))
    )
    block = block_of(np.zeros(SIZE), rng.normal(size=SIZE), rng.uniform(size=SIZE), recent.doubts[-1])
    now, limits = compare(recent.typical(blocks), block, settings), thresholds(settings)

    medians = np.median(recent.changes[-blocks:], axis=0)
    assert (recent.typical(blocks).changes == medians)[IMPULSIVENESS + 1 :].all()
    changes, drift = np.median(recent.changes[-blocks:].astype(float), axis=0)[SINGLE], block.drift[SINGLE]
    changes[IMPULSIVENESS] = recent.changes[-blocks:, IMPULSIVENESS].min()
    doubts = np.median(recent.doubts[-blocks:], axis=0)[1 * (np.arange(SINGLE.stop) >= MOTION.start)].T
    unsure = np.hypot(scatters(blocks) * block.scatter[SINGLE], DOUBTS * doubts * SCALES[SINGLE])
    steps = changes - changes.clip(np.minimum(drift, 0), np.maximum(drift, 0))
    slow, sudden = (
        1.5 * np.array([changes, steps]) / np.hypot([limits.slow[SINGLE], limits.sudden[SINGLE]], unsure)
    )
    critical = ([changes, changes - drift] / np.hypot(limits.critical[SINGLE], unsure)).max(axis=0)
    assert now.slow[SINGLE] == pytest.approx(slow) and now.sudden[SINGLE] == pytest.approx(sudden)
    assert now.critical[SINGLE] == pytest.approx(np.minimum(critical, np.maximum(slow, sudden)))
    assert now.score == max(*now.slow, *now.sudden, -now.sudden[LEVEL])


@pytest.mark.parametrize("margins", [-1.01, -0.99, 0.99, 1.01, np.nan])
def test_a_block_beyond_its_margin_is_an_outlier(margins):
    values, settings = np.zeros(SIZE), AlertSettings()
    values[LEVEL] = margins * np.linalg.norm(
        [settings.level_db, OUTLYING * 0.5, DOUBTS * 0.2 * SCALES[LEVEL]]
    )
    block = block_of(values, np.zeros(SIZE), np.full(SIZE, 0.5), np.full((len(GROUPS), 2), [0.9, 0.2]))
    assert is_outlier(block, settings) == (abs(margins) > 1)
