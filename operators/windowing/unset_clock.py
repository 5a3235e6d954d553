"""Dates messages by their arrival when their clock was never set, and so starts again at each boot."""

import msgspec

from ...schemas.packing import State
from ...schemas.signals import SECOND, Frame, Message, SensorProblem
from ...schemas.times import format_time
from .readings import NEAR_US, REORDER_US
from .repeats import Repeats
from .run import duration_us

_SAME_CLOCK_US = 15 * SECOND  # how far two streams of one gateway may be apart
_BOOT_US = 60 * SECOND  # how much longer one boot may take than another


class _Boot(State):
    """One stream since its clock last started. All but `arrival_us` is by that clock."""

    offset_us: int  # to add to its stamps
    first_us: int
    last_us: int
    end_us: int
    arrival_us: int

    def has_ended(self, t_us: int, arrival_us: int) -> bool:
        """Whether the stamps are back near the start, and further than disorder explains."""
        silence_us = arrival_us - self.arrival_us
        went_back = t_us <= self.last_us and self.last_us - t_us + silence_us > REORDER_US
        return went_back and t_us <= self.first_us + silence_us + _BOOT_US


class UnsetClocks(State):
    """An engine's streams that have such a clock. Those of one gateway get one offset, to stay aligned."""

    boots: dict[str, _Boot] = {}
    repeats: dict[str, Repeats] = {}

    def date(self, stream: str, message: Message, arrival_us: int) -> Message | None:
        """The message with a true date, or None if it is a repeat."""
        t_us, boot = message.t_us, self.boots.get(stream)
        end_us = t_us + (duration_us(message) if isinstance(message, Frame) else 0)
        newest_us = max((other.end_us + other.offset_us for other in self.boots.values()), default=0)
        is_repeat = self.repeats.setdefault(stream, Repeats()).is_known(message, 0)
        offset_us = None
        if boot is None or boot.has_ended(t_us, arrival_us):
            offset_us = self._shared_offset(stream, t_us, arrival_us, boot.offset_us + 1 if boot else 0)
            if offset_us is None and not is_repeat:
                after_us = boot.end_us + boot.offset_us + SECOND if boot else 0  # a reboot leaves a gap
                offset_us = max(arrival_us - end_us, after_us - t_us)
        elif t_us + boot.offset_us > max(arrival_us, newest_us) + NEAR_US and not is_repeat:
            offset_us = self._shared_offset(stream, t_us, arrival_us, 0)  # it would lie in the future
            offset_us = offset_us or max(arrival_us - end_us, boot.end_us + boot.offset_us - t_us)
        if offset_us is not None and (boot is None or offset_us != boot.offset_us):
            if is_repeat and isinstance(message, Frame):
                return None
            boot = self.boots[stream] = _Boot(offset_us, t_us, t_us, end_us, arrival_us)
        elif boot is None or is_repeat:
            return None
        if t_us > boot.last_us:
            boot.last_us, boot.end_us = t_us, end_us
        boot.arrival_us = arrival_us
        return msgspec.structs.replace(message, t_us=t_us + boot.offset_us)

    def is_set_by(self, stream: str, t_us: int, arrival_us: int) -> bool:
        """Forget the stream if this true date shows that its clock was set, and is not from a backlog."""
        boot = self.boots[stream]
        if t_us < boot.last_us + boot.offset_us - REORDER_US and arrival_us - boot.arrival_us < _BOOT_US:
            return False
        del self.boots[stream], self.repeats[stream]
        return True

    def _shared_offset(self, stream: str, t_us: int, arrival_us: int, least_us: int) -> int | None:
        for name, other in self.boots.items():
            apart_us = min(abs(t_us - other.last_us), abs(t_us + other.offset_us - arrival_us))
            if name != stream and other.offset_us >= least_us and apart_us < _SAME_CLOCK_US:
                return other.offset_us
        return None


def unset_problem(message: Message, arrival_us: int) -> SensorProblem:
    text = (
        f"The clock is not set: it read {format_time(message.t_us)}, so messages are dated by their arrival. "
        "Set it by NTP. If the timestamps don't count seconds, set `time_unit` in a payload mapping"
    )
    return SensorProblem(message.engine, None, arrival_us, "clock_unset", text)
