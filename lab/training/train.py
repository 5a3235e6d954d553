"""From labelled windows to a model."""

from collections.abc import Sequence
from typing import get_args

import numpy as np
from msgspec.structs import replace

from ...common.errors import InputError
from ...common.progress import OnProgress, silent
from ...operators.diagnosis.features import flaw
from ...schemas.model import (
    Decomposition,
    Features,
    HybridOrderFeatures,
    Method,
    Model,
    PaperFeatures,
    WaveletFeatures,
)
from ...schemas.signals import Window
from ..calibration.ivmd import calibrate, common_rate_hz
from .fitting import fit
from .labels import check_healthy_names, classes_of

MAX_CLASSES = 200


def train(
    windows: Sequence[Window],
    labels: Sequence[str],
    *,
    method: Method = "hybrid",
    simulated: bool = False,
    healthy_names: Sequence[str] = (),
    all_faults: bool = False,
    cylinders: int | None = None,
    top: int | None = None,
    by_level: bool = False,
    decomposition: Decomposition | None = None,
    seed: int = 0,
    progress: OnProgress = silent,
) -> Model:
    """Calibrate IVMD, unless a `decomposition` is given, and fit a model.

    Flat and invalid windows are left out. Keep each recording's windows together and in order.
    `healthy_names` are further labels that mean a healthy engine. With no healthy label, the model raises
    alerts only if `all_faults` confirms that. Hybrid learns one cylinder's fault for the others too, and
    best given the number of `cylinders`. `top` keeps the most important features of ivmd-rf, and `by_level`
    gives wavelet-mlp an energy for each wavelet level.
    """
    check_healthy_names(healthy_names, set(labels))
    names = classes_of(labels, healthy_names)
    kept = [(w, name) for w, name in zip(windows, names, strict=True) if not flaw(w)]
    classes = sorted({label for _, label in kept})
    if missing := set(names) - set(classes):
        raise InputError(
            f"every window labelled {min(missing)!r} is flat, invalid or too short: check its sensor"
        )
    if not 2 <= len(classes) <= MAX_CLASSES:
        raise InputError(f"training needs 2 to {MAX_CLASSES} different labels, and there are {len(classes)}")
    usable = [window for window, _ in kept]
    settings = choose_features(usable, method, by_level, decomposition, progress)
    y = np.searchsorted(classes, [label for _, label in kept])
    model = fit(
        usable,
        y,
        classes,
        settings,
        cylinders=cylinders,
        simulated=simulated,
        top=top,
        seed=seed,
        progress=progress,
    )
    return replace(model, healthy_names=list(healthy_names), alerting=model.alerting or all_faults)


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
    return HybridOrderFeatures(*shared, min(window.duration_s for window in windows) if cycles else None)
