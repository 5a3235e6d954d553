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
from .deviation import Deviation
from .margins import DOUBTS, SLOW, SUDDEN, scatters, thresholds
from .measures.catalog import (
    BANDS,
    EVENNESS,
    GROUPS,
    IMPULSIVENESS,
    LEVEL,
    NAMED,
    OF_EVENNESS,
    OF_LEVELS,
    ORDERS,
    PATTERN,
    SINGLE,
    SIZE,
    UNEVEN,
    VELOCITY,
)
from .measures.evenness import JUDGED

MOST_BLOCKS = 9
OUTLYING = 3.0  # standard deviations
FAINT_DB = 13.0  # a band or an order this far under its whole is too faint for its rise to matter
FAINT_VELOCITY_DB = 0.0  # and so is a velocity under 1 mm/s
_GROUP_OF = np.repeat(range(len(GROUPS)), [group.stop - group.start for group in GROUPS])  # by measure
_SHAPE_AT, _PATTERN_AT, _EVENNESS_AT, _JUDGED = SINGLE.stop, PATTERN.start, EVENNESS.start, JUDGED
_LEVEL, _IMPULSIVENESS, _VELOCITY, _SLOW, _SUDDEN = LEVEL, IMPULSIVENESS, VELOCITY, SLOW, SUDDEN
_BANDS, _ORDERS = (BANDS.start, BANDS.stop), (ORDERS.start, ORDERS.stop)
# The shape is an RMS over many bands, which scatter moves far less than it moves the worst of them.
# The evenness counts only when two of its harmonics agree.
_NOISE_SHARES = np.array([1, 1, 0.3, 1, 0.75])[_GROUP_OF]
_IMPACT_BINS = 12  # about as long as an impact rings

Bits = NDArray[np.int16]


class Comparison(NamedTuple):
    """For each named measure: its typical change in dB, and its scores, which are 1 at the margin."""

    change: Array  # from normal
    margin: Array  # the change that would score 1, as a slow or as a sudden one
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
        changes = np.empty(SIZE, np.float32)
        _changes(block.values, block.normal, changes)
        if clipped:  # the true level is at least what was measured, and nothing else can be believed
            changes[LEVEL], changes[LEVEL + 1 :] = max(changes[LEVEL], self.changes[-1, LEVEL]), 0
        self.changes = np.concatenate([self.changes[1:], changes[None]], dtype=np.float16)
        self.doubts = np.concatenate([self.doubts[1:], block.doubts[None]])

    def typical(self, blocks: int) -> Typical:
        changes, doubts = np.empty(SIZE, np.float16), np.empty(self.doubts.shape[1:])
        _medians(self.changes.view(np.int16), self.doubts, blocks, changes.view(np.int16), doubts)
        return Typical(changes.astype(np.float32), doubts, blocks)


def compare(typical: Typical, block: Deviation, settings: AlertSettings) -> Comparison:
    """`block` is the latest of those that `typical` stands for."""
    changes, doubts, blocks = typical
    figures, unsure = np.empty((6, NAMED)), (block.scatter, scatters(blocks), block.scales, DOUBTS * doubts)
    sudden_db, slow_db, critical_db = thresholds(settings)
    limits = sudden_db, slow_db, critical_db, settings.sensitivity
    highest = _score(changes, block.drift, block.changes, *unsure, *limits, figures)
    change, margin, slow, sudden, scores, critical = figures
    fall = -float(sudden[LEVEL])
    return Comparison(change, margin, slow, sudden, scores, critical, fall, max(highest, fall), doubts)


def is_outlier(block: Deviation, settings: AlertSettings) -> bool:
    """Whether this block alone is too far from the recent past to be learned from."""
    unsure = block.scatter, block.scales, DOUBTS * block.doubts
    return _is_beyond(block.errors, block.normal, *unsure, thresholds(settings).sudden)


