"""Compares a channel's latest blocks with its baselines.

A slow change is a rise above normal. A sudden one is a step away from both normal and the recent past, which
is known more exactly. A slow fall is neither: it is how a healthy machine settles.
"""

import math
from typing import NamedTuple

import msgspec
import numba
import numpy as np
from numpy.typing import NDArray

from ...schemas.config.monitoring import AlertSettings
from ...schemas.packing import State
from ...schemas.signals import Array
from .deviation import SUDDEN, Deviation
from .margins import DOUBTS, scatters, thresholds
from .measures.catalog import (
    BANDS,
    GROUPS,
    IMPULSIVENESS,
    LEVEL,
    MOTION,
    NAMED,
    ORDERS,
    PATTERN,
    SINGLE,
    SIZE,
    VELOCITY,
)

MOST_BLOCKS = 9
OUTLYING = 3.0  # standard deviations
FAINT_DB = 13.0  # a band or an order this far under its whole is too faint for its rise to matter
FAINT_VELOCITY_DB = 0.0  # and so is a velocity under 1 mm/s
_GROUP_OF = np.repeat(range(len(GROUPS)), [group.stop - group.start for group in GROUPS])  # by measure
_SHAPE_AT, _PATTERN_AT = SINGLE.stop, PATTERN.start
# The shape is an RMS over many bands, which scatter moves far less than it moves the worst of them.
_NOISE_SHARES = np.array([1, 1, 0.3, 1])[_GROUP_OF]
_LEAST_NORMAL = np.full(SIZE, -np.inf)
_LEAST_NORMAL[MOTION] = FAINT_VELOCITY_DB
_IMPACT_BINS = 12  # about as long as an impact rings


class Comparison(NamedTuple):
    """For each named measure: its typical change in dB, and its scores, which are 1 at the margin."""

    change: Array  # from normal
    margin: Array  # of a slow change, or else of a sudden one
    slow: Array
    sudden: Array
    scores: Array  # the higher of the two
    critical: Array  # 1 at the size that is critical
    fall: float  # the score of a sudden fall of the overall level
    score: float  # the highest of `scores` and `fall`
    doubts: Array


class Typical(NamedTuple):
    """The median of some blocks' changes from normal, and of their doubts."""

    changes: NDArray[np.float32]
    doubts: Array
    blocks: int


class RecentBlocks(State):
    """How far the last few blocks were from normal, the latest last."""

    changes: NDArray[np.float16] = msgspec.field(
        default_factory=lambda: np.zeros((MOST_BLOCKS, SIZE), np.float16)
    )
    doubts: Array = msgspec.field(default_factory=lambda: np.zeros((MOST_BLOCKS, len(GROUPS), 2)))

    def add(self, block: Deviation, clipped: bool) -> None:
        values, least = block.values, _LEAST_NORMAL.copy()
        least[BANDS] = values[LEVEL] - FAINT_DB
        least[ORDERS] = max(values[VELOCITY] - FAINT_DB, FAINT_VELOCITY_DB)
        changes = values - np.maximum(block.normal, least)
        if clipped:  # the true level is at least what was measured, and nothing else can be believed
            changes[LEVEL], changes[LEVEL + 1 :] = max(changes[LEVEL], self.changes[-1, LEVEL]), 0
        changes[~np.isfinite(changes)] = 0
        self.changes[:-1], self.doubts[:-1] = self.changes[1:], self.doubts[1:]
        self.changes[-1], self.doubts[-1] = changes, block.doubts

    def typical(self, blocks: int) -> Typical:
        recent = self.changes[-blocks:].astype(np.float32)
        # Stray shocks move the impulsiveness of many blocks. The engine's own impacts move that of all.
        recent[:, IMPULSIVENESS] = min(recent[:, IMPULSIVENESS].tolist())
        doubts = _median(self.doubts[-blocks:].reshape(blocks, -1).copy())
        return Typical(_median(recent), doubts.reshape(-1, 2), blocks)


def compare(typical: Typical, block: Deviation, settings: AlertSettings) -> Comparison:
    """`block` is the latest of those that `typical` stands for."""
    changes, doubts, blocks = typical
    unsure = _unsure(block.scatter, scatters(blocks), block.scales, DOUBTS * doubts)
    figures = np.empty((6, NAMED))
    limits, latest = thresholds(settings), block.values - block.normal
    highest = _score(
        changes,
        block.drift,
        latest,
        unsure,
        limits.sudden,
        limits.slow,
        limits.critical,
        settings.sensitivity,
        figures,
    )
    change, margin, slow, sudden, scores, critical = figures
    fall = -float(sudden[LEVEL])
    return Comparison(change, margin, slow, sudden, scores, critical, fall, max(highest, fall), doubts)


def is_outlier(block: Deviation, settings: AlertSettings) -> bool:
    """Whether this block alone is too far from the recent past to be learned from."""
    unsure = _unsure(block.scatter, OUTLYING, block.scales, DOUBTS * block.doubts)
    return _is_beyond(block.errors, block.normal, unsure[SUDDEN], thresholds(settings).sudden)


