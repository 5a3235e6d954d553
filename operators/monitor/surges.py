"""Counts single blocks that are critical. A median hides a fault that comes and goes."""

import numpy as np

from ...schemas.config.monitoring import AlertSettings
from ...schemas.packing import State
from .comparison import Comparison, RecentBlocks, compare
from .deviation import Deviation
from .margins import thresholds
from .measures.catalog import BANDS, IMPULSIVENESS, LEVEL, ORDERS

FADING = 0.99  # of the count, with each block
REPEATED, OVER = 2.2, 1.5  # a third surge within about 30 blocks of the last two, and no more than one lately
MANY_WINDOWS = 8  # a block's levels are means in dB, which one shock among so many windows hardly moves
# A step in load rocks an engine on its mounts, which raises the velocity and order 0.5.
SURGING = np.r_[LEVEL, BANDS, ORDERS.start + 1 : ORDERS.stop]


def surge_of(
    block: Deviation, windows: int, recent: RecentBlocks, settings: AlertSettings
) -> Comparison | None:
    """The latest block by itself, if it is critical, and not because of a stray shock."""
    if not (block.errors[SURGING] > thresholds(settings).sudden[SURGING]).any():
        return None
    if windows < MANY_WINDOWS and block.errors[IMPULSIVENESS] > settings.impulsiveness_db:
        return None
    alone = compare(recent.typical(1), block, settings)
    return alone if alone.critical[SURGING if windows >= MANY_WINDOWS else LEVEL].max() >= 1 else None


class Surges(State):
    count: float = 0.0
    surging: bool = False  # in the latest block

    def add(self, surging: bool) -> None:
        self.count = FADING * self.count + (surging and not self.surging)
        self.surging = surging

    @property
    def repeat(self) -> bool:
        return self.surging and self.count >= REPEATED

    @property
    def are_over(self) -> bool:
        return self.count < OVER