def is_uneven(block: Deviation, own_doubt: float, settings: AlertSettings) -> bool:
    """Whether this block's evenness alone would be beyond its margin, if its baseline had this doubt."""
    unsure = _unsure_with(block, OF_EVENNESS, own_doubt)
    change, margin = _middle(block.errors[EVENNESS], unsure, thresholds(settings).sudden[UNEVEN])
    return bool(block.judged[UNEVEN]) and settings.sensitivity * change > margin


def is_louder(block: Deviation, own_doubt: float, settings: AlertSettings) -> bool:
    """The same for its overall level."""
    margin = math.sqrt(settings.level_db**2 + _unsure_with(block, OF_LEVELS, own_doubt)[LEVEL])
    return bool(block.judged[LEVEL] and settings.sensitivity * block.errors[LEVEL] > margin)


def _unsure_with(block: Deviation, group: int, own_doubt: float) -> Array:
    others, own = max(block.doubts[group, SUDDEN] ** 2 - block.own_doubts[group] ** 2, 0), GROUPS[group]
    return DOUBTS**2 * (own_doubt**2 + others) * block.scales[own] ** 2 + block.scatter[own] ** 2


@numba.njit(cache=True)
def _changes(values: Array, normal: Array, changes: NDArray[np.float32]) -> None:
    """From normal, or from the least that is not too faint. 0 where that is not known."""
    least = np.full(len(values), -np.inf)
    least[_BANDS[0] : _BANDS[1]] = values[_LEVEL] - FAINT_DB
    least[_VELOCITY] = FAINT_VELOCITY_DB
    least[_ORDERS[0] : _ORDERS[1]] = np.maximum(values[_VELOCITY] - FAINT_DB, FAINT_VELOCITY_DB)
    for index in range(len(values)):
        change = values[index] - np.maximum(normal[index], least[index])
        changes[index] = change if math.isfinite(change) else 0


@numba.njit(cache=True)
def _medians(bits: Bits, doubts: Array, blocks: int, median_bits: Bits, median_doubts: Array) -> None:
    """Of the last blocks' changes and doubts."""
    ranks = _ranks(bits[-blocks:])
    # Stray shocks move the impulsiveness of many blocks. The engine's own impacts move that of all.
    ranks[:, _IMPULSIVENESS] = ranks[:, _IMPULSIVENESS].min()
    median_bits[:] = _ranks(_median(ranks))
    median_doubts.ravel()[:] = _median(doubts[-blocks:].copy().reshape(blocks, -1))


@numba.njit(cache=True)
def _ranks(bits: Bits) -> Bits:
    """Turn the bits of float16 numbers, which numba lacks, into integers in the same order, or back."""
    ranks = bits.copy()
    each = ranks.ravel()
    for index in range(len(each)):
        each[index] ^= 0x7FFF if each[index] < 0 else 0
    return ranks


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
    """Each measure's variance from scatter and doubt. `doubts` has one for each group."""
    unsure = np.empty(len(scatter))
    for index in range(len(scatter)):
        noise = deviations * _NOISE_SHARES[index] * scatter[index]
        unsure[index] = noise**2 + (doubts[_GROUP_OF[index]] * scales[index]) ** 2
    return unsure


@numba.njit(cache=True, error_model="numpy")
def _score(
    medians: NDArray[np.float32],
    drift: Array,
    latest: Array,
    scatter: Array,
    deviations: float,
    scales: Array,
    doubts: Array,
    sudden_db: Array,
    slow_db: Array,
    critical_db: Array,
    sensitivity: float,
    figures: Array,
) -> float:
    """Fill `figures` with the first fields of a Comparison, and give the highest score.

    `latest` is NaN for a measure that the latest block can't be judged by.
    """
    slow_unsure = _unsure(scatter, deviations, scales, doubts[:, _SLOW])
    sudden_unsure = _unsure(scatter, deviations, scales, doubts[:, _SUDDEN])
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
            change[index] = step[index]
        drifted = change[index] - step[index]
        nearest = min(margin[index] / sensitivity, step_margin[index] / sensitivity + max(drifted, 0))
        if index == _LEVEL and change[index] < 0:  # only a sudden fall counts
            nearest = step_margin[index] / sensitivity - drifted
        own = change[index], nearest, slow, sudden, score, min(critical, score)
        for row, figure in enumerate(own):
            figures[row, index] = figure
    return figures[4].max()


