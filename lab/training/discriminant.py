"""Shrinkage discriminant analysis with a prototype for each regime of each class."""

from collections.abc import Iterable
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray
from scipy import linalg, sparse

from ...common.progress import OnProgress
from ...operators.diagnosis.prototypes import Nearness, nearness
from ...schemas.model import Matrix, Prototypes
from .groups import Groups
from .regimes import CLUSTERS, Grouping

SHRINKAGES = (0.3, 0.1, 0.6, 0.03)  # of the correlations toward none, the likeliest choice first
MAX_AXES = 256  # the first axes serve the gross faults at each speed and cylinder, so mild ones need many


class Discriminant(NamedTuple):
    prototypes: Prototypes
    held_out: Nearness  # of each training window, by prototypes that were fitted without it
    shrinkage: float


class _Choice(NamedTuple):
    regimes: Groups
    gram: NDArray[np.float64]
    shrinkage: float
    held_out: Nearness
    errors: int  # of the held-out margins


class _Scatter(NamedTuple):
    scale: NDArray[np.float64]
    means: NDArray[np.float64]
    correlations: NDArray[np.float64]
    classes: Groups


def fit_discriminant(
    levels: Matrix, y: Groups, groupings: Iterable[Grouping], wander: Matrix, progress: OnProgress
) -> Discriminant:
    """Choose the grouping and the shrinkage that best predict each fold from the others.

    `wander` is a change of the levels that may come with any class, though the training data lacks it.
    """
    offset = levels.mean(axis=0)
    x, count = (levels - offset).astype(float), y.max() + 1
    best, to_beat = None, np.inf
    for step, (regimes, folds) in enumerate(groupings):
        progress("Separating the classes", step / (1 + len(CLUSTERS)))
        held = [folds == fold for fold in np.unique(folds)]
        grams = [rows.T @ rows for rows in (x[out] for out in held)]
        gram = np.sum(grams, axis=0)
        scatters = [
            _scatter(x, y, regimes, ~out, gram - own, wander) for out, own in zip(held, grams, strict=True)
        ]
        for shrinkage in SHRINKAGES:
            near = Nearness(np.empty((len(y), count), np.float32), np.empty((len(y), 2), np.float32))
            errors = 0
            for out, scatter in zip(held, scatters, strict=True):
                if errors >= to_beat:
                    break
                prototypes = _prototypes(scatter, offset, shrinkage)
                near.margins[out], near.distances[out] = nearness(prototypes, levels[out], count)
                errors += int(np.sum(near.margins[out].argmax(axis=1) != y[out]))
            if errors < to_beat:
                best, to_beat = _Choice(regimes, gram, shrinkage, near, errors), errors
        assert best
        to_beat = best.errors - best.errors**0.5  # more prototypes must do better than chance would
        if to_beat <= 0:
            break
    assert best
    whole = _scatter(x, y, best.regimes, np.ones(len(y), bool), best.gram, wander)
    return Discriminant(_prototypes(whole, offset, best.shrinkage), best.held_out, best.shrinkage)


def _scatter(
    x: NDArray[np.float64],
    y: Groups,
    groups: Groups,
    used: NDArray[np.bool_],
    gram: NDArray[np.float64],
    wander: Matrix,
) -> _Scatter:
    """The means of the used rows' groups, and the spread about them, given those rows' Gram matrix."""
    _, firsts, members, sizes = np.unique(
        groups[used], return_index=True, return_inverse=True, return_counts=True
    )
    means = sparse.csr_array((1 / sizes[members], (members, np.flatnonzero(used))), (len(sizes), len(x))) @ x
    covariance = (gram - (means.T * sizes) @ means) / max(used.sum() - len(sizes), 1)
    covariance += np.outer(wander, wander)
    scale = (covariance.diagonal().clip(0) + 1e-6) ** -0.5
    return _Scatter(scale, means * scale, covariance * np.outer(scale, scale), y[used][firsts])


def _prototypes(scatter: _Scatter, offset: Matrix, shrinkage: float) -> Prototypes:
    scale, means, correlations, classes = scatter
    root = linalg.cholesky((1 - shrinkage) * correlations + shrinkage * np.eye(len(scale)), lower=True)
    whitened = linalg.solve_triangular(root, (means - means.mean(axis=0)).T, lower=True)
    directions = linalg.svd(whitened, full_matrices=False)[0][:, : np.clip(len(means) - 1, 1, MAX_AXES)]
    axes = linalg.solve_triangular(root.T, directions)
    arrays = (np.ascontiguousarray(a, np.float32) for a in (offset, scale, means, axes.T, means @ axes))
    return Prototypes(*arrays, classes=classes.astype(np.int32))
