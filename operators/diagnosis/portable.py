"""The part of the default method's features that can carry over to another engine or speed.

Fine bands, centres and the order of the modes describe one machine at one speed, so they are left out.
"""

import numpy as np

from ...schemas.model import Matrix
from .envelopes import STATISTICS
from .hybrid_features import FINE_BANDS, ORDER_BANDS, WIDE_BANDS
from .quick_modes import PLAIN_BANDS

_SHAPE = len(STATISTICS) - 1  # all but the energy, so that no gain changes them

# Positions in a row of portable features.
MODES = slice(0, _SHAPE)  # the mean over the modes
ENVELOPES = slice(0, _SHAPE * (1 + len(PLAIN_BANDS)))  # of the modes, then of each plain band
BANDS = slice(ENVELOPES.stop, ENVELOPES.stop + WIDE_BANDS)
ORDERS = slice(BANDS.stop, BANDS.stop + ORDER_BANDS)
COUNT = ORDERS.stop


def portable_features(levels: Matrix) -> Matrix:
    """From the levels of the default method's features, with any number of modes."""
    plain, bands = len(PLAIN_BANDS), levels.shape[1] - ORDER_BANDS - FINE_BANDS - WIDE_BANDS
    modes = (bands - plain * len(STATISTICS)) // (1 + len(STATISTICS))
    shapes = levels[:, modes:bands].reshape(len(levels), modes + plain, len(STATISTICS))[:, :, 1:]
    parts = [shapes[:, :modes].mean(axis=1), *(shapes[:, modes + band] for band in range(plain))]
    return np.hstack([*parts, levels[:, bands : bands + WIDE_BANDS], levels[:, -ORDER_BANDS:]])


def changes(features: Matrix, references: Matrix, scale: Matrix) -> Matrix:
    """Portable features less their healthy reference, and then the logarithms of their `distances` from it.

    A fault can change them another way at each speed, but any fault changes them more than health does.
    The modes' features stay as they are: they depend on the model, and a reference outlives models.
    """
    changed = features - references
    sizes = np.log(distances(changed, scale) + np.float32(1e-6))
    changed[:, MODES] = features[:, MODES]
    return np.hstack([changed, sizes])


def distances(differences: Matrix, scale: Matrix) -> Matrix:
    """Four mean squares for each row: of the envelopes, the bands, the orders and the spectrum's shape.

    Speed and load move all bands together, which would hide another machine's different shape.
    """
    scaled = differences * scale
    parts = [np.square(scaled[:, part]).mean(axis=1) for part in (ENVELOPES, BANDS, ORDERS)]
    return np.column_stack([*parts, scaled[:, BANDS].var(axis=1)])
