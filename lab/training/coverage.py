"""Recording what the training data covered."""

from collections.abc import Sequence

import numpy as np

from ...operators.diagnosis.coverage import operating_point
from ...schemas.model import Coverage, Mask, Matrix
from ...schemas.signals import Window
from .discriminant import Discriminant
from .groups import Groups, speed_groups

DISTANCE_MARGIN = 1.4  # over the mean square distance that nearly all held-out windows keep within


def fit_coverage(
    windows: Sequence[Window], levels: Matrix, y: Groups, discriminant: Discriminant
) -> Coverage:
    points = {}
    rows = [points.setdefault(operating_point(window), len(points)) for window in windows]
    present = np.zeros((len(points), y.max() + 1), bool)
    present[rows, y] = True
    limits = distance_limits(discriminant.held_out.distances)
    confusable = _confusable(levels * discriminant.prototypes.scale, y, speed_groups(windows), limits[1])
    return Coverage(list(points), limits, present, confusable)


def distance_limits(held_out: Matrix) -> Matrix:
    median, most = np.quantile(held_out, [0.5, 0.99], axis=0)
    return DISTANCE_MARGIN * np.minimum(most, 10 * median).astype(np.float32)  # dropouts must not set it


def _confusable(scaled: Matrix, y: Groups, speeds: Groups, limit: float) -> Mask:
    """Two classes are confusable unless they lay beyond the distance limit at every speed that had both."""
    least = np.full((y.max() + 1, y.max() + 1), np.nan)
    for speed in np.unique(speeds):
        labels = np.unique(y[speeds == speed])
        means = np.array([scaled[(speeds == speed) & (y == label)].mean(axis=0) for label in labels])
        pairs = np.ix_(labels, labels)
        least[pairs] = np.fmin(least[pairs], [np.square(means - mean).mean(axis=1) for mean in means])
    return ~(least > limit)
