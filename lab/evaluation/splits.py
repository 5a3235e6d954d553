"""Ways to split examples into training and test windows."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from sklearn.model_selection import StratifiedKFold

from ...common.batches import grouped
from ...common.error_text import listing
from ...common.errors import InputError
from ...schemas.model import Mask, Split
from ..training.examples import Examples
from ..training.groups import Groups, group_folds, numbered, speed_groups
from ..training.labels import classes_of

FOLDS = 5


class Fold(NamedTuple):
    train: Mask
    test: Mask


def folds(examples: Examples, split: Split) -> list[Fold]:
    windows, y = examples.windows, numbered(examples.labels)
    match split:
        case "recording":
            return _held_out(numbered(examples.recordings), y, split)
        case "engine":
            return _held_out(numbered([window.engine for window in windows]), y, split)
        case "speed":
            if not all(window.rpm for window in windows):
                raise InputError(
                    "a split by speed needs the speed of every recording: add a column rpm to the manifest"
                )
            return _held_out(speed_groups(windows), y, split)
        case "time":
            return [_early_against_late(examples)]
        case "paper":
            return [_random_fifth(y)]


def indexes(keys: Sequence[object]) -> list[list[int]]:
    """Where each key stands."""
    return list(grouped(range(len(keys)), keys.__getitem__).values())


def _held_out(groups: Groups, y: Groups, name: str) -> list[Fold]:
    if not np.ptp(groups):
        raise InputError(f"a split by {name} needs at least two {name}s: add some, or split by time")
    fold_of = group_folds(groups, y, FOLDS)
    return [Fold(fold_of != fold, fold_of == fold) for fold in np.unique(fold_of)]


def _random_fifth(y: Groups) -> Fold:
    if np.bincount(y).min() < FOLDS:
        raise InputError(f"the paper's split needs at least {FOLDS} windows of each label: add recordings")
    _, held = next(StratifiedKFold(FOLDS, shuffle=True, random_state=0).split(y, y))
    test = np.isin(np.arange(len(y)), held)
    return Fold(~test, test)


def _early_against_late(examples: Examples) -> Fold:
    """The first 70% of each recording against its last 25%."""
    starts = np.array([window.start_us for window in examples.windows], float)
    ends = starts + [window.duration_s * 1e6 for window in examples.windows]
    fold = Fold(np.zeros(len(starts), bool), np.zeros(len(starts), bool))
    for own in indexes(examples.recordings):
        first, span = starts[own].min(), ends[own].max() - starts[own].min()
        fold.train[own], fold.test[own] = ends[own] <= first + 0.7 * span, starts[own] >= first + 0.75 * span
    return fold


def leaks(examples: Examples, split: Split, parts: Sequence[Fold]) -> list[str]:
    """What makes the score of this split look better, or worse, than a new engine's would."""

    def shared(keys: Sequence[str]) -> bool:
        values = np.array(keys)
        return any(set(values[fold.train]) & set(values[fold.test]) for fold in parts)

    warnings = []
    if split == "paper":
        warnings.append("This split leaks: neighbouring windows of one recording are on both sides of it.")
    elif shared(examples.recordings):
        warnings.append(
            "This split leaks: a model can score by recognising the recording, and not the fault."
        )
    elif shared([window.engine for window in examples.windows]):
        warnings.append("The same engines are on both sides of this split: other engines may score lower.")
    return warnings


def speed_gaps(examples: Examples, healthy_names: Sequence[str] = ()) -> list[str]:
    """Speeds at which some labels were not recorded. There the model may have to say `unknown`."""
    if not all(window.rpm for window in examples.windows):
        return []
    labels, gaps = classes_of(examples.labels, healthy_names), []
    for own in indexes(speed_groups(examples.windows).tolist()):
        if missing := set(labels) - {labels[i] for i in own}:
            rpm = np.median([examples.windows[i].rpm or 0 for i in own])
            names = listing(sorted(missing))
            gaps.append(f"Near {rpm:.0f} rpm nothing is labelled {names}, so the label may be unknown there.")
    return gaps
