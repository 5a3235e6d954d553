"""From labelled windows to a model."""

import hashlib
from collections import Counter
from collections.abc import Sequence
from importlib.metadata import version
from typing import get_args

import numpy as np
from msgspec.structs import replace
from numpy.typing import NDArray

from ..operators.diagnosis.coverage import operating_point
from ..operators.diagnosis.features import compute_features, feature_names, flaw, levels
from ..operators.diagnosis.hybrid_features import FINE_BANDS
from ..schemas.errors import InputError
from ..schemas.model import (
    UNKNOWN,
    Coverage,
    Decomposition,
    Features,
    Forest,
    HybridFeatures,
    Matrix,
    Method,
    Model,
    PaperFeatures,
    Training,
    WaveletFeatures,
    is_fault,
    label_parts,
)
from ..schemas.progress import OnProgress, silent
from ..schemas.signals import Window
from .calibration.ivmd import calibrate, common_rate_hz
from .models import forest, network
from .models.discriminant import fit_discriminant
from .models.regimes import by_operating_point, validation_folds

MAX_CLASSES = 200
GAIN_WANDER = 1.1  # a standard deviation of sensors' sensitivity, which no label should hang on
DISTANCE_MARGIN = 1.4  # over the mean square distance that nearly all held-out windows keep within


def train(
    windows: Sequence[Window],
    labels: Sequence[str],
    *,
    method: Method = "hybrid",
    simulated: bool = False,
    top: int | None = None,
    by_level: bool = False,
    decomposition: Decomposition | None = None,
    seed: int = 0,
    progress: OnProgress = silent,
) -> Model:
    """Calibrate IVMD, unless a `decomposition` is given, and fit a model.

    Flat and invalid windows are left out. Keep each recording's windows together and in order.
    `top` keeps the most important features of ivmd-rf, and `by_level` gives wavelet-mlp
    an energy for each wavelet level.
    """
    kept = [(w, canonical(label)) for w, label in zip(windows, labels, strict=True) if not flaw(w)]
    classes = sorted({label for _, label in kept})
    if missing := {canonical(label) for label in set(labels)} - set(classes):
        raise InputError(
            f"every window labelled {min(missing)!r} is flat, invalid or too short: check its sensor"
        )
    usable = [window for window, _ in kept]
    settings = (
        choose_features(usable, method, by_level, decomposition, progress) if len(classes) > 1 else None
    )
    if not settings or len(classes) > MAX_CLASSES:
        raise InputError(f"training needs 2 to {MAX_CLASSES} different labels, and there are {len(classes)}")
    y = np.searchsorted(classes, [label for _, label in kept])
    return fit(usable, y, classes, settings, simulated=simulated, top=top, seed=seed, progress=progress)


def canonical(label: str) -> str:
    """`b + a` and `a+b` are one class."""
    parts = label_parts(label)
    if not parts or UNKNOWN in (part.casefold() for part in parts):
        raise InputError(f"{label!r} can't be a label: name the condition, or leave that recording out")
    if len(parts) > 1 and not all(map(is_fault, parts)):
        raise InputError(f"{label!r} can't be a label: join only faults with +")
    return "+".join(parts)


def fingerprints(windows: Sequence[Window]) -> NDArray[np.uint64]:
    return np.frombuffer(
        b"".join(hashlib.sha256(w.samples.tobytes()).digest()[:8] for w in windows), np.uint64
    )


def choose_features(
    windows: Sequence[Window],
    method: Method,
    by_level: bool = False,
    decomposition: Decomposition | None = None,
    progress: OnProgress = silent,
) -> Features:
    if method not in get_args(Method):
        raise InputError(f"there is no method {method!r}: choose from {', '.join(get_args(Method))}")
    if method == "wavelet-mlp":
        return WaveletFeatures(common_rate_hz(windows), by_level)
    if by_level:
        raise InputError("energy by wavelet level is for the method wavelet-mlp only")
    start = decomposition or calibrate(windows, progress).decomposition
    shared = float(start.rate_hz), tuple(map(float, start.centers_hz)), float(start.alpha)
    if method == "ivmd-rf":
        return PaperFeatures(*shared)
    cycles = all(window.cut != "fixed" for window in windows)
    return HybridFeatures(*shared, min(window.duration_s for window in windows) if cycles else None)


def fit(
    windows: Sequence[Window],
    y: NDArray[np.intp],
    classes: list[str],
    settings: Features,
    *,
    simulated: bool = False,
    top: int | None = None,
    seed: int = 0,
    progress: OnProgress = silent,
) -> Model:
    """Fit the classifier that belongs to these features. `y` holds indexes into `classes`."""
    names = feature_names(settings)
    if top is not None and not (isinstance(settings, PaperFeatures) and 1 <= top <= len(names)):
        raise InputError(
            f"top features are for the method ivmd-rf only, and from 1 to all {len(names)} of them"
        )
    x = _levels(settings, windows, progress)
    louder = replace(windows[0], samples=windows[0].samples * np.float32(GAIN_WANDER))
    wander = levels(compute_features(settings, [louder]))[0] - x[0]
    regimes = by_operating_point(windows, y)
    discriminant = fit_discriminant(x, y, regimes, validation_folds(windows, regimes), wander, progress)
    importances, figures = {}, {}
    match settings:
        case HybridFeatures():
            method = "hybrid"
            # Fine bands and envelope orders are weak one by one. They reach the forest through the margins.
            direct = [i for i, name in enumerate(names[:-FINE_BANDS]) if "_order" not in name]
            columns = np.r_[direct, len(names) : len(names) + len(classes)]
            inputs = np.hstack([x, discriminant.held_out.margins])
            names += [f"margin_{name}" for name in classes]
            classifier, importances = _forest(inputs, y, columns, names, seed, progress, leaf=2)
            figures = {"prototypes": len(discriminant.prototypes.means), "shrinkage": discriminant.shrinkage}
        case PaperFeatures():
            method = "ivmd-rf"
            classifier, importances = _forest(x, y, np.arange(len(names)), names, seed, progress)
            if top:
                columns = np.array([names.index(name) for name in list(importances)[:top]])
                classifier, importances = _forest(x, y, columns, names, seed, progress)
        case WaveletFeatures():
            method = "wavelet-mlp"
            classifier, figures = network.search(x, y, seed, progress)

    median, most = np.quantile(discriminant.held_out.distances, [0.5, 0.99], axis=0)
    limits = DISTANCE_MARGIN * np.minimum(most, 10 * median).astype(np.float32)  # dropouts must not set it
    coverage = Coverage(list(dict.fromkeys(map(operating_point, windows))), limits)
    training = Training(
        windows={classes[label]: count for label, count in sorted(Counter(y.tolist()).items())},
        engines=sorted({window.engine for window in windows}),
        fingerprints=fingerprints(windows),
        simulated=simulated,
        seed=seed,
        versions={name: version(name) for name in ("crankwatch", "scikit-learn")},
        importances=importances,
        figures={name: float(value) for name, value in figures.items()},
    )
    return Model(method, classes, settings, discriminant.prototypes, classifier, coverage, training)


def _levels(settings: Features, windows: Sequence[Window], progress: OnProgress) -> Matrix:
    batches = []
    for first in range(0, len(windows), 512):
        progress("Computing features", first / len(windows))
        batches.append(compute_features(settings, windows[first : first + 512]))
    features = np.vstack(batches)
    if not (finite := np.isfinite(features).all(axis=1)).all():
        raise InputError(
            f"the signal of {windows[finite.argmin()].engine} is too large: check its unit and scale"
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
