"""A cylinder whose exhaust is much hotter or colder than the others', or than it used to be."""

import math
from collections.abc import Mapping
from statistics import median

import msgspec

from ...schemas.packing import State
from ...schemas.signals import SECOND, Context
from ..alerts.updates import AlertUpdate
from .exhaust_offsets import SPREADS, ExhaustOffsets
from .findings import Finding, Persistence, cause, finding

LEAST_C, LOADED_C = 70, 250
EVERY_US, HOLDS_US = 10 * SECOND, 900 * SECOND
LAG_US = 2 * SECOND  # a reading counts only after this, so that its time of arrival doesn't matter
MOST_WAITING = 360
SLOWEST_US = 90 * SECOND  # thermocouples follow a change of load at different rates, up to this time constant
STEADY_C = 15


class OddExhaust(State):
    excess_c: float
    is_new: bool  # against its own past, and not only against the other cylinders

    def __str__(self) -> str:
        than = "it was, beside the others'" if self.is_new else "the others'"
        how = "hotter" if self.excess_c > 0 else "colder"
        return f"exhaust is {abs(self.excess_c):.0f} °C {how} than {than}"


class ExhaustWatch(State):
    waiting: list[tuple[int, dict[str, float]]] = []  # readings that the signal has not yet reached
    latest: tuple[int, dict[str, float]] | None = None
    persistence: Persistence = msgspec.field(default_factory=Persistence)
    offsets: ExhaustOffsets = msgspec.field(default_factory=ExhaustOffsets)
    odd: dict[str, OddExhaust] = {}  # in the latest reading
    lagging_c: float = 0.0  # the median, as the slowest thermocouple would follow it

    def add(self, context: Context) -> None:
        last = self.waiting[-1] if self.waiting else self.latest
        if len(context.exhaust_c) > 2 and (last is None or abs(context.t_us - last[0]) >= EVERY_US):
            earlier = [reading for reading in self.waiting[1 - MOST_WAITING :] if reading[0] < context.t_us]
            self.waiting = [*earlier, (context.t_us, context.exhaust_c)]

    def read(self, time_us: int, *, alerts: bool) -> list[AlertUpdate]:
        """Judge the readings before this time."""
        updates = []
        while self.waiting and self.waiting[0][0] < time_us - LAG_US:
            read_us, exhaust_c = self.waiting.pop(0)
            middle_c = median(exhaust_c.values())
            kept = math.exp(-abs(read_us - self.latest[0]) / SLOWEST_US) if self.latest else 0
            self.lagging_c = middle_c + kept * ((self.lagging_c or middle_c) - middle_c)
            self.latest, self.odd, unrest_c = (read_us, exhaust_c), {}, abs(middle_c - self.lagging_c)
            judged = middle_c >= LOADED_C and unrest_c < STEADY_C
            if middle_c >= LOADED_C:
                changes = self.offsets.add(exhaust_c, unrest_c, learn=alerts and judged)
                for is_new, excess in (False, _unlike_others(exhaust_c, unrest_c)), (True, changes):
                    self.odd |= {name: OddExhaust(excess_c, is_new) for name, excess_c in excess.items()}
            findings = [_finding(*odd) for odd in self.odd.items()] if alerts else []
            updates += self.persistence.update(findings, read_us, can_clear=alerts and judged)
        return updates

    def at(self, time_us: int) -> dict[str, OddExhaust]:
        return self.odd if self.latest and abs(time_us - self.latest[0]) < HOLDS_US else {}


def _unlike_others(exhaust_c: Mapping[str, float], unrest_c: float) -> dict[str, float]:
    """By how much each cylinder that stands out is hotter than the median."""
    middle = median(exhaust_c.values())
    excess = {name: value - middle for name, value in exhaust_c.items()}
    limit = max(LEAST_C, SPREADS * median(map(abs, excess.values()))) + unrest_c
    return {name: value for name, value in excess.items() if abs(value) > limit}


def _finding(name: str, odd: OddExhaust) -> Finding:
    evidence = f"Cylinder {name}'s {odd}"
    parts = (
        [("combustion", "weak")] if odd.excess_c < 0 else [("combustion", "hard"), ("exhaust_valve", "leak")]
    )
    causes = [cause(name, part, evidence, advice) for part, advice in [*parts, ("sensor", "thermocouple")]]
    return finding(f"cylinder {name} exhaust", evidence, causes)
