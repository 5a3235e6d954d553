"""Recordings, the simulator, training and evaluation."""

from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from .estimators import FaultClassifier, FaultFeatures

__all__ = ["FaultClassifier", "FaultFeatures"]


def __getattr__(name: str) -> Any:
    """scikit-learn takes a second to import, and most of this package does without it."""
    if name not in __all__:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    from . import estimators

    return getattr(estimators, name)
