"""Recognises a message that has arrived before, by its stamp and its content."""

import zlib

from ...schemas.packing import State
from ...schemas.signals import Crank, Frame, Message
from .readings import REORDER_US

_KEPT = 256  # of each kind of fingerprint
_SPARE = 16  # more are kept for a while, as it is quicker to drop several at once
_SPARSE_EVERY_US = 2 * REORDER_US // 3  # so that one comes by while a repeat waits to be put in order
MEMORY_US = _KEPT // 2 * _SPARSE_EVERY_US  # a resend of older signal may pass none of them for long


def fingerprint(message: Message) -> int:
    if type(message) is Frame:
        content, number = message.samples[:32].tobytes(), message.t_us + (message.index or 0)
    elif type(message) is Crank and message.teeth_s is not None:
        content, number = message.teeth_s[:8].tobytes(), message.t_us
    else:
        content, number = repr(message).encode(), 0
    return zlib.crc32(content, number & 0xFFFFFFFF)


def is_near(t_us: int, repeat_us: int, duration_us: int) -> bool:
    return abs(t_us - repeat_us) <= 2 * (REORDER_US + duration_us)


class Repeats(State):
    """Keeps fingerprints of all recent messages, and of ever fewer older ones."""

    recent: list[int] = []
    sparse: list[int] = []
    latest_us: int = -1  # no repeat has a later stamp
    sparse_due_us: int = 0
    resent_us: int | None = None  # how far the sender has got in sending old messages again
    late: list[int] = []  # apart from `recent`, or a long resend would push out those that it is coming to

    def is_known(self, message: Message, received_us: int) -> bool:
        """Whether it is a repeat. If not, it is remembered. `received_us` grows with the stream's signal."""
        mark, marks = fingerprint(message), self.recent
        if message.t_us > self.latest_us:
            self.latest_us = message.t_us
        elif mark in marks or mark in self.late or mark in self.sparse:
            return True
        elif message.t_us < self.latest_us:
            marks = self.late
        marks.append(mark)
        if len(marks) > _KEPT + _SPARE:
            del marks[:-_KEPT]
        if received_us >= self.sparse_due_us:
            self.sparse_due_us = received_us + _SPARSE_EVERY_US
            self.sparse.append(mark)
            if len(self.sparse) > _KEPT:
                del self.sparse[1 : _KEPT // 2 : 2]
        return False

    def is_resent(self, t_us: int, duration_us: int = 0) -> bool:
        """Whether a message with no fingerprint lies next to repeats, so that it must be one too."""
        if self.resent_us is None or not is_near(t_us, self.resent_us, duration_us):
            return False
        self.resent_us = t_us
        return True
