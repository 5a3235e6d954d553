"""From windows to diagnoses."""

from collections.abc import Sequence
from functools import cached_property, lru_cache, partial
from typing import NamedTuple

import numpy as np

from ...schemas.model import UNKNOWN, Features, Matrix, Model, PaperFeatures, is_fault
from ...schemas.signals import Diagnosis, Samples, Window
from ...schemas.tables.signal import ModelRow
from .classifiers import probabilities
from .coverage import LEAST_RATE, operating_point, outside
from .features import compute_features, feature_names, flaw, levels
from .prototypes import nearness
from .vmd import spread_centers

FAULT_ODDS = 3  # a fault is named only when it is this many times as likely as a sound engine

_DOUBTFUL = "the signal lies between a sound engine's and a fault's"
_UNLIKE = "the signal is unlike any that the model was trained on"
_TOO_LARGE = "the signal is too large to analyse"


class Guesses(NamedTuple):
    """A row for each window."""

    features: Matrix
    probabilities: Matrix
    reasons: list[str | None]  # why the best guess is not to be trusted


class Diagnoser:
    """Applies a model to batches of windows, of any engines, lengths and rates.

    A window's result never depends on the others in its batch. With no model there are only features.
    """

    def __init__(self, model: Model | None) -> None:
        self.model = model
        self._sound = np.array([not is_fault(label) for label in model.classes] if model else [], bool)
        self._outside = lru_cache(100_000)(partial(outside, trained=model.coverage.points if model else []))

    @cached_property
    def id(self) -> str:
        return self.model.id if self.model else "ivmd-spread"

    def describe(self, time_us: int) -> ModelRow:
        if not (model := self.model):
            return ModelRow(self.id, time_us, "none", [], feature_names(_spread(1)), False)
        names = feature_names(model.features)
        return ModelRow(self.id, time_us, model.method, model.classes, names, model.training.simulated)

    def features(self, windows: Sequence[Window]) -> list[Samples | None]:
        """The model's features, or with no model the paper's 46 from evenly spread centres."""

        def of(window: Window) -> Samples | None:
            settings = self.model.features if self.model else _spread(window.rate_hz)
            row = compute_features(settings, [window])[0]
            return row if np.isfinite(row).all() else None

        return [None if flaw(window) else of(window) for window in windows]

    def guess(self, windows: Sequence[Window]) -> Guesses:
        """Probabilities for windows without a flaw, whether or not the model can be trusted with them."""
        model = self.model
        assert model
        features = compute_features(model.features, windows)
        finite = np.isfinite(features).all(axis=1)
        features[~finite] = 0
        inputs = levels(features)
        margins, distances = nearness(model.prototypes, inputs, len(model.classes))
        shares = probabilities(model.classifier, np.hstack([inputs, margins]))

        unlike = (distances - model.coverage.distance_limits).max(axis=1) > 0
        sound = shares[:, self._sound].sum(axis=1)
        doubtful = ~self._sound[shares.argmax(axis=1)] & (FAULT_ODDS * sound > shares.max(axis=1))
        least_hz = LEAST_RATE * model.features.rate_hz
        too_slow = f"the sample rate is too low for a model trained at {model.features.rate_hz:.0f} Hz"
        reasons = [too_slow if w.rate_hz < least_hz else self._outside(operating_point(w)) for w in windows]
        for i in np.flatnonzero(unlike | doubtful):
            reasons[i] = reasons[i] or (_UNLIKE if unlike[i] else _DOUBTFUL)
        for i in np.flatnonzero(~finite):
            reasons[i] = _TOO_LARGE
        return Guesses(features, shares, reasons)

    def diagnose(self, windows: Sequence[Window]) -> list[Diagnosis]:
        model = self.model
        assert model
        simulated, flaws = model.training.simulated, [flaw(window) for window in windows]
        features, shares, reasons = self.guess([w for w, f in zip(windows, flaws, strict=True) if not f])
        confidences = (
            np.round(shares.max(axis=1) * 1024) / 1024
        )  # further digits are noise that fills the disk
        guesses = zip(features, shares.argmax(axis=1).tolist(), confidences.tolist(), reasons, strict=True)
        diagnoses = []
        for problem in flaws:
            row, best, share, reason = (None, 0, None, problem) if problem else next(guesses)
            if reason:
                row = None if reason is _TOO_LARGE else row
                diagnoses.append(Diagnosis(UNKNOWN, None, reason, row, self.id, simulated))
            else:
                diagnoses.append(Diagnosis(model.classes[best], share, None, row, self.id, simulated))
        return diagnoses


def _spread(rate_hz: float) -> Features:
    return PaperFeatures(rate_hz, tuple(spread_centers(6) * rate_hz), alpha=6800)
