"""The state of an engine that is declared to have only a crank sensor."""

from ....schemas.packing import State
from ....schemas.tables.crank import CycleRow
from ...alerts.updates import Note, Status

_CYCLES = 20  # in a row that change the state, by being judged or not
UNHEARD = Status("learning", reason="No crank cycle has been counted yet")
UNJUDGED = Status("learning", reason="Its crank has not been judged lately")


class CrankOnly(State):
    waiting: list[tuple[int, int, bool]] = []  # each cycle's start and end, and whether it was judged
    healthy: bool = False
    against: int = 0  # cycles in a row that don't fit `healthy`
    reached_us: int = 0
    told_us: int | None = None  # None when the next cycle is news

    def add(self, cycle: CycleRow) -> None:
        """It waits for `release`, as a stop from before it may still be in the same batch."""
        self.waiting.append((cycle.start, cycle.end, cycle.contributions is not None))

    def release(self, until_us: float) -> list[Note]:
        notes, cycles = [], self.waiting
        self.waiting = [cycle for cycle in cycles if cycle[0] >= until_us]
        for start_us, end_us, judged in cycles:
            if start_us >= until_us or end_us <= self.reached_us:
                continue
            self.reached_us, self.against = end_us, 0 if judged == self.healthy else self.against + 1
            if self.against >= _CYCLES:
                self.healthy, self.against, self.told_us = judged, 0, None
            if self.told_us is None:
                self.told_us = start_us
                notes.append(Note(start_us, None, Status("healthy") if self.healthy else UNJUDGED))
        return notes

    def stop(self, time_us: int) -> None:
        self.healthy, self.against, self.told_us = False, 0, None
        self.reached_us = max(self.reached_us, time_us)
