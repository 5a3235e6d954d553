"""What the user says about a recording, in a manifest's row or in options."""

import math
from dataclasses import dataclass
from pathlib import Path

from ...common.errors import InputError
from ...schemas import limits
from ...schemas.signals import SECOND
from ...schemas.units import metres_per_s2

RANGES = {
    "rpm": (0, limits.MAX_RPM),
    "rate_hz": (limits.MIN_RATE_HZ, limits.MAX_RATE_HZ),
    "window_s": (limits.MIN_WINDOW_S, limits.MAX_WINDOW_S),
    "load": (0, limits.MAX_LOAD),
    "pulses": (1, 1024),
}


@dataclass(frozen=True)
class Entry:
    label: str | None = None
    engine: str | None = None
    channel: tuple[str, ...] | None = None
    rpm: float | None = None
    rate_hz: float | None = None
    unit: str | None = None
    scale: float | None = None
    start_us: int | None = None
    window_s: float | None = None
    load: float | None = None
    crank: Path | None = None  # an edge capture
    tacho: str | None = None
    cam: str | None = None
    pulses: float | None = None  # of the tachometer or crank wheel in one turn
    rpm_range: tuple[float, float] | None = None
    simulated: bool | None = None

    def __post_init__(self) -> None:
        for name, (low, high) in RANGES.items():
            value = getattr(self, name)
            if value is not None and not low <= value <= high:
                raise InputError(
                    f"{name.split('_')[0]} is {value:g}, and must be from {low:g} to {high:,.10g}"
                )
        if self.scale is not None and not 0 < abs(self.scale) < math.inf:
            raise InputError(f"scale is {self.scale:g}, and must be a finite number other than 0")
        if self.rpm_range and not 60 <= self.rpm_range[0] < self.rpm_range[1] <= RANGES["rpm"][1]:
            raise InputError("the rpm range must be the lowest speed and then the highest, as in 1000 2600")
        if self.start_us is not None and not 0 <= self.start_us < limits.MAX_TIME_S * SECOND:
            raise InputError("start must lie between 1970 and 2200")
        if self.unit is not None:
            metres_per_s2(self.unit)

    def over(self, defaults: "Entry") -> "Entry":
        """What this says, and for the rest the defaults. Speed comes wholly from one of the two."""
        own = {name: value for name, value in vars(self).items() if value is not None}
        speed = dict.fromkeys(("rpm", "crank", "tacho", "cam", "rpm_range"))
        return Entry(**vars(defaults) | (speed if own.keys() & speed else {}) | own)


@dataclass(frozen=True)
class ListedFile:
    path: Path
    name: str  # the path as it was listed, which names an engine that has no other name
    entry: Entry
    place: str | None = None  # the manifest and line
    in_folder: bool = False  # the user named only its folder, so it may well hold something else
