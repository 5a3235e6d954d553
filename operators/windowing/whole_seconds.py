"""Dates frames that have no `index` and stamps of whole seconds, by their order of arrival."""

import msgspec

from ...common.batches import without
from ...schemas.packing import State
from ...schemas.signals import SECOND, Frame
from .run import COUNTED_JITTER_US, JITTER_US, duration_us

TOO_MUCH_SIGNAL = (
    "frames with whole seconds for timestamps hold more signal than fits in that time: a `rate` that is too "
    "low, several sensors on one channel, or a burst in several messages whose number no mapping takes for "
    "`fragment`. Correct that, or send `index` or finer timestamps"
)
_MAX_AHEAD_US = 2 * SECOND  # how long after its stamp a frame may start
_CHAINS = 3  # live signal, a backlog and one to spare


class _Chain(State):
    """Frames that followed each other."""

    first_us: int  # the stamp of the first one
    stamp_us: int  # that of the last one
    end_us: int
    ahead_us: int = 0  # the most that one started after its stamp

    def may_go_on_at(self, stamp_us: int) -> bool:
        """The stamps of unbroken signal are all rounded by under a second. A later one follows a gap."""
        late_us = stamp_us - self.end_us + self.ahead_us
        return self.stamp_us <= stamp_us and late_us < SECOND + COUNTED_JITTER_US


class WholeSeconds(State):
    chains: list[_Chain] = []  # the one that grew last comes first
    are_rounded: bool = False  # frames have overlapped by their stamps. Until then those may be exact.

    def dated(self, frame: Frame) -> Frame | None:
        """The frame with the time at which the one before it ended, or None if that can't be its time."""
        stamp_us, frame_us = frame.t_us, duration_us(frame)
        chain = next((chain for chain in self.chains if chain.may_go_on_at(stamp_us)), None)
        if chain is None:
            end_us = max((one.end_us for one in self.chains if one.stamp_us <= stamp_us), default=0)
            chain = _Chain(stamp_us, stamp_us, max(stamp_us, end_us))
        ahead_us = chain.end_us - stamp_us
        if ahead_us > _MAX_AHEAD_US:
            return None
        self.are_rounded |= ahead_us >= min(JITTER_US, frame_us / 2)
        if not self.are_rounded:
            ahead_us = 0
        elif ahead_us > SECOND and stamp_us > chain.first_us:
            # The sensor runs fast, so go back by a step that breaks no run.
            ahead_us -= min(ahead_us - SECOND, frame_us // 20, JITTER_US - 1)
        chain.stamp_us, chain.end_us = stamp_us, stamp_us + ahead_us + frame_us
        chain.ahead_us = max(chain.ahead_us, ahead_us)
        self.chains = [chain, *without(self.chains, chain)][:_CHAINS]
        return msgspec.structs.replace(frame, t_us=stamp_us + ahead_us) if ahead_us else frame
