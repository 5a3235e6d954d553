"""Is the engine clearly getting worse? Only a lasting rise of the overall level says so."""

import msgspec

from ..alerts.latch import CRITICAL, QUIET, SURGING

WORSE_DB = 4.5  # 70% above the baseline: early enough that a noisy level has not yet doubled
DOUBLED_DB = 6.0  # above the lowest that the level settled at, since running in lowers it
SURGE_DB, SURGE_AFTER = 3.0, 60  # a further sudden rise, on a level that has been critical for so many blocks
PROOF = 6  # blocks in a row
APART_S, SHOCK_DB = 5.0, 6.0  # a block counts double if it is this far from the last, and less impulsive
SETTLING_BLOCKS = 30


class Growth(msgspec.Struct, array_like=True):
    levels_db: list[float] = msgspec.field(default_factory=lambda: [0.0] * 5)  # against the baseline's
    settled_db: float = 0.0  # their slow average
    high: int = 0  # blocks in a row
    surging: int = 0
    since_critical: int = 0  # blocks

    @property
    def level_db(self) -> float:
        return sorted(self.levels_db)[len(self.levels_db) // 2]

    def add(
        self, level_db: float, impulsive_db: float, least_db: float, lowest_db: float, after_s: float
    ) -> None:
        """Take a block's shifts. A rise under `least_db` is within this engine's scatter."""
        self.levels_db = [*self.levels_db[1:], level_db]
        weight = 2 if after_s >= APART_S and impulsive_db < SHOCK_DB else 1
        high = level_db >= max(least_db, min(WORSE_DB, lowest_db + DOUBLED_DB))
        self.high = self.high + weight if high else 0
        self.surging = self.surging + weight if high and level_db >= self.settled_db + SURGE_DB else 0
        self.settled_db += (self.level_db - self.settled_db) / SETTLING_BLOCKS
        self.since_critical += bool(self.since_critical or self.high >= PROOF)

    def level(self) -> int:
        if self.surging >= PROOF and self.since_critical - self.surging > SURGE_AFTER:
            return SURGING
        return CRITICAL if self.high >= PROOF else QUIET
