"""A cylinder whose exhaust is much hotter or colder than the others'."""

from collections.abc import Mapping
from statistics import median

import msgspec

from ...schemas.packing import State
from ...schemas.signals import SECOND, Context
from ..alerts.updates import AlertUpdate
from .findings import Finding, Persistence, cause, finding

LEAST_C, LOADED_C = 70, 250
EVERY_US, HOLDS_US = 10 * SECOND, 900 * SECOND
LAG_US = 2 * SECOND  # a reading counts only after this, so that its time of arrival doesn't matter
MOST_WAITING = 360


class ExhaustWatch(State):
    waiting: list[tuple[int, dict[str, float]]] = []  # readings that the signal has not yet reached
    latest: tuple[int, dict[str, float]] | None = None
    persistence: Persistence = msgspec.field(default_factory=Persistence)

    def add(self, context: Context) -> None:
        last = self.waiting[-1] if self.waiting else self.latest
        if len(context.exhaust_c) > 2 and (last is None or abs(context.t_us - last[0]) >= EVERY_US):
            earlier = [reading for reading in self.waiting[1 - MOST_WAITING :] if reading[0] < context.t_us]
            self.waiting = [*earlier, (context.t_us, context.exhaust_c)]

    def read(self, time_us: int, *, alerts: bool) -> list[AlertUpdate]:
        """Judge the readings before this time."""
        updates = []
        while self.waiting and self.waiting[0][0] < time_us - LAG_US:
            read_us, exhaust_c = self.latest = self.waiting.pop(0)
            findings = [_finding(*odd) for odd in odd_exhausts(exhaust_c).items()] if alerts else []
            loaded = median(exhaust_c.values()) >= LOADED_C
            updates += self.persistence.update(findings, read_us, can_clear=alerts and loaded)
        return updates

    def at(self, time_us: int) -> dict[str, float]:
        return self.latest[1] if self.latest and abs(time_us - self.latest[0]) < HOLDS_US else {}


def odd_exhausts(exhaust_c: Mapping[str, float]) -> dict[str, float]:
    """By how much each cylinder that stands out is hotter than the median, on an engine under load."""
    if not exhaust_c or (middle := median(exhaust_c.values())) < LOADED_C:
        return {}
    excess = {name: value - middle for name, value in exhaust_c.items()}
    limit = max(LEAST_C, 6 * median(map(abs, excess.values())))
    return {name: value for name, value in excess.items() if abs(value) > limit}


def describe_exhaust(excess_c: float) -> str:
    return f"exhaust is {abs(excess_c):.0f} °C {'hotter' if excess_c > 0 else 'colder'} than the others'"


def _finding(name: str, excess_c: float) -> Finding:
    evidence = f"Cylinder {name}'s {describe_exhaust(excess_c)}"
    parts = [("combustion", "weak")] if excess_c < 0 else [("combustion", "hard"), ("exhaust_valve", "leak")]
    causes = [cause(name, part, evidence, advice) for part, advice in [*parts, ("sensor", "thermocouple")]]
    return finding(f"cylinder {name} exhaust", evidence, causes)
