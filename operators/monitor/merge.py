"""Notes from an engine's channels and crank, put in event-time order whatever order they arrived in."""

import math

from ...schemas.packing import State
from ..alerts.updates import Note

PATIENCE = 500  # windows from each other source, after which a silent one is no longer waited for


class Source(State):
    channel: str | None  # None for the crank
    reached_us: int = 0  # it has nothing more to say of the time before
    spoke_at: int = 0  # by the count of all windows


class Merge(State):
    notes: list[Note] = []
    sources: list[Source] = []
    count: int = 0

    def advance(self, channel: str | None, time_us: int) -> None:
        self.count += 1
        for source in self.sources:
            if source.channel == channel:
                source.reached_us, source.spoke_at = time_us, self.count
                return
        self.sources.append(Source(channel, time_us, self.count))

    def release(self, until_us: float = -math.inf) -> list[Note]:
        """The notes that no source can still precede, and in any case those up to `until_us`."""
        oldest = self.count - PATIENCE * (len(self.sources) - 1)
        awaited = [source for source in self.sources if source.spoke_at >= oldest]
        ready, waiting = [], []
        for note in self.notes:
            late = any(
                other.reached_us <= note.time_us and other.channel != note.channel for other in awaited
            )
            (waiting if late and note.time_us > until_us else ready).append(note)
        self.notes = waiting
        return sorted(ready, key=lambda note: (note.time_us, note.channel is not None, note.channel))
