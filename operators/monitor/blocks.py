"""Gathers windows into blocks: about two seconds of signal, or a whole burst if that is shorter.

Single cycles are too noisy to judge, and one block is one observation however seldom blocks arrive.
"""

import math
import zlib
from functools import lru_cache

import msgspec
import numpy as np

from ...schemas.packing import State
from ...schemas.signals import SECOND, Array, Samples, Window
from ..conditions import Conditions
from .measures import bands
from .measures.broadband import (
    SETTLING_S,
    BroadbandFilter,
    Calmest,
    Squares,
    broadband_matrices,
    velocity_loss,
)
from .measures.catalog import DETAIL, EVENNESS, LEVEL, LEVELS, ORDERS, PATTERN, SIZE, VELOCITY
from .measures.evenness import find_evenness
from .measures.filters import add_levels
from .measures.pattern import Pattern, PatternSum
from .measures.spectrum import SpectrumSum

BLOCK_US = 2 * SECOND
PAUSE_US = SECOND // 2  # a longer gap ends a burst
OF_A_BURST = 0.8  # of the last burst's length, which the next is likely to reach
FEWEST_SAMPLES = 8
STEADY_DB = 2.0  # that the velocity of a block may be above that of its calmest part
_UNKNOWN = np.full(SIZE, np.nan)


class Block(State):
    conditions: Conditions  # at its start
    rate_hz: float
    baseline: int  # the position of its channel's baseline for that rate
    pattern: PatternSum
    end_us: int = 0
    spectrum: SpectrumSum = msgspec.field(default_factory=SpectrumSum)
    squares: Squares = msgspec.field(default_factory=Squares)
    sums: Array = msgspec.field(default_factory=lambda: np.zeros(LEVELS.stop))
    qualities: dict[str, int] = {}  # the number of windows of each
    measured: int = 0  # windows
    rpms: list[float | None] = []
    loads: list[float | None] = []
    loudest: float = -1.0  # the highest RMS of a window
    fingerprint: int = 0  # of the samples at that window's peak
    usual_db: tuple[float, float] | None = None  # the level that was expected at its start, and the margin
    calmest: Calmest = msgspec.field(default_factory=Calmest)

    @property
    def level_db(self) -> float:
        return float(self.sums[LEVEL]) / self.measured if self.measured else math.nan

    def values(self) -> Array:
        """The block's vector of measures."""
        values = _UNKNOWN.copy()
        if self.measured:
            values[LEVELS] = self.sums / self.measured
            values[ORDERS], values[DETAIL] = self.spectrum.orders_db(), self.spectrum.detail_db(self.rate_hz)
        if self.spectrum.cycles:
            find_evenness(self.spectrum.harmonics, self.spectrum.cycles, self.level_db, values[EVENNESS])
        if self.squares.velocity:
            # A fault lasts through the block. A thump, or the rocking after a step in load, does not.
            passing_db = self.calmest.excess_db(self.squares)
            values[VELOCITY] = 20 * math.log10(self.squares.rms()[1]) - max(passing_db - STEADY_DB, 0)
            if passing_db > 2 * STEADY_DB:
                values[ORDERS] = np.nan
        if (pattern := self.pattern.mean()) is not None:
            values[PATTERN] = pattern
        return values


class Meter(State):
    """Measures one channel's windows. Its filters run on from each window to the next."""

    block: Block | None = None
    end_us: int = 0  # of the latest window
    burst_us: int = 0  # the start of the current burst
    block_us: int = BLOCK_US  # the length that the current block needs
    unbroken_s: float = 0.0  # signal that the filters have seen since a gap
    band_memory: Array = msgspec.field(default_factory=bands.new_memory)
    broadband: BroadbandFilter = msgspec.field(default_factory=BroadbandFilter)

    def pass_gap(self, window: Window) -> Block | None:
        """Call this before `add`. If a burst ended too soon to fill even one block, give what it had."""
        gap_us = abs(window.start_us - self.end_us)
        if gap_us > window.duration_s * SECOND / 4:
            self.unbroken_s = 0.0
        if gap_us <= PAUSE_US:
            return None
        block = self.block if self.block and self.block.conditions.time_us == self.burst_us else None
        # The next block ends with its burst, so that it is judged as it arrives.
        self.block_us = min(BLOCK_US, round(OF_A_BURST * (self.end_us - self.burst_us))) or BLOCK_US
        self.block, self.burst_us = None, window.start_us
        return block

    def begin(self, window: Window, at: Conditions, baseline: int, template: Pattern | None) -> Block:
        self.block = Block(at, window.stated_rate_hz or window.rate_hz, baseline, PatternSum(template))
        return self.block

    def add(self, window: Window, block: Block) -> bool:
        """Add a window to the open block, and tell whether that completed it."""
        duration_s = window.duration_s
        block.end_us = self.end_us = window.start_us + round(duration_s * SECOND)
        block.qualities[window.quality] = block.qualities.get(window.quality, 0) + 1
        block.rpms.append(window.rpm)
        block.loads.append(window.load)
        if window.quality in ("flat", "invalid") or len(window.samples) < FEWEST_SAMPLES:
            self.unbroken_s = 0.0
        else:
            self._measure(window, duration_s, block)
        if self.end_us - block.conditions.time_us < self.block_us:
            return False
        self.block, self.block_us = None, BLOCK_US
        return True

    def _measure(self, window: Window, duration_s: float, block: Block) -> None:
        samples, is_cycle = window.samples, window.cut != "fixed"
        rehearsals = 0 if self.unbroken_s else math.ceil(SETTLING_S / duration_s)
        band_filters, matrices, lost = _filters(round(window.rate_hz))
        acceleration, velocity, displacement = add_levels(
            samples, rehearsals, band_filters, matrices, self.band_memory, self.broadband.memory, block.sums
        )
        self.unbroken_s += duration_s
        # A cycle repeats, so rehearsing it settles the filters. Any other window must wait for them.
        if is_cycle or self.unbroken_s > SETTLING_S:
            block.squares.add(len(samples), acceleration, velocity + lost * acceleration, displacement)
            block.calmest.follow(block.squares, window.rate_hz)
        block.spectrum.add(window)
        if is_cycle:
            block.pattern.add(samples)
        block.measured += 1
        if window.rms and window.rms > block.loudest:
            peak = int(samples.argmax())
            block.loudest, block.fingerprint = window.rms, zlib.crc32(samples[peak : peak + 32].tobytes())


@lru_cache(maxsize=1024)
def _filters(rate_hz: int) -> tuple[Array, Samples, float]:
    return bands.band_filters(rate_hz), broadband_matrices(rate_hz), velocity_loss(rate_hz)
