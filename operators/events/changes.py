"""A channel's events beside their baseline."""

from typing import NamedTuple

import numpy as np

from .measuring import MOST_ERROR_DEG, VALVES, Events, Gate

SIGNIFICANT = 3.5  # standard deviations of one look, and over 5 of the median of three
UNTIMED_DEG = 99.0  # the error of an event that often could not be timed while it was learned
GONE_DB = 9.0  # against the other events. Warmth and a tight clearance explain a few dB.


class Changes(NamedTuple):
    """A value for each gate. Changes are NaN without a baseline, and the error includes the baseline's."""

    gates: list[Gate]
    events: Events
    angle_error: np.ndarray
    angle_deg: np.ndarray
    strength_db: np.ndarray

    def usable(self, *events: str) -> np.ndarray:
        """Which gates are of these events and can be timed."""
        wanted = np.array([gate.event in events for gate in self.gates], bool)
        return wanted & (self.events.angle_error < MOST_ERROR_DEG)

    def without(self, gates: np.ndarray) -> "Changes":
        """The gates that are marked count as not timed."""
        errors = np.where(gates, np.inf, self.events.angle_error)
        return self._replace(events=self.events._replace(angle_error=errors))

    @property
    def louder_db(self) -> np.ndarray:
        """Each event's change in strength, less that of most."""
        return self.strength_db - np.sort(self.strength_db)[len(self.gates) // 2]

    def gone(self) -> list[int]:
        """The gates of valves whose impact used to be clear, and is now hardly heard."""
        faint = np.flatnonzero((self.louder_db < -GONE_DB) & (self.angle_error < UNTIMED_DEG)).tolist()
        return [index for index in faint if self.gates[index].event in VALVES]

    def stand_out(self) -> bool:
        """Whether a valve has gone, or one event or all combustion has moved by more than chance."""
        if self.gone():
            return True
        scores = np.where(self.events.angle_error < MOST_ERROR_DEG, self.angle_deg / self.angle_error, 0)
        weights = self.usable("combustion") / self.angle_error
        moved = (np.abs(scores) > SIGNIFICANT) & (np.abs(self.angle_deg) > 0.5)
        return bool(moved.any() or abs(scores @ weights) > 2.2 * np.linalg.norm(weights))


def describe(angle_deg: float, strength_db: float) -> str:
    """Such as "1.2° earlier and 1.0 dB louder"."""
    when, how = "earlier" if angle_deg < 0 else "later", "louder" if strength_db > 0 else "quieter"
    strength = f"{abs(strength_db):.1f} dB {how}" if round(strength_db, 1) else "no louder"
    return f"{abs(angle_deg):.1f}° {when} and {strength}"
