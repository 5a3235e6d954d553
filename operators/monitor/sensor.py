"""Trouble with a sensor, which must not be taken for trouble with the engine."""

import math

import numpy as np

from ...schemas.packing import State
from ...schemas.signals import Array
from ..alerts.latch import QUIET, WARNING, Latch
from ..alerts.updates import AlertUpdate
from .blocks import Block
from .measures.catalog import BANDS, BANDS_HZ, IMPULSIVENESS, LEVEL

DETACHED_DB = -20.0
LOOSE_DB, UNMOVED_DB = -9.0, -3.0
NOISE_DB, NOISE_IMPULSIVENESS_DB, NOISE_RANGE_DB = -22.0, 5.3, 20.0  # 0.08 m/s², a kurtosis of 3.4
REMEMBERED_BLOCKS = 16
_STILL_JUDGED = "Vibration is still judged, with wider margins"
MESSAGES = {
    "flat": "The signal is flat: check the sensor, its cable and its power",
    "invalid": "The samples are not numbers: check the sensor and its gateway",
    "clipped": "The signal is clipped: the sensor's range is too small for this vibration, so check both",
    "stale": "The same samples arrive again and again: restart the sensor or its gateway",
    "loose": "The sensor has lost the high frequencies, as one that has come loose does: check its mounting",
    "detached": "The sensor hardly feels the running engine: check that it is still attached",
    "speed": f"The engine shakes, but its speed is missing or zero: check the speed signal. {_STILL_JUDGED}",
    "load": f"The engine's load no longer arrives: check its controller. {_STILL_JUDGED}",
}


def badly_mounted(changes: Array) -> str | None:
    """A loose sensor loses high frequencies but keeps low ones. A detached one loses all."""
    bands = [change for change in changes[BANDS].tolist() if math.isfinite(change)]
    if max(bands[-3:], default=0) > LOOSE_DB:
        return None
    if changes[LEVEL] <= DETACHED_DB and max(bands) <= LOOSE_DB:
        return "detached"
    return "loose" if len(bands) >= 10 and np.nanmean(changes[BANDS][BANDS_HZ <= 250]) >= UNMOVED_DB else None


def is_only_noise(values: Array) -> bool:
    """A sensor on a standing machine hears its own noise: faint, with no impacts and no resonances."""
    densities = (values[BANDS] - 10 * np.log10(BANDS_HZ))[(BANDS_HZ >= 250) & np.isfinite(values[BANDS])]
    smooth = not len(densities) or np.ptp(densities) < NOISE_RANGE_DB
    return bool(values[LEVEL] < NOISE_DB and values[IMPULSIVENESS] < NOISE_IMPULSIVENESS_DB and smooth)


class Sensor(State):
    latches: dict[str, Latch] = {}
    fingerprints: list[int] = []  # of recent blocks

    def inspect(self, block: Block) -> str | None:
        """What is wrong with a block's samples."""
        spoilt = {quality: count for quality, count in block.qualities.items() if quality != "ok"}
        if 2 * sum(spoilt.values()) > sum(block.qualities.values()):
            return max(spoilt, key=spoilt.__getitem__)
        if block.fingerprint in self.fingerprints:
            return "stale"
        if block.loudest > 0:
            self.fingerprints = [*self.fingerprints[1 - REMEMBERED_BLOCKS :], block.fingerprint]
        return None

    def update(self, troubles: list[str], blocks: int, time_us: int) -> list[AlertUpdate]:
        """Trouble counts when it lasts for most of `blocks`, and is over after so many without it."""
        updates = []
        for cause in dict.fromkeys([*self.latches, *troubles]):
            latch, seen = self.latches.setdefault(cause, Latch()), cause in troubles
            level = WARNING if seen else QUIET
            if latch.update(level, not seen, time_us, rise_after=blocks // 2 + 1, clear_after=blocks):
                updates.append(AlertUpdate("sensor", cause, latch.level, MESSAGES[cause], latch.since_us))
            if not (latch.level or latch.above):
                del self.latches[cause]
        return updates
