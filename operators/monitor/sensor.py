"""Trouble with a sensor, which must not be taken for trouble with the engine."""

import msgspec
import numpy as np

from ..alerts.latch import QUIET, WARNING, Latch
from ..alerts.updates import AlertUpdate
from .block import Block
from .measures import BANDS, BANDS_HZ, LEVEL, Array

SILENT_DB = -20.0
LOOSE_DB, UNMOVED_DB = -9.0, -3.0
MESSAGES = {
    "flat": "The signal is flat: check the sensor, its cable and its power",
    "invalid": "The samples are not numbers: check the sensor and its gateway",
    "clipped": "The signal is clipped: the sensor's range is too small for this vibration, so check both",
    "loose": "The sensor has lost the high frequencies, as one that has come loose does: check its mounting",
    "detached": "The sensor hardly feels the running engine: check that it is still attached",
}


def spoilt(block: Block) -> str | None:
    """What is wrong with the samples, if most of a block's windows are spoilt."""
    if 2 * sum(block.spoilt.values()) <= block.windows:
        return None
    return max(block.spoilt, key=block.spoilt.__getitem__)


def badly_mounted(shifts: Array) -> str | None:
    """A slack mounting is a low-pass filter. No engine loses all its treble and keeps its bass."""
    if shifts[LEVEL] <= SILENT_DB and np.nanmin(-shifts[BANDS]) >= -LOOSE_DB:
        return "detached"
    heard = np.isfinite(shifts[BANDS])
    bands, hz = shifts[BANDS][heard], BANDS_HZ[heard]
    if len(bands) < 10 or bands[-3:].max() > LOOSE_DB:
        return None
    return "loose" if bands[hz <= 250].mean() >= UNMOVED_DB else None


class Sensor(msgspec.Struct):
    latches: dict[str, Latch] = {}

    def update(self, trouble: str | None, start_us: int) -> list[AlertUpdate]:
        if trouble:
            self.latches.setdefault(trouble, Latch())
        claims = []
        for cause, latch in list(self.latches.items()):
            if latch.update(
                WARNING if cause == trouble else QUIET, cause != trouble, start_us, clear_after=10
            ):
                claims.append(AlertUpdate("sensor", cause, latch.level, MESSAGES[cause], latch.since_us))
            if not (latch.level or latch.above):
                del self.latches[cause]
        return claims
