"""Groups of windows that are held out together: speeds, loads, engines and stretches of time."""

import warnings
from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray
from sklearn.model_selection import StratifiedGroupKFold

from ...operators.diagnosis.coverage import LOAD_MARGIN, SPEED_MARGIN
from ...schemas.model import Across
from ...schemas.signals import Window

Groups = NDArray[np.intp]

VALIDATION_FOLDS = 4


def numbered(keys: Sequence[Any] | NDArray[Any]) -> Groups:
    return np.unique(keys, return_inverse=True)[1]


def combined(groups: Groups, within: Groups) -> Groups:
    """A number for each pair."""
    return numbered(groups * (within.max() + 1) + within)


def speed_groups(windows: Sequence[Window]) -> Groups:
    """Speeds that a model would take for the same share a number. Windows with no speed have 0."""
    speeds = [w.rpm or (1 if w.cut == "fixed" else 1 / w.duration_s) for w in windows]
    return _clusters(np.log(speeds), SPEED_MARGIN)


def load_groups(windows: Sequence[Window]) -> Groups:
    return _clusters(np.array([window.load or 0.0 for window in windows]), LOAD_MARGIN)


def _clusters(values: NDArray[np.float64], margin: float) -> Groups:
    ascending = np.unique(values)
    starts = ascending[1:][np.diff(ascending) > margin]
    if not len(starts):  # a sweep has no gaps at which to split it
        starts = np.arange(ascending[0], ascending[-1], 3 * margin)[1:]
    return np.searchsorted(starts, values, side="right")


def group_folds(groups: Groups, y: Groups, most: int) -> Groups:
    """Each window's fold. Groups stay whole, and each fold gets its share of each class."""
    if len(np.unique(groups)) <= most:
        return numbered(groups)
    folds = np.empty_like(groups)
    splitter = StratifiedGroupKFold(int(np.clip(np.bincount(y).max(), 2, most)))
    with warnings.catch_warnings(action="ignore", category=UserWarning):  # a class has very few windows
        for fold, (_, held) in enumerate(splitter.split(y, y, groups)):
            folds[held] = fold
    return numbered(folds)


def validation_folds(windows: Sequence[Window], y: Groups) -> tuple[Across | None, Groups]:
    """The hardest kind of folds in which no class is ever missing from training."""
    kinds: dict[Across, Groups] = {
        "speeds": speed_groups(windows),
        "loads": load_groups(windows),
        "engines": numbered([window.engine for window in windows]),
    }
    classes = [np.flatnonzero(y == label) for label in np.unique(y)]
    for across, groups in kinds.items():
        folds = group_folds(groups, y, VALIDATION_FOLDS)
        if all(np.ptp(folds[own]) for own in classes):
            return across, folds
    halves = np.zeros_like(y)
    for own in classes:
        halves[own[len(own) // 2 :]] = 1
    return None, halves
