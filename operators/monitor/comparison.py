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
from .deviation import SLOW, SUDDEN, Deviation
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
    SHAPE,
    SINGLE,
    SIZE,
    VELOCITY,
    Array,
)

MOST_BLOCKS = 9
OUTLYING = 3.0  # standard deviations
FAINT_DB = 13.0  # a band or an order this far under its whole is too faint for its rise to matter
FAINT_VELOCITY_DB = 0.0  # and so is a velocity under 1 mm/s
_GROUP_SIZES = np.array([group.stop - group.start for group in GROUPS])
_SHAPE_AT, _PATTERN_AT = SINGLE.stop, PATTERN.start
# The shape is an RMS over many bands, which scatter moves far less than it moves the worst of them.
_NOISE_SHARES = np.repeat([1, 1, 0.3, 1], _GROUP_SIZES)
_IMPACT_BINS = 12  # about as long as an impact rings


class Comparison(NamedTuple):
    """For each named measure: its typical change in dB, and its scores, which are 1 at the margin."""

    change: Array  # from normal
    margin: Array  # of a slow change, or else of a sudden one
    slow: Array
    sudden: Array
    critical: Array  # 1 at the size that is critical
    fall: float  # the score of a sudden fall of the overall level
    doubts: Array

    @property
    def scores(self) -> Array:
        return np.maximum(self.slow, self.sudden)

    @property
    def score(self) -> float:
        return max(float(self.scores.max()), self.fall)


class RecentBlocks(State):
    """How far the last few blocks were from normal, the latest last."""

    changes: NDArray[np.float16] = msgspec.field(
        default_factory=lambda: np.zeros((MOST_BLOCKS, SIZE), np.float16)
    )
    doubts: Array = msgspec.field(default_factory=lambda: np.zeros((MOST_BLOCKS, len(GROUPS), 2)))

    def add(self, block: Deviation, clipped: bool) -> None:
        values, normal = block.values, block.normal.copy()
        normal[BANDS] = np.maximum(normal[BANDS], values[LEVEL] - FAINT_DB)
        normal[ORDERS] = np.maximum(normal[ORDERS], values[VELOCITY] - FAINT_DB)
        normal[MOTION] = np.maximum(normal[MOTION], FAINT_VELOCITY_DB)
        changes = values - normal
        if clipped:  # the true level is at least what was measured, and nothing else can be believed
            changes[LEVEL], changes[LEVEL + 1 :] = max(changes[LEVEL], self.changes[-1, LEVEL]), 0
        self.changes[:-1], self.doubts[:-1] = self.changes[1:], self.doubts[1:]
        self.changes[-1], self.doubts[-1] = np.where(np.isfinite(changes), changes, 0), block.doubts

    def compare(
        self, block: Deviation, blocks: int, settings: AlertSettings, most_doubts: Array | None = None
    ) -> Comparison:
        """The median of the last `blocks`, of which `block` is the latest."""
        changes = np.sort(self.changes[-blocks:].astype(np.float32), axis=0)[blocks // 2].astype(float)
        # Stray shocks move the impulsiveness of many blocks. The engine's own impacts move that of all.
        changes[IMPULSIVENESS] = self.changes[-blocks:, IMPULSIVENESS].min()
        doubts = np.sort(self.doubts[-blocks:], axis=0)[blocks // 2]
        if most_doubts is not None:
            doubts = np.minimum(doubts, most_doubts)
        noise = scatters(blocks) * _NOISE_SHARES * block.scatter
        unsure = noise**2 + (DOUBTS * doubts.T.repeat(_GROUP_SIZES, axis=1) * block.scales) ** 2
        limits = thresholds(settings)
        steps = changes - changes.clip(np.minimum(block.drift, 0), np.maximum(block.drift, 0))
        steps[np.isnan(block.values - block.normal)] = 0
        change, margin = _named(changes, unsure[SLOW], limits.slow)
        step, step_margin = _named(steps, unsure[SUDDEN], limits.sudden)
        margin, step_margin = margin / settings.sensitivity, step_margin / settings.sensitivity
        slow, sudden = change / margin, step / step_margin
        # A step up from a settled level counts in full, once it has passed the margin.
        grown = np.array([changes, changes - block.drift])[:, SINGLE]
        critical = np.zeros(NAMED)
        critical[SINGLE] = (grown / np.sqrt(limits.critical[SINGLE] ** 2 + unsure[:, SINGLE])).max(0)
        critical = np.minimum(critical, np.maximum(slow, sudden))
        change[SHAPE], margin[SHAPE] = step[SHAPE], step_margin[SHAPE]
        return Comparison(change, margin, slow, sudden, critical, float(-sudden[LEVEL]), doubts)


def is_outlier(block: Deviation, settings: AlertSettings) -> bool:
    """Whether this block alone is too far from the recent past to be learned from."""
    doubts_db = DOUBTS * block.scales * block.doubts[:, SUDDEN].repeat(_GROUP_SIZES)
    errors = np.where(np.isfinite(block.normal + block.errors), block.errors, 0)
    unsure = (OUTLYING * _NOISE_SHARES * block.scatter) ** 2 + doubts_db**2
    change, margin = _named(errors, unsure, thresholds(settings).sudden)
    return bool((np.abs(change) > margin).any())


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
