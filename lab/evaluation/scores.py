"""What a model got right."""

import warnings
from collections import Counter
from collections.abc import Sequence
from math import isnan
from typing import Any

import msgspec
import numpy as np
from sklearn.metrics import accuracy_score, confusion_matrix, precision_recall_fscore_support
from sklearn.preprocessing import MultiLabelBinarizer

from ...schemas.model import is_fault, label_parts


class Score(msgspec.Struct):
    precision: float | None  # None if it was never guessed
    recall: float | None  # None if it never occurred
    f1: float
    windows: int


class Confusion(msgspec.Struct):
    labels: list[str]
    counts: list[list[int]]  # a row for each true label, a column for each best guess


class Scores(msgspec.Struct):
    """All but `unknown` and `wrong` are of the best guess, whether or not the model would give it."""

    windows: int
    accuracy: float
    unknown: float  # the share of windows that the model would not label
    wrong: float  # the share that it would label, and wrongly
    unknown_reasons: dict[str, int]
    classes: dict[str, Score]
    faults: dict[str, Score]  # each part of labels such as "a+b", where there are any
    confusion: Confusion


def score(truths: Sequence[str], guesses: Sequence[str], reasons: Sequence[str | None]) -> Scores:
    labels = sorted({*truths, *guesses})
    with warnings.catch_warnings(action="ignore", category=UserWarning):  # there is only one label
        counts = confusion_matrix(truths, guesses, labels=labels)
    outcomes = zip(truths, guesses, reasons, strict=True)
    return Scores(
        windows=len(truths),
        accuracy=float(accuracy_score(truths, guesses)),
        unknown=sum(map(bool, reasons)) / len(truths),
        wrong=sum(truth != guess and not reason for truth, guess, reason in outcomes) / len(truths),
        unknown_reasons=dict(Counter(filter(None, reasons)).most_common()),
        classes=_by_name(labels, truths, guesses),
        faults=_by_fault(truths, guesses) if any("+" in label for label in labels) else {},
        confusion=Confusion(labels, counts.tolist()),
    )


def _by_fault(truths: Sequence[str], guesses: Sequence[str]) -> dict[str, Score]:
    binarizer = MultiLabelBinarizer()
    parts = np.asarray(binarizer.fit_transform(map(label_parts, [*truths, *guesses])))
    scores = _by_name(binarizer.classes_.tolist(), *np.split(parts, 2))
    return {name: own for name, own in scores.items() if is_fault(name)}


def _by_name(names: list[str], truths: Any, guesses: Any) -> dict[str, Score]:
    undefined: Any = np.nan
    rows = np.array(precision_recall_fscore_support(truths, guesses, zero_division=undefined)).T
    return {
        name: Score(
            None if isnan(precision) else precision, None if isnan(recall) else recall, f1, int(count)
        )
        for name, (precision, recall, f1, count) in zip(names, rows.tolist(), strict=True)
    }