@numba.njit(cache=True)
def _median(rows: np.ndarray) -> np.ndarray:
    """Of each column, for an odd number of rows. All columns are sorted at once, in place."""
    for end in range(len(rows) - 1, len(rows) // 2 - 1, -1):
        for row in range(end):
            lower, upper = rows[row], rows[row + 1]
            for column in range(len(lower)):
                one, other = lower[column], upper[column]
                lower[column], upper[column] = min(one, other), max(one, other)
    return rows[len(rows) // 2]


@numba.njit(cache=True)
def _unsure(scatter: Array, deviations: float, scales: Array, doubts: Array) -> Array:
    """Each measure's variance from scatter and doubt, for a slow change and for a sudden one."""
    unsure = np.empty((2, len(scatter)))
    for kind in range(2):
        for index in range(len(scatter)):
            noise = deviations * _NOISE_SHARES[index] * scatter[index]
            unsure[kind, index] = noise**2 + (doubts[_GROUP_OF[index], kind] * scales[index]) ** 2
    return unsure


@numba.njit(cache=True, error_model="numpy")
def _score(
    medians: NDArray[np.float32],
    drift: Array,
    latest: Array,
    unsure: Array,
    sudden_db: Array,
    slow_db: Array,
    critical_db: Array,
    sensitivity: float,
    figures: Array,
) -> float:
    """Fill `figures` with the first fields of a Comparison, and give the highest score.

    `latest` is NaN for a measure that the latest block can't be judged by.
    """
    slow_unsure, sudden_unsure = unsure[0], unsure[1]
    changes, steps = np.empty(len(medians)), np.zeros(len(medians))
    for index in range(len(changes)):
        changes[index] = medians[index]
        if not math.isnan(latest[index]):
            drifted = min(max(changes[index], min(drift[index], 0)), max(drift[index], 0))
            steps[index] = changes[index] - drifted
    change, margin = _named(changes, slow_unsure, slow_db)
    step, step_margin = _named(steps, sudden_unsure, sudden_db)
    for index in range(len(change)):
        slow, sudden = (
            sensitivity * change[index] / margin[index],
            sensitivity * step[index] / step_margin[index],
        )
        score, critical = max(slow, sudden), 0.0
        if index < _SHAPE_AT:  # a step up from a settled level counts in full, once it has passed the margin
            critical = max(
                changes[index] / math.sqrt(critical_db[index] ** 2 + slow_unsure[index]),
                (changes[index] - drift[index]) / math.sqrt(critical_db[index] ** 2 + sudden_unsure[index]),
            )
        elif index == _SHAPE_AT:
            change[index], margin[index] = step[index], step_margin[index]
        own = change[index], margin[index] / sensitivity, slow, sudden, score, min(critical, score)
        for row, figure in enumerate(own):
            figures[row, index] = figure
    return figures[4].max()


@numba.njit(cache=True)
def _is_beyond(errors: Array, normal: Array, unsure: Array, smallest: Array) -> bool:
    known = np.zeros(len(errors))
    for index in range(len(errors)):
        if math.isfinite(normal[index] + errors[index]):
            known[index] = errors[index]
    change, margin = _named(known, unsure, smallest)
    return (np.abs(change) > margin).any()  # pyright: ignore[reportReturnType]


@numba.njit(cache=True, error_model="numpy")
def _named(changes: Array, unsure: Array, smallest: Array) -> tuple[Array, Array]:
    """Each named measure's change and margin. `unsure` is the variance from scatter and doubt."""
    change, margin = np.zeros(len(smallest)), smallest.copy()
    for index in range(_SHAPE_AT):
        change[index], margin[index] = changes[index], math.sqrt(smallest[index] ** 2 + unsure[index])
    shape, timing, strength = _SHAPE_AT, _SHAPE_AT + 1, _SHAPE_AT + 2

    squares = scores = bands = 0.0
    for index in range(_SHAPE_AT, _PATTERN_AT):
        squares, bands = squares + changes[index] ** 2, bands + (changes[index] != 0)
        scores += changes[index] ** 2 / (smallest[shape] ** 2 + unsure[index])
    if scores:
        bands = max(bands, 9)
        change[shape], margin[shape] = math.sqrt(squares / bands), math.sqrt(squares / scores)

    pattern, parts = changes[_PATTERN_AT:], np.sqrt(unsure[_PATTERN_AT:])
    mean, doubt = pattern[-_IMPACT_BINS:].mean(), parts[-_IMPACT_BINS:].mean()  # of the bins before `one`
    for one in range(len(pattern)):
        for index, size, part in (timing, pattern[one], parts[one]), (strength, mean, 0.6 * doubt):
            bound = math.sqrt(smallest[index] ** 2 + part**2)
            if abs(size) / bound > change[index] / margin[index]:
                change[index], margin[index] = abs(size), bound
        mean += (pattern[one] - pattern[one - _IMPACT_BINS]) / _IMPACT_BINS
        doubt += (parts[one] - parts[one - _IMPACT_BINS]) / _IMPACT_BINS
    return change, margin
