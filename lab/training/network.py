"""The second paper's network: one hidden layer, whose size is found by trying each."""

import warnings

import numpy as np
from numpy.typing import NDArray
from sklearn.exceptions import ConvergenceWarning
from sklearn.metrics import r2_score
from sklearn.neural_network import MLPClassifier

from ...common.errors import InputError
from ...common.progress import OnProgress
from ...operators.diagnosis.classifiers import probabilities
from ...schemas.model import Matrix, Network

MAX_UNITS = 100
MAX_WINDOWS = 1000  # a hundred networks are trained, and a few inputs need no more


def search(
    inputs: Matrix, y: NDArray[np.intp], seed: int, progress: OnProgress, max_units: int = MAX_UNITS
) -> tuple[Network, dict[str, float]]:
    """Train each size on 70% of each class, choose by squared error on 15%, and score on the last 15%."""
    if np.bincount(y).min() < 4:
        raise InputError("wavelet-mlp needs at least 4 windows of each label: add recordings")
    train, validation, test = _split(y, np.random.default_rng(seed))
    targets = np.eye(y.max() + 1)[y]
    networks = []
    for units in range(1, max_units + 1):
        progress("Searching for the hidden size", (units - 1) / max_units)
        networks.append(fit(inputs[train], y[train], units, seed))
    best = min(
        networks, key=lambda n: np.square(probabilities(n, inputs[validation]) - targets[validation]).mean()
    )
    outputs = probabilities(best, inputs[test])
    mse = float(np.square(outputs - targets[test]).mean())
    return best, {
        "hidden_units": len(best.hidden_bias),
        "test_windows": len(test),
        "test_accuracy": float(np.mean(outputs.argmax(axis=1) == y[test])),
        "test_mse": mse,
        "test_rmse": mse**0.5,
        "test_r2": float(r2_score(targets[test].ravel(), outputs.ravel())),
    }


def _split(y: NDArray[np.intp], rng: np.random.Generator) -> list[NDArray[np.intp]]:
    parts = []
    for label in range(y.max() + 1):
        members = rng.permutation(np.flatnonzero(y == label))[: max(MAX_WINDOWS // (y.max() + 1), 20)]
        held = round(0.15 * len(members))
        parts.append(np.split(members, [len(members) - 2 * held, len(members) - held]))
    return [np.concatenate(part) for part in zip(*parts, strict=True)]


def fit(inputs: Matrix, y: NDArray[np.intp], units: int, seed: int) -> Network:
    mean, spread = inputs.mean(axis=0, dtype=float), inputs.std(axis=0, dtype=float) + 1e-6
    mlp = MLPClassifier((units,), "tanh", solver="lbfgs", max_iter=100, random_state=seed)
    with warnings.catch_warnings(action="ignore", category=ConvergenceWarning):
        mlp.fit((inputs - mean) / spread, y)
    (hidden, output), (hidden_bias, output_bias) = mlp.coefs_, mlp.intercepts_
    if output.shape[1] == 1:  # two classes have one logistic output, which is softmax against a zero
        output, output_bias = np.pad(output, ((0, 0), (1, 0))), np.pad(output_bias, (1, 0))
    arrays = hidden / spread[:, None], hidden_bias - (mean / spread) @ hidden, output, output_bias
    return Network(*(array.astype(np.float32) for array in arrays))
