"""How far one block is from its channel's baselines, and how sure they are."""

import math
from itertools import pairwise
from typing import NamedTuple

import numba
import numpy as np
from numpy.typing import NDArray

from ...schemas.signals import Array
from ..conditions import Conditions
from .baseline import Baseline, Expected
from .margins import SCALES
from .measures.catalog import (
    DETAIL,
    EVENNESS,
    FIRING,
    GROUPS,
    OF_DETAIL,
    OF_EVENNESS,
    OF_PATTERN,
    PATTERN,
    SINGLE,
)
from .measures.evenness import JUDGED, turn_to
from .unknown_load import by_group, load_doubts

WARMING_DOUBT = 0.1
STEADY_DOUBT = 0.05  # remains of the pattern in steady running, and is already in its scatter
OF_ITS_SIZE = 0.3  # that the full range of load may move a harmonic, beside its usual scale
DEAD_CYLINDER_DB = 2.5  # of the firing, which one of four accounts for
_JUDGED = JUDGED
_NAMED_SPANS = np.array(
    [
        *pairwise(range(SINGLE.stop + 1)),
        *((one.start, one.stop) for one in (DETAIL, PATTERN, PATTERN, EVENNESS)),
    ]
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
    """`doubt` is about the conditions themselves. This turns the evenness in `values` to match."""
    expected = list(map(Baseline.expect, baselines, by_group(at, values)))
    expected[OF_DETAIL] = _with_moving_peaks(expected[OF_DETAIL], baselines[OF_DETAIL], at)
    turn_to(values[EVENNESS], expected[OF_EVENNESS].normal)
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
    doubts[OF_PATTERN] = [math.sqrt(max(one**2 - STEADY_DOUBT**2, 0) + jerks) for one in doubts[OF_PATTERN]]
    doubts = np.array(doubts)
    if at.load is None:
        doubts = np.hypot(doubts, load_doubts(values, errors, drift, scatter))
    changes, judged = values - normal, np.zeros(len(_NAMED_SPANS), bool)
    _find_known(changes, _NAMED_SPANS, judged)
    return Deviation(
        values, normal, drift, changes, errors, scatter, _scales(normal, errors), own_doubts, doubts, judged
    )


def _with_moving_peaks(detail: Expected, baseline: Baseline, at: Conditions) -> Expected:
    """Any peak of the spectrum may be a harmonic, which a new speed moves to another band."""
    if not (from_speed := baseline.doubt_from_speed(at, detail.recent_doubt)):
        return detail
    moved = from_speed * math.sqrt(np.nanmean((detail.normal / SCALES[DETAIL]) ** 2))
    return Expected(detail.normal, *(math.hypot(doubt, moved) for doubt in detail[1:]))


def _scales(normal: Array, errors: Array) -> Array:
    """Conditions move impacts in time, which can change a bin by the whole height of the impact beside it."""
    scales = SCALES.copy()
    _add_steps(normal[PATTERN], scales[PATTERN])
    _add_sizes(normal[EVENNESS], errors[FIRING], scales[EVENNESS])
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


@numba.njit(cache=True)
def _add_sizes(harmonics: Array, firing_error_db: float, scales: Array) -> None:
    """Add a share of each harmonic's size to the scales of both its parts.

    A harmonic is given as a share of the firing, so one that stays as it was grows as the firing falls.
    """
    fall_db = -firing_error_db - DEAD_CYLINDER_DB
    growth = 10 ** (fall_db / 20) if fall_db > 0 else 1.0
    for real in range(0, 2 * _JUDGED, 2):
        size = growth * math.hypot(harmonics[real], harmonics[real + 1])
        if size > 0:
            scales[real] = scales[real + 1] = math.hypot(scales[real], OF_ITS_SIZE * size)
