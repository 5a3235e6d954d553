"""Judging windows from an engine, speed or load that the model was not trained on.

A label is given only on evidence that the model carries over: either validation showed it, on signals as far
from the training data as this one, or the model recognises the engine's own healthy reference as healthy.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from ...schemas.model import Across, Ensemble, Mask, Matrix, Transfer
from . import portable
from .classifiers import probabilities

Evidence = tuple[Across, ...]  # the kinds of validation that would speak for a window


class Transferred(NamedTuple):
    probabilities: Matrix
    trusted: Mask


def carry_over(
    transfer: Transfer,
    healthy: Mask,
    levels: Matrix,
    wanted: Sequence[Evidence],
    references: Sequence[Matrix | None],
) -> Transferred:
    """`healthy` marks the healthy classes. `wanted` and `references` have an entry for each window."""
    features = portable.portable_features(levels)
    shares, clear = _judge(transfer.absolute, features)
    validated, recognised = _validated(transfer.absolute, wanted), np.zeros(len(features), bool)

    if given := [i for i, reference in enumerate(references) if reference is not None]:
        rows, own = np.array(given), np.array([references[i] for i in given])
        recognised[rows], faulty = _judge_references(transfer, healthy, own)
        if transfer.relative:
            used = rows[~faulty]  # against a reference that holds a fault, that fault would look healthy
            shares[used], clear[used] = _judge(
                transfer.relative, portable.changes(features[used], own[~faulty], transfer.scale)
            )
            validated[used] = _validated(transfer.relative, wanted)[used]
        changed = (portable.distances(features[rows] - own, transfer.scale) > transfer.change_limits).any(1)
        clear[rows] &= ~(changed & healthy[shares[rows].argmax(axis=1)])

    near = _within_limits(transfer, features - transfer.means[shares.argmax(axis=1)]).all(axis=1)
    return Transferred(shares, clear & (recognised | (validated & near)))


def leads(shares: Matrix) -> Matrix:
    """How far the best guess is ahead of the next."""
    ordered = np.sort(shares)
    return ordered[:, -1] - ordered[:, -2]


def _judge(ensemble: Ensemble, inputs: Matrix) -> tuple[Matrix, Mask]:
    """The probabilities, and whether the best guess leads by enough."""
    shares = np.mean([probabilities(voter, inputs) for voter in ensemble.voters], axis=0)
    return shares, leads(shares) >= ensemble.least_leads[shares.argmax(axis=1)]


def _judge_references(transfer: Transfer, healthy: Mask, references: Matrix) -> tuple[Mask, Mask]:
    """Which references the model recognises as healthy, and which as a fault."""
    shares, clear = _judge(transfer.absolute, references)
    best = shares.argmax(axis=1)
    # Only the envelopes must be familiar: every machine and mounting has bands of its own.
    familiar = _within_limits(transfer, references - transfer.means[best])[:, 0]
    return familiar & healthy[best], clear & ~healthy[best]


def _within_limits(transfer: Transfer, differences: Matrix) -> Mask:
    return portable.distances(differences, transfer.scale) <= transfer.distance_limits


def _validated(ensemble: Ensemble, wanted: Sequence[Evidence]) -> Mask:
    return np.array([ensemble.across in kinds for kinds in wanted], bool)
