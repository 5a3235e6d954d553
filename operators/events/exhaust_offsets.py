"""How far each cylinder's exhaust normally is from the others'. The median stands for the load."""

from collections.abc import Mapping
from statistics import median

from ...schemas.limits import MAX_READINGS
from ...schemas.packing import State

BAND_C = 40  # of the median
READY_AFTER, AVERAGED = 6, 60  # readings
LEAST_C, BY_BAND_C = 40, 12  # the least change, and how much more for each band away from what is known
SPREADS = 6  # median deviations of the cylinders' changes


class _Offset(State):
    mean_c: float = 0.0
    count: int = 0

    def add(self, offset_c: float) -> None:
        if self.count < AVERAGED:
            self.count += 1
            self.mean_c += (offset_c - self.mean_c) / self.count


class ExhaustOffsets(State):
    """An offset is not learned again, so a slow change shows too."""

    bands: dict[int, dict[str, _Offset]] = {}

    def add(self, exhaust_c: Mapping[str, float], unrest_c: float, *, learn: bool) -> dict[str, float]:
        """By how much each cylinder that stands out is hotter than it was, against the others.

        `unrest_c` is how far a thermocouple may be lagging.
        """
        changes, away = self._changes(exhaust_c)
        if learn:  # but not from what may be the start of a fault
            middle = median(exhaust_c.values())
            offsets = self.bands.setdefault(round(middle / BAND_C), {})
            for name, value in exhaust_c.items():
                is_calm = name not in changes or abs(changes[name]) < LEAST_C / 2 + BY_BAND_C * away[name]
                if is_calm and (name in offsets or len(offsets) < MAX_READINGS):
                    offsets.setdefault(name, _Offset()).add(value - middle)
        least = max(LEAST_C, SPREADS * median(map(abs, changes.values()))) if changes else 0
        return {name: c for name, c in changes.items() if abs(c) > least + unrest_c + BY_BAND_C * away[name]}

    def _changes(self, exhaust_c: Mapping[str, float]) -> tuple[dict[str, float], dict[str, int]]:
        """Each cylinder against the nearest band in which it is known, and how many bands away that is."""
        own, levels, away = round(median(exhaust_c.values()) / BAND_C), {}, {}
        for band in sorted(self.bands, key=lambda band: abs(band - own)):
            for name in exhaust_c.keys() - levels.keys():
                if (offset := self.bands[band].get(name)) and offset.count >= READY_AFTER:
                    levels[name], away[name] = exhaust_c[name] - offset.mean_c, abs(band - own)
        if len(levels) < 3:
            return {}, {}
        middle = median(levels.values())
        return {name: levels[name] - middle for name in sorted(levels)}, away