@numba.njit(cache=True)
def _is_beyond(
    errors: Array, normal: Array, scatter: Array, scales: Array, doubts: Array, smallest: Array
) -> bool:
    known = np.zeros(len(errors))
    for index in range(len(errors)):
        if math.isfinite(normal[index] + errors[index]):
            known[index] = errors[index]
    change, margin = _named(known, _unsure(scatter, OUTLYING, scales, doubts[:, _SUDDEN]), smallest)
    return (np.abs(change) > margin).any()  # pyright: ignore[reportReturnType]


@numba.njit(cache=True, error_model="numpy")
def _named(changes: Array, unsure: Array, smallest: Array) -> tuple[Array, Array]:
    """Each named measure's change and margin. `unsure` is the variance from scatter and doubt."""
    change, margin = np.zeros(len(smallest)), smallest.copy()
    for index in range(_SHAPE_AT):
        change[index], margin[index] = changes[index], math.sqrt(smallest[index] ** 2 + unsure[index])
    shape, timing, strength, uneven = _SHAPE_AT, _SHAPE_AT + 1, _SHAPE_AT + 2, _SHAPE_AT + 3

    squares = scores = bands = 0.0
    for index in range(_SHAPE_AT, _PATTERN_AT):
        squares, bands = squares + changes[index] ** 2, bands + (changes[index] != 0)
        scores += changes[index] ** 2 / (smallest[shape] ** 2 + unsure[index])
    if scores:
        bands = max(bands, 9)
        change[shape], margin[shape] = math.sqrt(squares / bands), math.sqrt(squares / scores)

    pattern, parts = changes[_PATTERN_AT:_EVENNESS_AT], np.sqrt(unsure[_PATTERN_AT:_EVENNESS_AT])
    change[timing], margin[timing] = _furthest(pattern, parts, smallest[timing])
    change[strength], margin[strength] = _furthest(
        _smoothed(pattern), 0.6 * _smoothed(parts), smallest[strength]
    )
    change[uneven], margin[uneven] = _middle(changes[_EVENNESS_AT:], unsure[_EVENNESS_AT:], smallest[uneven])
    return change, margin


@numba.njit(cache=True)
def _middle(changes: Array, unsure: Array, smallest: float) -> tuple[float, float]:
    """The size and the margin of the change of the low harmonic that is the middle one in margins.

    A weak cylinder moves them all. A resonance or an unbalance moves one.
    """
    sizes, margins = np.empty(_JUDGED), np.empty(_JUDGED)
    for one in range(_JUDGED):
        sizes[one] = math.hypot(changes[2 * one], changes[2 * one + 1])
        margins[one] = math.sqrt(smallest**2 + max(unsure[2 * one], unsure[2 * one + 1]))
    middle = int(np.argsort(sizes / margins)[_JUDGED // 2])
    return sizes[middle], margins[middle]


@numba.njit(cache=True)
def _smoothed(pattern: Array) -> Array:
    """The mean over an impact's length before each bin."""
    means, total = np.empty(len(pattern)), pattern[-_IMPACT_BINS:].sum()
    for one in range(len(pattern)):
        means[one] = total * (1 / _IMPACT_BINS)
        total += pattern[one] - pattern[one - _IMPACT_BINS]
    return means


@numba.njit(cache=True)
def _furthest(changes: Array, doubts: Array, smallest: float) -> tuple[float, float]:
    """The size and the margin of the change that is the largest in margins."""
    square, bound = 0.0, smallest**2
    for one in range(len(changes)):
        own_bound = smallest**2 + doubts[one] ** 2
        if changes[one] ** 2 * bound > square * own_bound:
            square, bound = changes[one] ** 2, own_bound
    return math.sqrt(square), math.sqrt(bound)
