"""Score a saved model, or a method by training it on each side of a split."""

from collections import Counter
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
from msgspec.structs import asdict

from ...common.error_text import at, listing
from ...common.errors import InputError
from ...common.progress import OnProgress, silent
from ...operators.diagnosis.diagnoser import Diagnoser
from ...operators.diagnosis.features import flaw
from ...schemas.model import Method, Model, Split
from ..training.examples import Examples
from ..training.fitting import fingerprints
from ..training.labels import check_healthy_names, classes_of, with_one_healthy
from ..training.train import train
from .references import reference_notes, set_aside_references
from .scores import Scores, score
from .splits import folds, leaks

_BATCH = 512


class Evaluation(Scores):
    method: Method
    model: str | None  # None where a model was trained for each fold
    split: Split | None
    reference: bool  # windows were judged against their engine's healthy reference
    simulated: bool  # the model's training data or the scored data
    importances: dict[str, float]
    warnings: list[str]


class _Outcome(NamedTuple):
    """Of one window."""

    truth: str
    guess: str
    reason: str | None
    referenced: bool


def evaluate_model(
    examples: Examples,
    model: Model,
    progress: OnProgress = silent,
    *,
    reference: bool = False,
    healthy_names: Sequence[str] = (),
) -> Evaluation:
    """With `reference`, the start of each healthy recording is its engine's reference, and not scored."""
    check_healthy_names(healthy_names, set(examples.labels))
    examples, warnings = _usable(examples, [*healthy_names, *(model.healthy_names or ())])
    windows = examples.windows
    if seen := np.isin(fingerprints(windows), model.training.fingerprints).sum():
        warnings.append(f"This score leaks: the model was trained on {seen} of these {len(windows)} windows.")
    elif {window.engine for window in windows} & set(model.training.engines):
        warnings.append("The model was trained on engines of the same names: other engines may score lower.")
    truths, guesses, reasons, referenced = zip(*_outcomes(model, examples, reference, progress), strict=True)
    labels = list({*truths, *model.classes})  # the two may have different names for a healthy engine
    name = dict(zip(labels, with_one_healthy(labels), strict=True))
    truths, guesses, classes = ([name[label] for label in own] for own in (truths, guesses, model.classes))
    warnings += _not_trained(set(truths) - set(classes))
    return Evaluation(
        **asdict(score(truths, guesses, reasons)),
        method=model.method,
        model=model.id,
        split=None,
        reference=reference,
        simulated=examples.simulated or model.training.simulated,
        importances=model.training.importances,
        warnings=warnings + (reference_notes(referenced) if reference else []),
    )


def evaluate_split(
    examples: Examples,
    split: Split,
    method: Method = "hybrid",
    progress: OnProgress = silent,
    *,
    reference: bool = False,
    healthy_names: Sequence[str] = (),
    **options: Any,
) -> Evaluation:
    """Pool the test windows of all folds. Each fold is calibrated and trained afresh, with `options`."""
    check_healthy_names(healthy_names, set(examples.labels))
    examples, warnings = _usable(examples, healthy_names)
    parts = folds(examples, split)
    outcomes, lacking, importances = [], set(), Counter[str]()
    for number, fold in enumerate(parts, 1):
        place = f"Fold {number} of {len(parts)}"

        def show(step: str, done: float, place: str = place) -> None:
            progress(f"{place}: {step}", done)

        known, held = examples.chosen(fold.train), examples.chosen(fold.test)
        with at(f"fold {number} of the split by {split}"):
            if not known.windows or not held.windows:
                raise InputError("the recordings are too short to split: choose another split")
            model = train(known.windows, known.labels, method=method, progress=show, **options)
            outcomes += _outcomes(model, held, reference, show)
        lacking |= set(held.labels) - set(model.classes)
        importances.update(model.training.importances)
    truths, guesses, reasons, referenced = zip(*outcomes, strict=True)
    warnings += leaks(examples, split, parts)
    warnings += _not_trained(lacking, " With one recording of each label, only --split time can score them.")
    return Evaluation(
        **asdict(score(truths, guesses, reasons)),
        method=method,
        model=None,
        split=split,
        reference=reference,
        simulated=examples.simulated,
        importances={name: total / len(parts) for name, total in importances.most_common()},
        warnings=warnings + (reference_notes(referenced) if reference else []),
    )


def _usable(examples: Examples, healthy_names: Sequence[str]) -> tuple[Examples, list[str]]:
    flawed = np.array([bool(flaw(window)) for window in examples.windows], bool)
    if flawed.all():
        raise InputError("every window is flat, invalid or too short: check the sensor and the channel")
    labels = classes_of(examples.labels, healthy_names)
    notes = [f"{flawed.sum()} flat, invalid or short windows are left out."] if flawed.any() else []
    return examples._replace(labels=labels).chosen(~flawed), notes


def _not_trained(labels: set[str], advice: str = "") -> list[str]:
    if not labels:
        return []
    return [f"Labels that training lacked, and that can't be guessed: {listing(sorted(labels))}.{advice}"]


def _outcomes(model: Model, examples: Examples, reference: bool, progress: OnProgress) -> list[_Outcome]:
    reference_of = None
    if reference:
        scored, reference_of = set_aside_references(examples, model)
        examples = examples.chosen(scored)
    windows, diagnoser, guesses, reasons = examples.windows, Diagnoser(model), [], []
    for first in range(0, len(windows), _BATCH):
        progress("Scoring", first / len(windows))
        batch = diagnoser.guess(windows[first : first + _BATCH], reference_of)
        guesses += [model.classes[best] for best in batch.probabilities.argmax(axis=1)]
        reasons += batch.reasons
    referenced = (reference_of is not None and reference_of(window) is not None for window in windows)
    return list(map(_Outcome, examples.labels, guesses, reasons, referenced))
