"""What a few seconds of one channel show: its true rate, clock, level and faults."""

from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass, field

import numpy as np

from ...operators.windowing.rate import FrameStamp, measure_rate

_RATE_DOUBT = 0.002  # the largest relative error of a true rate that is worth telling
_RATE_OFF = 0.005
_CLOCK_OFF_S = 5


@dataclass
class Channel:
    stated_hz: float = 0.0
    frames: list[FrameStamp] = field(default_factory=list)
    behind_s: float = np.inf  # the least time from a frame's last sample to its arrival
    levels: list[float] = field(default_factory=list)  # this and the rest have an entry for each window
    speeds: list[float] = field(default_factory=list)
    qualities: Counter[str] = field(default_factory=Counter)
    cuts: Counter[str] = field(default_factory=Counter)
    gaps: int = 0

    @property
    def true_hz(self) -> float | None:
        return measure_rate(self.frames, self.stated_hz, _RATE_DOUBT)

    def findings(self, alerted: set[str]) -> Iterator[str]:
        """`alerted` holds the causes of its sensor alerts, whose own messages are shown instead."""
        true_hz = None if "rate" in alerted else self.true_hz
        if true_hz and abs(true_hz / self.stated_hz - 1) > _RATE_OFF:
            yield f"states {self.stated_hz:,.0f} Hz, but its timestamps show {true_hz:,.0f} Hz"
        if abs(self.behind_s) > _CLOCK_OFF_S and not alerted & {"clock_unset", "clock_set_back"}:
            way = "behind" if self.behind_s > 0 else "ahead of"
            yield f"its clock is {abs(self.behind_s):,.0f} s {way} this computer's: check its time and zone"
        advice = {
            "clipped": "raise its range",
            "flat": "check its cable",
            "invalid": "they hold NaN or infinity",
        }
        for quality in advice.keys() & self.qualities:
            yield f"{self.qualities[quality]} windows are {quality}: {advice[quality]}"
        if self.cuts["fixed"]:
            yield (
                "has no speed, so its windows are not working cycles: send `rpm` with it or crank messages, "
                "or check the path that a mapping gives for `rpm`"
            )
        if self.gaps and "rate" not in alerted:  # too high a `rate` leaves a gap after each frame
            yield f"has gaps: {self.gaps}. Unless it sends bursts, frames are lost or wrongly dated"
