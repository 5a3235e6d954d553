"""Dates frames that have no `index` and stamps of whole seconds, by their order of arrival."""

from itertools import pairwise

import msgspec

from ...common.batches import without
from ...schemas.packing import State
from ...schemas.signals import SECOND, Frame
from .chain import MAX_OFF_US, MIN_GAP_US, Chain
from .run import JITTER_US, Waiting, duration_us

TOO_MUCH_SIGNAL = (
    "frames with whole seconds for timestamps hold more signal than fits in that time: a `rate` that is too "
    "low, several sensors on one channel, or a burst in several messages whose number no mapping takes for "
    "`fragment`. Correct that, or send `index` or finer timestamps"
)
_CHAINS = 3  # live signal, a backlog and one to spare


class WholeSeconds(State):
    chains: list[Chain] = []  # the one that grew last comes first
    are_rounded: bool = False  # frames have overlapped by their stamps. Until then those may be exact.
    held: list[Waiting] = []  # by arrival, and not yet dated

    def is_in_doubt(self) -> bool:
        """Whether only later stamps can tell if the first held frame follows a gap."""
        stamp_us = self.held[0].frame.t_us
        return self._doubts(self._chain_for(stamp_us), stamp_us)

    def date_next(self) -> Frame | None:
        """Let go of the first held frame. Return it with its time, or None if there is no time for it."""
        frame = self.held.pop(0).frame
        stamp_us, chain = frame.t_us, self._chain_for(frame.t_us)
        frames = self._frames_from(frame) if self._doubts(chain, stamp_us) else [frame]
        if chain and not self.are_rounded:
            self.are_rounded = _overlaps(frame, chain.stamp_us, chain.end_us) or any(
                _overlaps(b, a.t_us, a.t_us + duration_us(a)) for a, b in pairwise(frames)
            )
        others = without(self.chains, chain) if chain else self.chains
        if chain is None:
            end_us = max((one.end_us for one in self.chains if one.stamp_us <= stamp_us), default=0)
            chain = _begin(stamp_us, end_us + MIN_GAP_US * self.are_rounded)
        elif not self.are_rounded:
            chain = _begin(stamp_us, stamp_us)
        elif chain.is_late(stamp_us) and chain.is_broken_before(frames):
            chain = _begin(stamp_us, chain.end_us + MIN_GAP_US)
        if chain.end_us - max(stamp_us, chain.stamp_us) > MAX_OFF_US:
            return None
        t_us, self.chains = chain.append(frame), [chain, *others][:_CHAINS]
        return frame if t_us == stamp_us else msgspec.structs.replace(frame, t_us=t_us)

    def _chain_for(self, stamp_us: int) -> Chain | None:
        """The latest chain that the stamp may continue, but rather one for which it is on time."""
        near = [chain for chain in self.chains if chain.may_go_on_at(stamp_us)]
        return min(near, key=lambda chain: chain.is_late(stamp_us), default=None)

    def _doubts(self, chain: Chain | None, stamp_us: int) -> bool:
        if chain is None:
            return False
        if self.are_rounded:
            return chain.is_late(stamp_us)
        return stamp_us < chain.stamp_us or stamp_us - chain.end_us >= JITTER_US

    def _frames_from(self, first: Frame) -> list[Frame]:
        """This frame and the held ones that follow it, without a backlog that comes between them."""
        frames = [first]
        for entry in self.held:
            if -SECOND <= entry.frame.t_us - frames[-1].t_us <= duration_us(frames[-1]) + SECOND:
                frames.append(entry.frame)
        return frames


def _begin(stamp_us: int, earliest_us: int) -> Chain:
    t_us = max(stamp_us, earliest_us)
    return Chain(t_us, stamp_us, t_us)


def _overlaps(frame: Frame, stamp_us: int, end_us: int) -> bool:
    """Whether the frame's stamp lies within the frame before it, which has this stamp and this end."""
    return stamp_us <= frame.t_us <= end_us - min(JITTER_US, duration_us(frame) / 2)
