"""Rows that were committed after their engine's state was last saved.

After a crash the engine goes on from that state, the broker sends the messages since then again, and the same
rows come out in the same order. So it is enough to count them. Their span of time is kept too, so that no
other row is dropped in their place if the broker has lost those messages.
"""

from collections.abc import Collection
from copy import copy
from operator import attrgetter

import msgspec

from ...schemas.signals import SECOND
from ...schemas.tables import Row
from ...schemas.tables.alerts import BroadbandRow, MeasureRow, WaveformRow
from ...schemas.tables.crank import CycleRow, EventRow
from ...schemas.tables.records import RecordRow
from ...schemas.tables.signal import ContextRow, FeatureRow, GapRow, WindowRow
from ...schemas.tables.summaries import MinuteRow

# The rows that a steady stream gives, and their times. Any other row is committed with its engine's state.
ROUTINE = {
    **dict.fromkeys([WindowRow, FeatureRow, WaveformRow, RecordRow, CycleRow], attrgetter("start")),
    **dict.fromkeys([EventRow, MeasureRow, BroadbandRow, ContextRow], attrgetter("time")),
    MinuteRow: attrgetter("start"),
}
_AWAITED_US = 3600 * SECOND  # a gateway may send what the broker lost after newer signal


class Span(msgspec.Struct, array_like=True, gc=False):
    """Some rows of one engine."""

    table: str
    channel: str | None
    first_us: int
    last_us: int
    count: int = 0


class RowsAhead:
    def __init__(self, saved: dict[str, list[Span]]) -> None:
        """All are by engine."""
        self._before = dict(saved)  # those that were still to come again when its state was saved
        self._since: dict[str, dict[tuple[str, str | None], Span]] = {}
        self._awaited = {engine: list(map(copy, spans)) for engine, spans in saved.items()}

    def is_new(self, engine: str, row: Row) -> bool:
        """For a routine row. A new one is counted, so it must go into the next commit."""
        key, time_us = (row.table, getattr(row, "channel", None)), ROUTINE[type(row)](row)
        if engine in self._awaited and self._take_awaited(engine, key, time_us):
            return False
        spans = self._since.get(engine) or self._since.setdefault(engine, {})
        span = spans.get(key) or spans.setdefault(key, Span(*key, time_us, time_us))
        span.count += 1
        if time_us > span.last_us:
            span.last_us = time_us
        elif time_us < span.first_us:
            span.first_us = time_us
        return True

    def rest_of(self, gap: GapRow) -> GapRow | None:
        """Signal that the broker lost is no gap as far as its windows are stored."""
        start_us = gap.start
        for span in self._awaited.get(gap.engine, ()):
            is_own = (span.table, span.channel) == (WindowRow.table, gap.channel)
            if is_own and span.first_us < gap.end and start_us < span.last_us:
                start_us = span.last_us
        if start_us == gap.start:
            return gap
        share = (gap.end - start_us) / (gap.end - gap.start)
        lost = gap.lost_samples and round(gap.lost_samples * share)
        return msgspec.structs.replace(gap, start=start_us, lost_samples=lost) if share > 0 else None

    def save(self, held: Collection[str]) -> dict[str, list[Span]]:
        """For a commit that saves the states of all engines but the `held`."""
        self._since = {engine: spans for engine, spans in self._since.items() if engine in held}
        self._before = {engine: spans for engine, spans in self._before.items() if engine in held} | {
            engine: list(map(copy, spans)) for engine, spans in self._awaited.items() if engine not in held
        }
        return {
            engine: [*self._before.get(engine, ()), *map(copy, self._since.get(engine, {}).values())]
            for engine in self._before | self._since
        }

    def _take_awaited(self, engine: str, key: tuple[str, str | None], time_us: int) -> bool:
        spans = self._awaited.pop(engine)
        own = (span for span in spans if (span.table, span.channel) == key)
        if found := next((span for span in own if span.first_us <= time_us <= span.last_us), None):
            found.count -= 1
        if spans := [span for span in spans if span.count and time_us < span.last_us + _AWAITED_US]:
            self._awaited[engine] = spans
        return found is not None
