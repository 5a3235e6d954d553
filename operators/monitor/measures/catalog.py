"""The measures of a block, and their positions in its vector. NaN marks one that is missing."""

import numpy as np

from ....schemas.signals import Array
from .bands import BANDS_HZ
from .detail import DETAIL_HZ
from .evenness import OWN_FIRING, VALUES, WHOLE
from .pattern import BINS
from .spectrum import ENGINE_ORDERS

LEVEL = 0
BANDS = slice(1, 1 + len(BANDS_HZ))
IMPULSIVENESS, VELOCITY = BANDS.stop, BANDS.stop + 1
ORDERS = slice(VELOCITY + 1, VELOCITY + 1 + len(ENGINE_ORDERS))
DETAIL = slice(ORDERS.stop, ORDERS.stop + len(DETAIL_HZ))
PATTERN = slice(DETAIL.stop, DETAIL.stop + BINS)
EVENNESS = slice(PATTERN.stop, PATTERN.stop + VALUES)
FIRING, SIZE = EVENNESS.start + OWN_FIRING, EVENNESS.stop

# Each group has a baseline of its own, because a signal can lack one group and have the others.
LEVELS, MOTION = slice(0, VELOCITY), slice(VELOCITY, ORDERS.stop)
GROUPS = LEVELS, MOTION, DETAIL, PATTERN, EVENNESS
OF_LEVELS, OF_DETAIL, OF_PATTERN, OF_EVENNESS = map(GROUPS.index, (LEVELS, DETAIL, PATTERN, EVENNESS))

# Users see the measures before DETAIL one by one, and the rest as four figures that follow them.
SINGLE = slice(0, DETAIL.start)
SHAPE, TIMING, STRENGTH, UNEVEN, NAMED = range(SINGLE.stop, SINGLE.stop + 5)
NAMES = [
    "overall level",
    *(f"level around {hz:g} Hz" if hz < 1000 else f"level around {hz / 1000:g} kHz" for hz in BANDS_HZ),
    "impulsiveness",
    "velocity",
    *(f"velocity at order {order:g}" for order in ENGINE_ORDERS),
    "shape of the spectrum",
    "timing of an impact in the cycle",
    "strength of an impact in the cycle",
    "balance of the cylinders",
]
UNITS = ["m/s²"] * BANDS.stop + ["kurtosis"] + ["mm/s"] * (ORDERS.stop - VELOCITY) + ["dB"] * 3 + ["%"]

_DB_PER_DECADE = np.array([10 if unit == "kurtosis" else 20 for unit in UNITS[SINGLE]])
_FACTORS = np.array([100 / WHOLE if unit == "%" else 1 for unit in UNITS[SHAPE:]])


def in_units(named_db: Array) -> Array:
    """The named measures in their UNITS."""
    return np.concatenate([10 ** (named_db[SINGLE] / _DB_PER_DECADE), named_db[SHAPE:] * _FACTORS])
