"""Dates the frames that have no time of their own: fragments of a burst, and messages with no `t`."""

import msgspec

from ...common.errors import InputError
from ..signals import SECOND

_BURST_PAUSE_US = 60 * SECOND  # the longest time between two fragments that each have their own `t`
_DELAY_US = SECOND  # a frame that arrives up to this late still continues the one before
_MAX_AHEAD_S = 30
_CORRECTION = 0.05


class Position(msgspec.Struct, array_like=True):
    """Where the latest frame of a channel was put."""

    t_us: int  # its `t`, or else its time of arrival
    start_us: float
    end_us: float
    fragment: int = 0
    burst_us: float = 0  # the start of fragment 0
    longest_us: float = 0  # of the channel's fragments


def place_by_arrival(last: Position | None, arrival_us: int, duration_us: float) -> Position:
    """A frame ends when it arrives, unless it continues the frame before."""
    start_us = arrival_us - duration_us
    if last and arrival_us - last.t_us > -2 * _MAX_AHEAD_S * SECOND and start_us - last.end_us < _DELAY_US:
        # Frames that come at their own pace follow the arrival times slowly. That evens out delays, and
        # allows for a sensor whose true rate is a few percent off.
        is_paced = arrival_us - last.t_us > duration_us / 2
        error_us = min(max(start_us - last.end_us, -duration_us), duration_us)
        start_us = last.end_us + is_paced * _CORRECTION * error_us
        if start_us > arrival_us + _MAX_AHEAD_S * SECOND:
            raise InputError(
                f"over {_MAX_AHEAD_S} s more signal has come than time has passed, and with no `t` it can't "
                "be dated: this is a backlog, or `rate` is too low"
            )
    return Position(arrival_us, start_us, start_us + duration_us)


def place_fragment(
    last: Position | None, number: int, t_us: int, duration_us: float, dated: bool
) -> Position:
    """Fragments follow each other from the start of their burst. A lost one leaves a gap."""
    longest_us = max(duration_us, last.longest_us if last else 0)
    if last and (
        (dated and t_us == last.t_us) or (number > last.fragment and abs(t_us - last.t_us) < _BURST_PAUSE_US)
    ):
        burst_us = last.burst_us
        start_us = last.end_us if number == last.fragment + 1 else burst_us + number * longest_us
    elif dated:
        burst_us, start_us = t_us, t_us + number * longest_us
    else:
        start_us = place_by_arrival(last, t_us, duration_us).start_us
        burst_us = start_us - number * longest_us
    return Position(t_us, start_us, start_us + duration_us, number, burst_us, longest_us)
