"""Choosing features and classifiers by validation across engines, speeds or loads.

A few engines or speeds can't tell the best choice from a good one, so all good choices are averaged.
"""

from collections.abc import Callable
from functools import partial
from typing import NamedTuple

import numpy as np
from scipy.special import log_softmax, softmax
from sklearn.discriminant_analysis import LinearDiscriminantAnalysis
from sklearn.ensemble import ExtraTreesClassifier
from sklearn.metrics import balanced_accuracy_score

from ...operators.diagnosis import portable
from ...operators.diagnosis.classifiers import probabilities
from ...operators.diagnosis.transfer import leads
from ...schemas.model import Across, Ensemble, Forest, Linear, Matrix
from . import forest
from .groups import Groups

TOLERANCE = 0.1  # a choice is good if its accuracy is within this of the best
MAX_WRONG = 0.05  # of the held-out windows that are given a label
LEAST_LEAD = 0.25
SHRINKAGE = 0.2
TRUSTS = (1, 1 / 2, 1 / 4, 1 / 8, 1 / 16, 1 / 32)  # factors on a discriminant's scores

_ALL = np.arange(portable.COUNT)
INPUTS = {
    "envelopes": _ALL[portable.ENVELOPES],
    "bands": _ALL[portable.BANDS],
    "orders": _ALL[portable.ORDERS],
    "all together": _ALL,
}

Fit = Callable[[Matrix, Groups, Groups], Forest | Linear]


class _Trial(NamedTuple):
    inputs: str
    fit: Fit
    held_out: Matrix  # each window's probabilities, from a voter that was fitted without its fold
    accuracy: float


def fit_ensemble(x: Matrix, y: Groups, across: Across | None, folds: Groups, seed: int) -> Ensemble:
    """With nothing to validate `across`, it is a forest on envelopes: they depend least on the machine."""

    parts = [folds == fold for fold in np.unique(folds)]

    def trial(inputs: str, fit: Fit) -> _Trial:
        shares = np.empty((len(y), y.max() + 1), np.float32)
        for out in parts:
            shares[out] = probabilities(fit(x[~out], y[~out], INPUTS[inputs]), x[out])
        return _Trial(inputs, fit, shares, _accuracy(shares, y))

    def linear_trial(inputs: str) -> _Trial:
        """A discriminant is too sure of itself on other engines and speeds, and would outvote the forests."""
        scores = np.empty((len(y), y.max() + 1))
        for out in parts:
            voter = _fit_linear(x[~out], y[~out], INPUTS[inputs])
            scores[out] = x[out] @ voter.weights + voter.bias
        trust = max(TRUSTS, key=lambda trust: log_softmax(trust * scores, axis=1)[range(len(y)), y].mean())
        shares = softmax(trust * scores, axis=1).astype(np.float32)
        return _Trial(inputs, partial(_fit_linear, trust=trust), shares, _accuracy(shares, y))

    # Discriminants are quick, so they choose the features on which forests are tried.
    trials = _good(list(map(linear_trial, INPUTS))) if across else []
    names = [found.inputs for found in trials] or ["envelopes"]
    fit_forest = partial(_fit_forest, trees=forest.TREES // 2 // len(names), seed=seed)
    trials = _good(trials + [trial(name, fit_forest) for name in names])
    held_out = np.mean([found.held_out for found in trials], axis=0)
    return Ensemble(
        inputs=list(dict.fromkeys(found.inputs for found in trials)),
        voters=[found.fit(x, y, INPUTS[found.inputs]) for found in trials],
        across=across,
        accuracy=_accuracy(held_out, y),
        least_leads=_least_leads(held_out, y),
    )


def _accuracy(shares: Matrix, y: Groups) -> float:
    return float(balanced_accuracy_score(y, shares.argmax(axis=1)))


def _good(trials: list[_Trial]) -> list[_Trial]:
    best = max(found.accuracy for found in trials)
    return [found for found in trials if found.accuracy >= best - TOLERANCE]


def _fit_forest(x: Matrix, y: Groups, columns: Groups, trees: int, seed: int) -> Forest:
    """Random thresholds give smooth borders, which suit signals that lie beside the training data."""
    columns = np.r_[columns, portable.COUNT : x.shape[1]]  # with the sizes of the changes, if x has them
    grown = ExtraTreesClassifier(trees, min_samples_leaf=2, class_weight="balanced", random_state=seed)
    return forest.export(grown.fit(x[:, columns], y), columns)


def _fit_linear(x: Matrix, y: Groups, columns: Groups, trust: float = 1) -> Linear:
    own, count = x[:, columns].astype(float), y.max() + 1
    mean, deviation = own.mean(axis=0), own.std(axis=0) + 1e-6
    fitted = LinearDiscriminantAnalysis("lsqr", SHRINKAGE, np.full(count, 1 / count))
    fitted.fit((own - mean) / deviation, y)
    weights, bias = np.zeros((x.shape[1], count), np.float32), np.zeros(count, np.float32)
    scored = slice(count - len(fitted.coef_), None)  # of two classes, the first scores 0
    weights[columns, scored] = (fitted.coef_ / deviation).T
    bias[scored] = fitted.intercept_ - fitted.coef_ @ (mean / deviation)
    return Linear(trust * weights, trust * bias)


def _least_leads(shares: Matrix, y: Groups) -> Matrix:
    """For each class, the least lead above which few held-out guesses of it were wrong. Infinite if none."""
    least, guesses, ahead = np.full(shares.shape[1], np.inf, np.float32), shares.argmax(axis=1), leads(shares)
    for label in range(len(least)):
        own = guesses == label
        for lead in np.arange(LEAST_LEAD, 1, 0.05):
            given = y[own & (ahead >= lead)]
            # A lead that few guesses reach proves nothing.
            if len(given) > own.sum() / 4 and np.mean(given != label) <= MAX_WRONG:
                least[label] = lead
                break
    return least
