"""Score a saved model, or a method by training it on each side of a split."""

from collections import Counter
from collections.abc import Sequence
from itertools import compress
from typing import Any

import numpy as np
from msgspec.structs import asdict

from ...common.error_text import at, listing
from ...common.errors import InputError
from ...common.progress import OnProgress, silent
from ...operators.diagnosis.diagnoser import Diagnoser
from ...operators.diagnosis.features import flaw
from ...schemas.model import Method, Model, Split
from ...schemas.signals import Window
from ..training.examples import Examples
from ..training.fitting import fingerprints
from ..training.train import canonical, train
from .scores import Scores, score
from .splits import Mask, folds, leaks

_BATCH = 512


class Evaluation(Scores):
    method: Method
    model: str | None  # None where a model was trained for each fold
    split: Split | None
    simulated: bool  # the model's training data or the scored data
    importances: dict[str, float]
    warnings: list[str]


def evaluate_model(examples: Examples, model: Model, progress: OnProgress = silent) -> Evaluation:
    (windows, labels, _, simulated), warnings = _usable(examples)
    if seen := np.isin(fingerprints(windows), model.training.fingerprints).sum():
        warnings.append(f"This score leaks: the model was trained on {seen} of these {len(windows)} windows.")
    elif {window.engine for window in windows} & set(model.training.engines):
        warnings.append("The model was trained on engines of the same names: other engines may score lower.")
    return Evaluation(
        **asdict(score(labels, *_guess(model, windows, progress))),
        method=model.method,
        model=model.id,
        split=None,
        simulated=simulated or model.training.simulated,
        importances=model.training.importances,
        warnings=warnings + _untaught(set(labels) - set(model.classes)),
    )


def evaluate_split(
    examples: Examples, split: Split, method: Method = "hybrid", progress: OnProgress = silent, **options: Any
) -> Evaluation:
    """Pool the test windows of all folds. Each fold is calibrated and trained afresh, with `options`."""
    examples, warnings = _usable(examples)
    parts = folds(examples, split)
    truths, guesses, reasons, untaught, importances = [], [], [], set(), Counter[str]()
    for number, fold in enumerate(parts, 1):
        place = f"Fold {number} of {len(parts)}"

        def show(step: str, done: float, place: str = place) -> None:
            progress(f"{place}: {step}", done)

        known, held = _chosen(examples, fold.train), _chosen(examples, fold.test)
        with at(f"fold {number} of the split by {split}"):
            if not known.windows or not held.windows:
                raise InputError("the recordings are too short to part: choose another split")
            model = train(known.windows, known.labels, method=method, progress=show, **options)
        guessed, doubted = _guess(model, held.windows, show)
        truths, guesses, reasons = truths + held.labels, guesses + guessed, reasons + doubted
        untaught |= set(held.labels) - set(model.classes)
        importances.update(model.training.importances)
    return Evaluation(
        **asdict(score(truths, guesses, reasons)),
        method=method,
        model=None,
        split=split,
        simulated=examples.simulated,
        importances={name: total / len(parts) for name, total in importances.most_common()},
        warnings=warnings + leaks(examples, split, parts) + _untaught(untaught),
    )


def _chosen(examples: Examples, mask: Mask) -> Examples:
    windows, labels, recordings, simulated = examples
    return Examples(
        [*compress(windows, mask)], [*compress(labels, mask)], [*compress(recordings, mask)], simulated
    )


def _usable(examples: Examples) -> tuple[Examples, list[str]]:
    sound = np.array([not flaw(window) for window in examples.windows], bool)
    if not sound.any():
        raise InputError("every window is flat, invalid or too short: check the sensor and the channel")
    usable = _chosen(examples._replace(labels=[canonical(label) for label in examples.labels]), sound)
    return usable, [] if sound.all() else [f"{(~sound).sum()} flat, invalid or short windows are left out."]


def _untaught(labels: set[str]) -> list[str]:
    if not labels:
        return []
    return [
        f"Labels that training lacked, and that can't be guessed: {listing(sorted(labels))}. "
        "With one recording of each label, only --split time can score them."
    ]


def _guess(
    model: Model, windows: Sequence[Window], progress: OnProgress
) -> tuple[list[str], list[str | None]]:
    diagnoser, guesses, reasons = Diagnoser(model), [], []
    for first in range(0, len(windows), _BATCH):
        progress("Scoring", first / len(windows))
        batch = diagnoser.guess(windows[first : first + _BATCH])
        guesses += [model.classes[best] for best in batch.probabilities.argmax(axis=1)]
        reasons += batch.reasons
    return guesses, reasons
