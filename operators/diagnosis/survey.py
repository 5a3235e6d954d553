"""The features that are stored when there is no model: five for each of six modes, from spread centres."""

from collections.abc import Sequence

import numpy as np

from ...common.batches import grouped
from ...schemas.model import HybridFeatures
from ...schemas.signals import Samples, Window
from ...schemas.tables.signal import ModelRow
from .features import compute_features, feature_names, flaw
from .vmd import spread_centers


def _settings(rate_hz: float) -> HybridFeatures:
    return HybridFeatures(rate_hz, tuple(spread_centers(6) * rate_hz), alpha=6800, cycle_s=1.0)


class Survey:
    id = "ivmd-spread"

    def __init__(self) -> None:
        names = feature_names(_settings(1000))
        self._columns = [
            at for at, name in enumerate(names) if name.startswith("mode") and "_order" not in name
        ]
        self._names = [names[at] for at in self._columns]

    def describe(self, time_us: int) -> ModelRow:
        return ModelRow(self.id, time_us, "none", [], self._names, False)

    def features(self, windows: Sequence[Window]) -> list[Samples | None]:
        features: list[Samples | None] = [None] * len(windows)
        usable = (at for at, window in enumerate(windows) if not flaw(window))
        for rate_hz, places in grouped(usable, lambda at: windows[at].rate_hz).items():
            rows = compute_features(_settings(rate_hz), [windows[at] for at in places])[:, self._columns]
            for at, row in zip(places, rows, strict=True):
                features[at] = row if np.isfinite(row).all() else None
        return features
