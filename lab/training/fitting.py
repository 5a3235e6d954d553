"""Fitting all parts of a model, once its features are chosen."""

import hashlib
from collections import Counter
from collections.abc import Sequence
from importlib.metadata import version
from itertools import compress

import numpy as np
from msgspec.structs import replace
from numpy.typing import NDArray

from ...common.errors import InputError
from ...common.progress import OnProgress, silent
from ...operators.diagnosis.features import compute_features, feature_names, levels
from ...operators.diagnosis.hybrid_features import FINE_BANDS, ORDER_BANDS
from ...operators.diagnosis.prototypes import Nearness
from ...schemas.model import (
    Features,
    Forest,
    HybridFeatures,
    Matrix,
    Model,
    PaperFeatures,
    Training,
    WaveletFeatures,
    is_fault,
)
from ...schemas.signals import Window
from . import forest, network
from .coverage import fit_coverage
from .discriminant import fit_discriminant
from .groups import combined
from .other_cylinders import Example, balanced, on_other_cylinders
from .regimes import groupings
from .transfer import fit_transfer

GAIN_WANDER = 1.1  # a standard deviation of sensors' sensitivity, which no label should hang on


def fit(
    windows: Sequence[Window],
    y: NDArray[np.intp],
    classes: list[str],
    settings: Features,
    *,
    cylinders: int | None = None,
    simulated: bool = False,
    top: int | None = None,
    seed: int = 0,
    progress: OnProgress = silent,
) -> Model:
    """Fit the classifier that belongs to these features. `y` holds indexes into `classes`.

    The default method learns one cylinder's fault for the others too, and best given their number.
    """
    names = feature_names(settings)
    if top is not None and not isinstance(settings, PaperFeatures):
        raise InputError("top features are for the method ivmd-rf only")
    if top is not None and not 1 <= top <= len(names):
        raise InputError(f"there are {len(names)} features, so the top must be from 1 to that many")
    healthy, recorded = np.array([not is_fault(name) for name in classes]), len(windows)
    made: list[Example] = []
    if cylinders != 1 and isinstance(settings, HybridFeatures):
        progress("Moving faults to other cylinders", 0)
        made = list(on_other_cylinders(windows, y, healthy, cylinders, seed))
    windows, y = [*windows, *(one.window for one in made)], np.array([*y, *(one.label for one in made)])
    moves = np.array([0] * recorded + [one.move for one in made])
    x = feature_levels(settings, windows, progress)
    some = slice(None, None, len(windows) // 9 + 1)
    louder = [replace(window, samples=window.samples * np.float32(GAIN_WANDER)) for window in windows[some]]
    wander = np.median(feature_levels(settings, louder, silent) - x[some], axis=0)
    discriminant = fit_discriminant(x, y, groupings(windows, combined(y, moves), x), wander, progress)
    counts = balanced(y, moves, healthy)
    kept = counts > 0
    windows, x, y = list(compress(windows, kept)), x[kept], y[kept]
    discriminant = discriminant._replace(held_out=Nearness(*(part[kept] for part in discriminant.held_out)))
    importances, figures, transfer = {}, {}, None
    match settings:
        case HybridFeatures():
            method = "hybrid"
            # Fine bands and envelope orders are weak one by one. They reach the forest through the margins.
            direct = [i for i, name in enumerate(names[: -FINE_BANDS - ORDER_BANDS]) if "_order" not in name]
            columns = np.r_[direct, len(names) : len(names) + len(classes)]
            inputs = np.hstack([x, discriminant.held_out.margins])
            names += [f"margin_{name}" for name in classes]
            rows = np.repeat(np.arange(len(y)), counts[kept])
            classifier, importances = _forest(inputs[rows], y[rows], columns, names, seed, progress, leaf=2)
            figures = {"prototypes": len(discriminant.prototypes.means), "shrinkage": discriminant.shrinkage}
            progress("Validating across engines and speeds", 0)
            transfer = fit_transfer(windows, x, y, healthy, wander, seed)
        case PaperFeatures():
            method = "ivmd-rf"
            classifier, importances = _forest(x, y, np.arange(len(names)), names, seed, progress)
            if top:
                columns = np.array([names.index(name) for name in list(importances)[:top]])
                classifier, importances = _forest(x, y, columns, names, seed, progress)
        case WaveletFeatures():
            method = "wavelet-mlp"
            classifier, figures = network.search(x, y, seed, progress)

    training = Training(
        windows={classes[label]: count for label, count in sorted(Counter(y[:recorded].tolist()).items())},
        engines=sorted({window.engine for window in windows}),
        fingerprints=fingerprints(windows[:recorded]),
        simulated=simulated,
        seed=seed,
        versions={name: version(name) for name in ("crankwatch", "scikit-learn")},
        importances=importances,
        figures={name: float(value) for name, value in figures.items()},
    )
    parts = discriminant.prototypes, classifier, fit_coverage(windows, x, y, discriminant), training, transfer
    return Model(method, classes, settings, *parts, healthy_names=[], alerting=bool(healthy.any()))


def fingerprints(windows: Sequence[Window]) -> NDArray[np.uint64]:
    digests = (hashlib.sha256(window.samples.tobytes()).digest()[:8] for window in windows)
    return np.frombuffer(b"".join(digests), np.uint64)


def feature_levels(settings: Features, windows: Sequence[Window], progress: OnProgress) -> Matrix:
    batches = []
    for first in range(0, len(windows), 512):
        progress("Computing features", first / len(windows))
        batches.append(compute_features(settings, windows[first : first + 512]))
    features = np.vstack(batches)
    if not (finite := np.isfinite(features).all(axis=1)).all():
        raise InputError(
            f"the signal of {windows[int(np.argmin(finite))].engine} is too large: check its unit and scale"
        )
    return levels(features)


def _forest(
    inputs: Matrix,
    y: NDArray[np.intp],
    columns: NDArray[np.intp],
    names: list[str],
    seed: int,
    progress: OnProgress,
    leaf: int = 1,
) -> tuple[Forest, dict[str, float]]:
    grown = forest.grow(inputs[:, columns], y, seed, progress, leaf)
    shares = grown.feature_importances_
    return forest.export(grown, columns), {names[columns[i]]: float(shares[i]) for i in np.argsort(-shares)}
