"""Chooses the controller readings to store: the first of each name in every ten seconds."""

from ..schemas.limits import MAX_READINGS
from ..schemas.packing import State
from ..schemas.readings import readings_by_name
from ..schemas.signals import SECOND, Context
from ..schemas.tables.signal import ContextRow

_SLOT_US = 10 * SECOND
_SPANS = 4  # enough for a live stream beside a backlog, and for repeats of both


class ContextLog(State):
    stored: dict[str, list[tuple[int, int]]] = {}  # by name, the first and last slot of its latest spans

    def add(self, context: Context) -> list[ContextRow]:
        slot = context.t_us // _SLOT_US
        return [
            ContextRow(context.engine, context.t_us, name, value)
            for name, value in readings_by_name(context).items()
            if self._claim(name, slot)
        ]

    def _claim(self, name: str, slot: int) -> bool:
        spans = self.stored.pop(name, [])
        is_free = not any(first <= slot <= last for first, last in spans)
        if is_free:
            start = next((first for first, last in spans if last == slot - 1), slot)
            spans = [*(span for span in spans if span[0] != start), (start, slot)][-_SPANS:]
        self.stored[name] = spans
        if len(self.stored) > 3 * MAX_READINGS:  # forget the name that has been silent for longest
            del self.stored[next(iter(self.stored))]
        return is_free
