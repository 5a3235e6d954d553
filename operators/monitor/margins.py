"""How far each measure may be from its baseline.

A margin has three parts, which add as squares: the smallest change that matters, the scatter of the signal,
and the doubt about what is normal in the present conditions.
"""

import math
from functools import lru_cache
from typing import NamedTuple

import numpy as np

from ...schemas.config.monitoring import AlertSettings
from ...schemas.signals import Array
from .baseline import BY_SPEED, WARM_BEND, Baseline
from .measures.catalog import (
    BANDS,
    BANDS_HZ,
    DETAIL,
    EVENNESS,
    GROUPS,
    IMPULSIVENESS,
    LEVEL,
    NAMED,
    OF_PATTERN,
    ORDERS,
    PATTERN,
    SHAPE,
    SIZE,
    STRENGTH,
    TIMING,
    UNEVEN,
    VELOCITY,
)
from .measures.evenness import WHOLE

SLOW, SUDDEN = range(2)  # the kinds of change
DOUBTS = 2.5  # standard deviations of doubt in a margin
SCATTERS = 5.5  # standard deviations of a median in a margin: hundreds of measures are tested all day

# How many dB the full range of load may be expected to move each measure. Load drives the low frequencies
# through the torque, but not the forces of unbalance at order 1.
SCALES = np.empty(SIZE)
SCALES[LEVEL], SCALES[BANDS], SCALES[IMPULSIVENESS] = 2.5, np.where(BANDS_HZ <= 700, 5, 3), 1.5
SCALES[VELOCITY], SCALES[ORDERS] = 6, (5, 2, 6)
SCALES[DETAIL], SCALES[PATTERN], SCALES[EVENNESS] = 0.8, 5, 0.27 * WHOLE
UNKNOWN_LOAD = 0.72  # the doubt that covers any load

_RISING = np.zeros(SIZE)  # the measures that are likely to rise with load and speed
_RISING[LEVEL] = _RISING[BANDS] = _RISING[VELOCITY] = 0.7
# By group: the finer a measure, the less straight its course with speed and load.
_BENDS = 0.3, 0.4, 0.6, 0.6, 0.4


def new_baselines() -> list[Baseline]:
    """One for each of GROUPS."""
    by_load = _RISING * SCALES
    baselines = [
        Baseline.new(0.35 * SCALES[group], by_load[group], BY_SPEED * by_load[group], bend)
        for group, bend in zip(GROUPS, _BENDS, strict=True)
    ]
    baselines[OF_PATTERN].warm_bend = WARM_BEND
    return baselines


class Thresholds(NamedTuple):
    """The smallest changes that matter, in dB, for each named measure."""

    sudden: Array
    slow: Array
    critical: Array


@lru_cache(maxsize=256)
def thresholds(settings: AlertSettings) -> Thresholds:
    sudden = np.empty(NAMED)
    sudden[LEVEL], sudden[BANDS] = settings.level_db, settings.band_db
    sudden[IMPULSIVENESS], sudden[VELOCITY:SHAPE] = settings.impulsiveness_db, settings.velocity_db
    sudden[SHAPE], sudden[TIMING], sudden[STRENGTH] = (
        settings.spectrum_db,
        2 * settings.impact_db,
        settings.impact_db,
    )
    sudden[UNEVEN] = settings.balance_percent / 100 * WHOLE
    # Bands and impacts move further as a healthy machine settles, and the shape of its spectrum moves freely.
    slow = sudden.copy()
    slow[BANDS] *= 1.5
    slow[TIMING:] *= 2
    slow[SHAPE] = math.inf
    critical = settings.critical_factor * slow
    critical[IMPULSIVENESS] = critical[SHAPE:] = math.inf
    return Thresholds(sudden, slow, critical)


def blocks_to_confirm(interval_s: float) -> int:
    """A change counts when the median of this many blocks shows it. The rarer blocks are, the fewer."""
    return 9 if interval_s < 5 else 5 if interval_s < 1800 else 3 if interval_s < 3 * 86_400 else 1


def scatters(blocks: int) -> float:
    """The standard deviations of one block in the margin for a median of so many."""
    return SCATTERS * min(1, 1.2 / math.sqrt(blocks))
