"""The features and the classifier as scikit-learn estimators.

Windows are the rows of a 2-D array, or a list of 1-D arrays of any lengths. They are in m/s², or at least
all in one unit. Set `cycles` if each is one working cycle: bands then follow the speed.
"""

import math
import warnings
from typing import Any, Self

import numpy as np
from msgspec.structs import replace
from numpy.typing import NDArray
from sklearn.base import BaseEstimator, ClassifierMixin, TransformerMixin
from sklearn.utils import (
    Tags,
    assert_all_finite,
    check_array,
    check_consistent_length,
    check_random_state,
    column_or_1d,
)
from sklearn.utils.multiclass import check_classification_targets
from sklearn.utils.validation import check_is_fitted, validate_data

from ..common.errors import InputError
from ..operators.diagnosis.diagnoser import Diagnoser
from ..operators.diagnosis.features import compute_features, feature_names, levels
from ..schemas.config.engine import MOST_CYLINDERS
from ..schemas.model import Matrix, Method
from ..schemas.signals import Diagnosis, Window
from .evaluation.references import reference_features
from .training.fitting import fit
from .training.labels import check_healthy_names, classes_of, no_healthy_label
from .training.train import choose_features


def _is_list_of_windows(X: Any) -> bool:
    """Anything else is a table, whose width scikit-learn expects to stay as it was in fitting."""
    listed = isinstance(X, list | tuple) or (getattr(X, "ndim", 2) == 1 and X.dtype == object)
    return listed and any(
        isinstance(row, np.ndarray) or np.shape(row) != np.shape(next(iter(X))) for row in X
    )


class _OnWindows(BaseEstimator):
    rate: float
    cycles: bool

    def _windows(self, X: Any, *, fitting: bool = False, finite: bool = True) -> list[Window]:
        if not fitting:
            check_is_fitted(self)
        if not 0 < self.rate < math.inf:
            raise InputError(f"rate is {self.rate}, and must be the sample rate in Hz")
        rules: dict[str, Any] = {"dtype": np.float32, "ensure_all_finite": finite}
        if _is_list_of_windows(X):
            if any(np.ndim(row) != 1 or len(row) < 2 for row in X):
                raise InputError("give a 2-D array or a list of 1-D arrays, each window of 2 samples or more")
            rows: Any = [np.asarray(row, np.float32) for row in X]
            check_array(np.concatenate(rows), ensure_2d=False, **rules)
            if fitting:
                vars(self).pop("n_features_in_", None)
        else:
            rows = validate_data(self, X, reset=fitting, ensure_min_features=2 if fitting else 1, **rules)
        return [
            Window("", "", 0, float(self.rate), row, cut="cycle" if self.cycles else "fixed") for row in rows
        ]


class FaultFeatures(TransformerMixin, _OnWindows):
    """Windows to the natural logarithms of a method's features. Fitting calibrates IVMD."""

    def __init__(self, rate: float = 25_600, method: Method = "hybrid", cycles: bool = False) -> None:
        self.rate = rate
        self.method: Method = method
        self.cycles = cycles

    def fit(self, X: Any, y: Any = None) -> Self:
        self.settings_ = choose_features(self._windows(X, fitting=True), self.method)
        return self

    def transform(self, X: Any) -> Matrix:
        windows = self._windows(X)
        return levels(compute_features(self.settings_, windows))

    def get_feature_names_out(self, input_features: Any = None) -> NDArray[np.object_]:
        check_is_fitted(self)
        return np.array(feature_names(self.settings_), object)

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        assert tags.transformer_tags
        tags.transformer_tags.preserves_dtype = ["float32"]
        return tags


class FaultClassifier(ClassifierMixin, _OnWindows):
    """Calibrates, trains and predicts as `crankwatch train` does. `model_` can be saved for the pipeline.

    Keep each recording's windows together and in order, as training validates on unbroken stretches.
    `healthy` names a further label that means a healthy engine. If no label does, the model raises alerts
    only when `all_faults` confirms that. With `cycles`, one cylinder's fault is learned for the others too,
    and best given the number of `cylinders`.
    """

    def __init__(
        self,
        rate: float = 25_600,
        method: Method = "hybrid",
        cycles: bool = False,
        random_state: Any = 0,
        healthy: Any = None,
        all_faults: bool = False,
        cylinders: int | None = None,
    ) -> None:
        self.rate = rate
        self.method: Method = method
        self.cycles = cycles
        self.random_state = random_state
        self.healthy = healthy
        self.all_faults = all_faults
        self.cylinders = cylinders

    def fit(self, X: Any, y: Any) -> Self:
        windows = self._windows(X, fitting=True)
        if self.cylinders is not None and not (
            self.cycles and self.cylinders in range(1, MOST_CYLINDERS + 1)
        ):
            raise InputError(
                f"cylinders must be a whole number from 1 to {MOST_CYLINDERS}, and needs cycles=True"
            )
        y = column_or_1d(y, warn=True)
        assert_all_finite(y, input_name="y")
        check_consistent_length(windows, y)
        check_classification_targets(y)
        # Labels such as "a+b" and "b+a", or "good" and "ok", are one class, which the first of them names.
        given, spelling = np.unique(y, return_inverse=True)
        healthy = [] if self.healthy is None else [str(self.healthy)]
        check_healthy_names(healthy, list(map(str, given)))
        names = classes_of(list(map(str, given)), healthy)
        firsts, indexes = np.unique([names.index(name) for name in names], return_inverse=True)
        if len(firsts) < 2:
            raise InputError("there is only one class: give windows of at least two")
        self.classes_ = given[firsts]
        seed = self.random_state
        seed = seed if isinstance(seed, int) else check_random_state(seed).randint(2**31)
        settings = choose_features(windows, self.method)
        model = fit(
            windows,
            indexes[spelling],
            [names[i] for i in firsts],
            settings,
            cylinders=self.cylinders,
            seed=seed,
        )
        self.model_ = replace(model, healthy_names=healthy, alerting=model.alerting or self.all_faults)
        if not self.model_.alerting:
            warnings.warn(no_healthy_label(model, "healthy=", "all_faults=True"), stacklevel=2)
        return self

    def predict_proba(self, X: Any) -> NDArray[np.float64]:
        windows = self._windows(X)
        shares = Diagnoser(self.model_).guess(windows).probabilities.astype(np.float64)
        return shares / shares.sum(axis=1, keepdims=True)

    def predict(self, X: Any) -> NDArray[Any]:
        """The best guess for each window, however unlike the training data it is."""
        best = self.predict_proba(X).argmax(axis=1)
        return self.classes_[best]

    def diagnose(self, X: Any, reference: Any = None) -> list[Diagnosis]:
        """What the pipeline would say of each window: a label, or `unknown` with the reason.

        `reference` is healthy windows of the same engine, speed and load.
        """
        windows = self._windows(X, finite=False)
        for window in windows:
            if not np.isfinite(window.samples).all():
                window.quality = "invalid"
            elif not np.ptp(window.samples):
                window.quality = "flat"
        mean = (
            None if reference is None else reference_features(self.model_, self._windows(reference)).mean(0)
        )
        return Diagnoser(self.model_).diagnose(windows, lambda _: mean)

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        assert tags.classifier_tags
        tags.classifier_tags.poor_score = True  # on tables, whose rows are not signals
        return tags
