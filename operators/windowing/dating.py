"""Checks the dates of one engine's live messages against their arrival."""

from functools import lru_cache

import msgspec

from ...schemas.packing import State
from ...schemas.signals import Crank, Frame, Message, SensorProblem
from .strays import STRAY_REASON, UNSET_US, Arrived, Strays
from .unset_clock import UnsetClocks, unset_problem
from .windowed import Windowed, reject


@lru_cache(maxsize=1024)
def channel_stream(channel: str) -> str:
    return f"accel/{channel}"


def stream_of(message: Message) -> str:
    """Each stream may have a clock of its own."""
    if type(message) is Frame:
        return channel_stream(message.channel)
    if type(message) is Crank:
        return "crank" if message.teeth_s is None else "teeth"
    return "context"


class Dating(State):
    strays: dict[str, Strays] = {}  # by stream
    unset: UnsetClocks = msgspec.field(default_factory=UnsetClocks)

    def is_plain(self, message: Message, arrival_us: int) -> bool:
        """Whether the message passes at once, so that it needs no `check`."""
        strays = self.strays.get(stream_of(message))
        return strays is not None and not self.unset.boots and strays.passes(message.t_us, arrival_us)

    def check(self, message: Message, arrival_us: int, out: Windowed) -> list[Arrived]:
        """The messages to go on with."""
        stream = stream_of(message)
        if stream not in self.strays:
            self.strays[stream] = Strays()
        if stream in self.unset.boots and message.t_us < UNSET_US:
            return self._date(stream, [(message, arrival_us)], out)
        passed, stray = self.strays[stream].sort(message, arrival_us)
        dated = self._date(stream, passed, out)
        if stray:
            out.rows.append(reject(stray[0], STRAY_REASON, stray[1]))
        return dated

    def release(self, stream: str, out: Windowed) -> list[Arrived]:
        """The stream has fallen silent, so no next message will confirm one that is held."""
        return self._date(stream, self.strays[stream].release() if stream in self.strays else [], out)

    def _date(self, stream: str, passed: list[Arrived], out: Windowed) -> list[Arrived]:
        dated, unset = [], self.unset
        for message, arrival_us in passed:
            if message.t_us < UNSET_US < arrival_us:
                if not unset.boots:
                    out.problems.append(unset_problem(message, arrival_us))
                if redated := unset.date(stream, message, arrival_us):
                    dated.append((redated, arrival_us))
                continue
            if (
                stream in unset.boots
                and unset.is_set_by(stream, message.t_us, arrival_us)
                and not unset.boots
            ):
                out.problems.append(SensorProblem(message.engine, None, arrival_us, "clock_unset", None))
            dated.append((message, arrival_us))
        return dated
