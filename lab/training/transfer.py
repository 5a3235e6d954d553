"""Fitting the part of a model that carries over to other engines, speeds and loads."""

from collections.abc import Sequence

import numpy as np
from msgspec.structs import replace

from ...operators.diagnosis import portable
from ...schemas.model import Mask, Matrix, Transfer
from ...schemas.signals import Window
from .coverage import distance_limits
from .ensemble import TOLERANCE, fit_ensemble
from .groups import Groups, validation_folds
from .references import learn_references

LEAST_WINDOWS = 8  # of each class
MAX_WINDOWS = 1600  # of all classes. What carries over gains from more engines, not from more windows.


def fit_transfer(
    windows: Sequence[Window], levels: Matrix, y: Groups, healthy: Mask, wander: Matrix, seed: int
) -> Transfer | None:
    """`healthy` marks the healthy classes, and `wander` is what a change of the sensor's gain does to levels.

    There is no transfer if a class has too few windows.
    """
    features, gain = portable.portable_features(levels), portable.portable_features(wander[None])
    if (rows := _sample(y, np.ones(len(y), bool))) is None:
        return None
    x = (features[rows] + gain * np.random.default_rng(seed).normal(size=(len(rows), 1))).astype(np.float32)
    across, folds = validation_folds([windows[i] for i in rows], y[rows])
    absolute = fit_ensemble(x, y[rows], across, folds, seed)
    means, scale, limits = _class_regions(x, y[rows], folds)
    transfer = Transfer(means, scale, limits, limits, absolute, None)

    references = list(map(learn_references(windows, features, healthy[y], healthy[y]), windows))
    referenced = np.array([reference is not None for reference in references])
    if steady := [features[i] - references[i] for i in np.flatnonzero(referenced & healthy[y]).tolist()]:
        transfer.change_limits = distance_limits(portable.distances(np.array(steady), scale))
    if (rows := _sample(y, referenced)) is None:
        return transfer
    x = portable.changes(features[rows], np.array([references[i] for i in rows]), scale)
    relative = fit_ensemble(x, y[rows], *validation_folds([windows[i] for i in rows], y[rows]), seed)
    worse = across and (relative.across != across or relative.accuracy < absolute.accuracy - TOLERANCE)
    return transfer if worse else replace(transfer, relative=relative)


def _sample(y: Groups, usable: Mask) -> list[int] | None:
    """Evenly spaced usable windows of each class."""
    classes = [np.flatnonzero(usable & (y == label)) for label in range(y.max() + 1)]
    if min(map(len, classes)) < LEAST_WINDOWS:
        return None
    most = max(MAX_WINDOWS // len(classes), 100)
    return np.concatenate([own[:: -(-len(own) // most)] for own in classes]).tolist()


def _class_regions(x: Matrix, y: Groups, folds: Groups) -> tuple[Matrix, Matrix, Matrix]:
    """The classes' means, the scale, and how far from its class a held-out window may lie."""

    def means(used: Mask) -> Matrix:
        return np.array([x[used & (y == label)].mean(axis=0) for label in range(y.max() + 1)])

    whole = means(folds >= 0)
    scale = ((x - whole[y]).var(axis=0) + 1e-6) ** -0.5
    held_out = np.array([means(folds != fold) for fold in np.unique(folds)])[folds, y]
    return whole, scale, distance_limits(portable.distances(x - held_out, scale))
