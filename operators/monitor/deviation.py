"""How far one block is from its channel's baselines, and how sure they are."""

import math
from itertools import pairwise
from typing import NamedTuple

import numba
import numpy as np
from numpy.typing import NDArray

from ...schemas.signals import Array
from ..conditions import Conditions
from .baseline import Baseline
from .margins import SCALES, UNKNOWN_LOAD
from .measures.catalog import (
    BANDS,
    DETAIL,
    GROUPS,
    LEVEL,
    PATTERN,
    SINGLE,
)

SLOW, SUDDEN = range(2)
WARMING_DOUBT = 0.1
STEADY_DOUBT = 0.05  # remains of the pattern in steady running, and is already in its scatter
FIRING_BANDS = slice(BANDS.start + 2, BANDS.start + 4)  # 63 and 125 Hz
FULL_STEP_LEVEL_DB, FULL_STEP_FIRING_DB = 4.0, 6.0  # changes that may each mean any step in load
HIDDEN_STEPS = np.array([0.2, 0.5])  # of the load, that the levels may not show: for detail, for pattern
_NAMED_SPANS = np.array(
    [*pairwise(range(SINGLE.stop + 1)), *((one.start, one.stop) for one in (DETAIL, PATTERN, PATTERN))]
)


class Deviation(NamedTuple):
    """One block against the baselines."""

    values: Array
    normal: Array  # NaN where a baseline is too young to judge by
    drift: Array
    changes: Array  # from normal
    errors: Array  # from normal plus drift, for young baselines too
    scatter: Array
    scales: Array
    own_doubts: list[float]  # of each baseline about the recent past
    doubts: Array  # by group, for SLOW and SUDDEN, with what is unknown of the conditions
    judged: NDArray[np.bool_]  # for each named measure: whether it is there, and has a baseline


def deviation(
    baselines: list[Baseline], at: Conditions, values: Array, blocks: int, doubt: float
) -> Deviation:
    """`doubt` is about the conditions themselves."""
    expected = [baseline.expect(at) for baseline in baselines]
    normal = np.concatenate([one.normal for one in expected])
    drift = np.concatenate([baseline.drift for baseline in baselines], dtype=float)
    scatter = np.concatenate([baseline.scatter for baseline in baselines], dtype=float)
    errors, own_doubts = values - normal - drift, [one.recent_doubt for one in expected]
    for baseline, group in zip(baselines, GROUPS, strict=True):
        # The shape has many measures, whose scatter takes longer to learn.
        if baseline.count < (3 * blocks if group is DETAIL else blocks) + 2:
            normal[group] = np.nan
    doubts = [[math.hypot(slow, doubt), math.hypot(sudden, doubt)] for _, slow, sudden in expected]
    # Warming moves impacts through the cycle, which changes the pattern in jerks that no surface fits.
    jerks = (WARMING_DOUBT * at.cold_oil) ** 2
    doubts[-1] = [math.sqrt(max(one**2 - STEADY_DOUBT**2, 0) + jerks) for one in doubts[-1]]
    doubts = np.hypot(doubts, _load_doubts(errors)) if at.load is None else np.array(doubts)
    changes, judged = values - normal, np.zeros(len(_NAMED_SPANS), bool)
    _find_known(changes, _NAMED_SPANS, judged)
    return Deviation(
        values, normal, drift, changes, errors, scatter, _scales(normal), own_doubts, doubts, judged
    )


def _load_doubts(errors: Array) -> Array:
    """The doubts from an unknown load. Without a step in the levels, the finer measures stay sharper."""
    step = abs(errors[LEVEL]) / FULL_STEP_LEVEL_DB + abs(errors[FIRING_BANDS].mean()) / FULL_STEP_FIRING_DB
    doubts = np.full((len(GROUPS), 2), UNKNOWN_LOAD)
    doubts[-2:, SUDDEN] *= np.fmin(1, HIDDEN_STEPS + step)  # it is NaN at first
    return doubts


def _scales(normal: Array) -> Array:
    """Conditions move impacts in time, which can change a bin by the whole height of the impact beside it."""
    scales = SCALES.copy()
    _add_steps(normal[PATTERN], scales[PATTERN])
    return scales


@numba.njit(cache=True)
def _find_known(changes: Array, spans: NDArray[np.int64], known: NDArray[np.bool_]) -> None:
    """Whether each span holds a change that is a number."""
    for index in range(len(spans)):
        for at in range(spans[index, 0], spans[index, 1]):
            if math.isfinite(changes[at]):
                known[index] = True
                break


@numba.njit(cache=True)
def _add_steps(pattern: Array, scales: Array) -> None:
    """Add the pattern's range over the five bins around each."""
    for one in range(len(pattern)):
        lowest = highest = pattern[one]
        for other in range(one - 4, one):
            lowest, highest = min(lowest, pattern[other]), max(highest, pattern[other])
        scales[one - 2] += highest - lowest if highest > lowest else 0.0
