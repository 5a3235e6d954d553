"""What windowing makes of messages."""

import msgspec

from ...schemas.signals import Message, Piece, SensorProblem
from ...schemas.tables import Row
from ...schemas.tables.signal import RejectRow
from ...schemas.topics import topic_of
from ..crank.tracker import Counted


class Windowed(msgspec.Struct, gc=False):
    """Each step adds to the one that it is given, so that a message which gives nothing costs nothing."""

    pieces: list[Piece] = []  # in the order that the monitor must take them
    cycles: list[Counted] = []
    rows: list[Row] = []  # gaps, filled gaps and rejects
    problems: list[SensorProblem] = []


def reject(message: Message, reason: str, arrival_us: int | None) -> RejectRow:
    return RejectRow(topic_of(message), arrival_us or message.t_us, reason)
