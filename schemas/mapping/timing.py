"""Dates the frames that have no time of their own: fragments of a burst, and messages with no `t`."""

import math

import msgspec
from msgspec.structs import replace

from ...common.errors import InputError
from ..signals import SECOND

_BURST_PAUSE_US = 60 * SECOND  # the longest time between two fragments that each have their own `t`
_DELAY_US = SECOND  # a frame that arrives up to this late still continues the one before
_MAX_AHEAD_US = 30 * SECOND
_CORRECTION = 0.05
# A backlog comes at this many times the pace of live signal or more, with stalls of up to this length.
_LEAST_PACE, _STALL_US = 1.1, 2 * SECOND
_EXPECTED_US = 60 * SECOND  # for so long after a pause, too much signal is a backlog and no wrong rate
_PAUSES = 32


class Room(msgspec.Struct, array_like=True):
    """The latest times in which nothing arrived. If too much signal follows, it is a backlog for them."""

    ahead_us: int  # how far signal may run ahead of its arrival without being a backlog
    used_us: int = 0  # the latest arrival that ended a pause, or was put in one
    pauses: list[tuple[float, float]] = []  # what is still empty of each, oldest first
    due_us: float = 0  # while a backlog comes, the arrival after which it counts as over
    has_backlog: bool = False

    def add(self, start_us: float, end_us: float, arrival_us: int) -> None:
        self.pauses, self.used_us = [*self.pauses[1 - _PAUSES :], (start_us, end_us)], arrival_us

    def take(self, ahead_us: float, arrival_us: int, duration_us: float) -> float | None:
        """Where a frame starts, if it is part of a backlog and has room."""
        due_us, self.due_us = self.due_us if arrival_us < self.due_us else math.inf, 0
        if due_us == math.inf and ahead_us <= self.ahead_us:
            return None
        self.pauses = [(start, end) for start, end in self.pauses if end - start >= duration_us]
        if not self.pauses:
            return None
        self.used_us, self.has_backlog = arrival_us, True
        self.due_us = min(due_us + duration_us / _LEAST_PACE, arrival_us + _STALL_US)
        return self.pauses[0][0]

    def fill(self, until_us: float) -> None:
        self.pauses[0] = until_us, self.pauses[0][1]


class Position(msgspec.Struct, array_like=True):
    """Where the latest frame of a channel was put."""

    t_us: int  # its `t`, or else its time of arrival
    start_us: float
    end_us: float
    fragment: int = 0
    burst_us: float = 0  # the start of fragment 0
    longest_us: float = 0  # of the channel's fragments
    since_us: int = 0  # the first arrival after the latest pause
    room: Room | None = None
    live_us: float = 0  # if the frame was put in a pause, the end of the newest signal


def place_by_arrival(last: Position | None, arrival_us: int, duration_us: float) -> Position:
    """A frame ends when it arrives, unless it continues the frame before or is part of a backlog."""
    if last is None or arrival_us - last.t_us <= -2 * _MAX_AHEAD_US:
        return Position(arrival_us, arrival_us - duration_us, arrival_us, since_us=arrival_us)
    end_us, since_us = last.live_us or last.end_us, last.since_us
    room = last.room if last.room and arrival_us - last.room.used_us < _EXPECTED_US else None
    if room and last.live_us:
        room.fill(last.end_us)
    if room and (start_us := room.take(end_us - arrival_us, arrival_us, duration_us)):
        return replace(
            last, t_us=arrival_us, start_us=start_us, end_us=start_us + duration_us, live_us=end_us
        )
    start_us = _live_start_us(end_us, arrival_us - last.t_us, arrival_us, duration_us)
    if start_us - end_us >= _DELAY_US:
        was_stream = last.t_us - since_us > _MAX_AHEAD_US
        room, since_us = room or Room(_DELAY_US if was_stream else _MAX_AHEAD_US), arrival_us
        room.add(end_us, start_us, arrival_us)
    return Position(arrival_us, start_us, start_us + duration_us, since_us=since_us, room=room)


def _live_start_us(end_us: float, interval_us: int, arrival_us: int, duration_us: float) -> float:
    start_us = arrival_us - duration_us
    if start_us - end_us < _DELAY_US:
        # Frames that come at their own pace follow the arrival times slowly. That evens out delays, and
        # allows for a sensor whose true rate is a few percent off.
        is_paced = interval_us > duration_us / 2
        start_us = end_us + is_paced * _CORRECTION * min(max(start_us - end_us, -duration_us), duration_us)
    if start_us > arrival_us + _MAX_AHEAD_US:
        raise InputError(
            f"over {_MAX_AHEAD_US // SECOND} s more signal has come than time has passed, and with no `t` it "
            "can't be dated: `rate` is too low, or this is a backlog from before the channel's first message"
        )
    return start_us


def place_fragment(
    last: Position | None, number: int, t_us: int, duration_us: float, dated: bool
) -> Position:
    """Fragments follow each other from the start of their burst. A lost one leaves a gap."""
    longest_us = max(duration_us, last.longest_us if last else 0)
    if last and (
        (dated and t_us == last.t_us) or (number > last.fragment and abs(t_us - last.t_us) < _BURST_PAUSE_US)
    ):
        start_us = last.end_us if number == last.fragment + 1 else last.burst_us + number * longest_us
        position = replace(last, t_us=t_us, start_us=start_us, end_us=start_us + duration_us)
    elif dated:
        start_us = t_us + number * longest_us
        position = Position(t_us, start_us, start_us + duration_us, burst_us=t_us)
    else:
        position = place_by_arrival(last, t_us, duration_us)
        position.burst_us = position.start_us - number * longest_us
    return replace(position, fragment=number, longest_us=longest_us)
