"""What windowing makes of messages."""

from typing import Self

import msgspec

from ...schemas.signals import Event, SensorProblem
from ...schemas.tables import Row
from ...schemas.tables.crank import CycleRow


class Windowed(msgspec.Struct):
    events: list[Event] = []  # in the order that the monitor must take them
    cycles: list[CycleRow] = []
    rows: list[Row] = []  # gaps and rejects
    problems: list[SensorProblem] = []

    def __iadd__(self, other: "Windowed") -> Self:
        self.events += other.events
        self.cycles += other.cycles
        self.rows += other.rows
        self.problems += other.problems
        return self
