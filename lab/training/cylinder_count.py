"""How many cylinders the engines in some training data have."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np

from ...schemas.config.engine import EngineType
from ...schemas.config.fleet_file import Fleet
from ..recordings.listing import is_results_folder
from .examples import Examples


def cylinders_of(examples: Examples, fleet: Fleet, inputs: Sequence[Path] = ()) -> int | None:
    """The number of cylinders that fire at even intervals, if every engine has the same.

    It comes from the fleet file, or else from the results folders among `inputs`. In a V engine that fires
    unevenly, those are one bank's.
    """
    listed: dict[str, EngineType] = {}
    for folder in filter(is_results_folder, inputs):
        from .findings import listed_types  # polars is slow to import

        listed |= listed_types(folder)
    counts = {
        _evenly_firing(fleet.type_of(name)) or _evenly_firing(listed.get(name, EngineType()))
        for name in {window.engine for window in examples.windows}
    }
    return counts.pop() if len(counts) == 1 else None


def _evenly_firing(engine: EngineType) -> int | None:
    if not engine.firing_angles_deg:
        return engine.cylinder_count
    intervals = np.diff([*engine.firing_angles_deg, engine.cycle_deg])
    return sum(np.allclose(np.roll(intervals, by), intervals, atol=0.5) for by in range(len(intervals)))
