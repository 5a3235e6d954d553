"""Scoring with healthy references: part of the test engine's healthy signal is given, and not scored."""

from collections.abc import Sequence

import numpy as np

from ...common.errors import InputError
from ...common.progress import silent
from ...operators.diagnosis.diagnoser import ReferenceOf
from ...operators.diagnosis.portable import portable_features
from ...schemas.model import HybridOrderFeatures, Mask, Matrix, Model, is_fault
from ...schemas.signals import Window
from ..training.examples import Examples
from ..training.fitting import feature_levels
from ..training.references import learn_references
from .splits import indexes

SHARE = 1 / 3  # of each healthy recording


def set_aside_references(examples: Examples, model: Model) -> tuple[Mask, ReferenceOf]:
    """The windows that are left to score, and their references."""
    healthy = np.array([not is_fault(label) for label in examples.labels])
    given = np.zeros_like(healthy)
    for own in indexes(examples.recordings):
        given[own[: int(SHARE * len(own))]] = healthy[own[0]]
    features = reference_features(model, examples.windows)
    return ~given, learn_references(examples.windows, features, healthy, given)


def reference_features(model: Model, windows: Sequence[Window]) -> Matrix:
    if not isinstance(model.features, HybridOrderFeatures):
        raise InputError("this model can't use healthy references: train a new one with the method hybrid")
    return portable_features(feature_levels(model.features, windows, silent))


def reference_notes(referenced: Sequence[bool]) -> list[str]:
    notes = []
    if any(referenced):
        notes.append("Healthy windows share a recording with their reference: another day may score lower.")
    if without := referenced.count(False):
        notes.append(
            f"{without} windows have no reference: it needs a healthy recording at their speed and load."
        )
    return notes
