"""Catches a single live message that is dated far from those before and after it."""

from ...schemas.packing import State
from ...schemas.signals import SECOND, Context, Message

AHEAD_US = 300 * SECOND  # stamps that are further ahead of their arrival come from a wrong clock
UNSET_US = 631_152_000 * SECOND  # 1990: earlier stamps come from a clock that was never set
STRAY_REASON = "dated in the future, or over a year from the messages before and after it"
_YEAR_US = 365 * 86_400 * SECOND

Arrived = tuple[Message, int]  # with its time of arrival


class Strays(State):
    """Holds back a stream's message with a doubtful date until the next one agrees with it."""

    last_us: int | None = None
    held: Arrived | None = None
    newest_us: int = 0
    is_racing: bool = False  # the last message jumped ahead too, as the bursts of a fast replay do

    def passes(self, t_us: int, arrival_us: int) -> bool:
        """The quick test for the usual case: a true date that follows the last one."""
        is_next = UNSET_US < self.newest_us < t_us < self.newest_us + _YEAR_US
        if is_next and t_us < arrival_us + AHEAD_US and self.held is None:
            self.last_us = self.newest_us = t_us
            return True
        return False

    def sort(self, message: Message, arrival_us: int) -> tuple[list[Arrived], Arrived | None]:
        """The messages to go on with, and one that has proved to be a stray."""
        held, self.held, passed = self.held, None, []
        if held and (self.last_us is None or not self._fits(message, arrival_us)):
            held_us = held[0].t_us
            is_future = held_us > max(message.t_us, arrival_us) + AHEAD_US
            if abs(message.t_us - held_us) < _YEAR_US and not is_future:
                passed, held, self.is_racing = [self._pass(held)], None, True
        if self._fits(message, arrival_us):
            self.is_racing = False
            return [*passed, self._pass((message, arrival_us))], held
        self.held = message, arrival_us
        return passed, held

    def release(self) -> list[Arrived]:
        """The stream has fallen silent. Let the held message pass if nothing speaks against it."""
        held, last_us = self.held, self.last_us
        if held and (last_us is None or (self.is_racing and 0 < held[0].t_us - last_us < _YEAR_US)):
            self.held = None
            return [self._pass(held)]
        return []

    def _fits(self, message: Message, arrival_us: int) -> bool:
        t_us = message.t_us
        if self.last_us is None:  # windows don't wait for a first context message, so it must not be held
            return UNSET_US < t_us < arrival_us + AHEAD_US or isinstance(message, Context)
        is_near = abs(t_us - self.last_us) < _YEAR_US or abs(t_us - self.newest_us) < _YEAR_US
        return is_near and t_us < max(self.newest_us, arrival_us) + AHEAD_US

    def _pass(self, arrived: Arrived) -> Arrived:
        self.last_us = arrived[0].t_us
        self.newest_us = max(self.newest_us, self.last_us)
        return arrived
