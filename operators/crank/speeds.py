"""Speed within the cycle."""

from collections.abc import Iterable

import numpy as np

from ...schemas.config.engine import EngineType
from ...schemas.signals import Crank
from .counter import ToothCounter
from .geometry import START_DEG

STEP_DEG = 10
SPAN_DEG = 30  # speed over a single tooth would mostly show how that tooth was cut


def speed_by_angle(cranks: Iterable[Crank], engine_type: EngineType) -> tuple[np.ndarray, np.ndarray]:
    """Angles from START_DEG on, and the rpm at each of them in every cycle whose teeth were all seen."""
    angles_deg = START_DEG + np.arange(0.0, engine_type.cycle_deg, STEP_DEG)
    counter, speeds = ToothCounter(), []
    for crank in cranks:
        for cycle in counter.push(crank, engine_type) if crank.teeth_s is not None else ():
            reliable = cycle.geometry.reliable
            if cycle.times_s is not None and reliable.sum() > 1:
                teeth = cycle.geometry.angles_deg[reliable], cycle.times_s[reliable]
                before, after = (np.interp(angles_deg + side * SPAN_DEG / 2, *teeth) for side in (-1, 1))
                speeds.append(SPAN_DEG / 6 / (after - before))
    return angles_deg, np.reshape(speeds, (-1, len(angles_deg)))
