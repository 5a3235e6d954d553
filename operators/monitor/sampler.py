"""Which windows keep their waveform and features: many just after something happened, few later on."""

from typing import Literal

from ...schemas.packing import State
from ...schemas.signals import SECOND, Window
from ...schemas.tables.alerts import WaveformRow

SPARSEST_US = 600 * SECOND
THINNING = 20  # the time to the next sample is this fraction of the time since the event
FEATURES_EVERY_US = 60 * SECOND
AROUND = 64  # windows on each side of an alert


def waveform(window: Window, role: Literal["baseline", "alert", "sample"]) -> WaveformRow:
    return WaveformRow(
        window.engine,
        window.channel,
        window.start_us,
        role,
        None,
        window.rate_hz,
        window.rpm,
        window.load,
        window.samples.copy(),
        window.cut,
    )


class Sampler(State):
    event_us: int | None = None
    waveform_us: int = 0
    features_us: int = 0
    before: int = AROUND  # windows left to keep while an alert may be coming
    after: int = 0

    def alerted(self, time_us: int) -> None:
        self.event_us, self.before, self.after = time_us, AROUND, AROUND

    def spacing_us(self, time_us: int) -> float:
        """The time between samples now."""
        self.event_us = time_us if self.event_us is None else self.event_us
        return min(abs(time_us - self.event_us) / THINNING, SPARSEST_US)

    def wants_waveform(self, time_us: int) -> bool:
        """Asked once a block."""
        if abs(time_us - self.waveform_us) < self.spacing_us(time_us):
            return False
        self.waveform_us = time_us
        return True

    def wants_features(self, time_us: int, suspect: bool) -> bool:
        if self.after:
            self.after -= 1
        elif suspect and self.before:
            self.before -= 1
        elif abs(time_us - self.features_us) >= FEATURES_EVERY_US:
            self.before = self.before if suspect else AROUND
        elif time_us != self.waveform_us:
            return False
        self.features_us = time_us
        return True
