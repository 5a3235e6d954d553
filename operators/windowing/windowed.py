"""What windowing makes of messages."""

from typing import Self

import msgspec

from ...schemas.signals import Message, Piece, SensorProblem
from ...schemas.tables import Row
from ...schemas.tables.crank import CycleRow
from ...schemas.tables.signal import RejectRow
from ...schemas.topics import topic_of


class Windowed(msgspec.Struct, gc=False):
    pieces: list[Piece] = []  # in the order that the monitor must take them
    cycles: list[CycleRow] = []
    rows: list[Row] = []  # gaps, filled gaps and rejects
    problems: list[SensorProblem] = []
    dated: list[Message] | None = None  # what a `push` took in place of a message with a doubtful date

    def __iadd__(self, other: "Windowed") -> Self:
        if other.pieces or other.cycles or other.rows or other.problems:  # most messages give nothing
            self.pieces += other.pieces
            self.cycles += other.cycles
            self.rows += other.rows
            self.problems += other.problems
        return self


def reject(message: Message, reason: str, arrival_us: int | None) -> RejectRow:
    return RejectRow(topic_of(message), arrival_us or message.t_us, reason)
