"""Splitting each class into regimes. One fault looks different at each speed and load."""

import warnings
from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np
from sklearn.cluster import KMeans
from sklearn.exceptions import ConvergenceWarning
from sklearn.tree import DecisionTreeRegressor

from ...operators.diagnosis.coverage import LOAD_MARGIN, SEVERAL_ENGINES, SPEED_MARGIN
from ...schemas.model import Matrix
from ...schemas.signals import Window
from .groups import Groups, combined, numbered

FOLDS = 5
CLUSTERS = (2, 4, 8)  # of one class
MAX_REGIMES = 32  # of one class
LEAST_WINDOWS = 8  # in a regime


class Grouping(NamedTuple):
    """For each window, its regime and the fold in which it is held out."""

    regimes: Groups
    folds: Groups


def groupings(windows: Sequence[Window], y: Groups, levels: Matrix) -> Iterator[Grouping]:
    """Regimes by operating point, then ever finer clusters if that doesn't vary within any class."""
    regimes = _by_operating_point(windows, y)
    folds = _folds(windows, regimes)
    yield Grouping(regimes, folds)
    if regimes.max() > y.max():
        return
    scaled = (levels - levels.mean(axis=0)) / (levels.std(axis=0) + 1e-6)
    # With no speed given, clusters stand in for speeds, and a fold must not take a whole one away.
    blind = not any(window.rpm for window in windows)
    for most in CLUSTERS:
        if most * LEAST_WINDOWS > np.bincount(y).max():
            return
        clusters = np.zeros_like(y)
        for label in range(y.max() + 1):
            own = scaled[y == label]
            count = np.clip(len(own) // (2 * LEAST_WINDOWS), 1, most)
            with warnings.catch_warnings(action="ignore", category=ConvergenceWarning):  # repeated windows
                clusters[y == label] = KMeans(count, max_iter=20, random_state=0).fit_predict(own)
        regimes = combined(y, clusters)
        yield Grouping(regimes, _folds(windows, regimes) if blind else folds)


def _by_operating_point(windows: Sequence[Window], y: Groups) -> Groups:
    """Number the stretches of speed and load of each class and channel, from 0."""
    channels = numbered([window.channel for window in windows])
    # A window's duration follows its speed, and is known even where the speed isn't given.
    speeds = np.log([window.duration_s for window in windows]) / SPEED_MARGIN
    loads = np.array([-1 if window.load is None else window.load for window in windows]) / LOAD_MARGIN
    points, regimes = np.c_[speeds, loads, 10 * channels], np.zeros_like(y)
    for label in range(y.max() + 1):
        own = points[y == label]
        tree = DecisionTreeRegressor(
            min_samples_leaf=LEAST_WINDOWS,
            max_leaf_nodes=MAX_REGIMES,
            min_impurity_decrease=0.003,
            random_state=0,
        )
        regimes[y == label] = tree.fit(own, own).apply(own)
    return combined(y, regimes)


def _folds(windows: Sequence[Window], regimes: Groups) -> Groups:
    """Hold out whole engines from a regime that has three or more, and else unbroken stretches.

    Neighbouring windows are alike, so random folds would make a model sure of itself on a new engine.
    """
    numbers: dict[str, int] = {}
    engines = np.array([numbers.setdefault(window.engine, len(numbers)) for window in windows])
    folds = np.empty_like(regimes)
    for regime, size in enumerate(np.bincount(regimes)):
        own = regimes == regime
        names, ranks = np.unique(engines[own], return_inverse=True)
        ranks, count = (ranks, len(names)) if len(names) >= SEVERAL_ENGINES else (np.arange(size), size)
        folds[own] = (ranks * FOLDS // count + regime * (size < FOLDS)) % FOLDS
    return folds
