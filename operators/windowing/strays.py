"""Catches the odd live message that is dated years from its neighbours."""

from typing import Generic, TypeVar

import msgspec

from ...schemas.signals import SECOND, Crank, Frame

M = TypeVar("M", Frame, Crank)
_YEAR_US = 365 * 86_400 * SECOND


class Strays(msgspec.Struct, Generic[M], gc=False):
    """Holds back a stream's first message, and one that jumps by over a year, until the next one agrees."""

    last_us: int | None = None
    held: M | None = None

    def sort(self, message: M) -> tuple[tuple[M, ...], M | None]:
        """The messages to go on with, and one that has proved to be a stray."""
        held, self.held = self.held, None
        if self.last_us is not None and abs(message.t_us - self.last_us) < _YEAR_US:
            self.last_us = message.t_us
            return (message,), held
        if held and abs(message.t_us - held.t_us) < _YEAR_US:
            self.last_us = message.t_us
            return (held, message), None
        self.held = message
        return (), held

    def release(self) -> tuple[M, ...]:
        """A first message that nothing followed has nothing against it."""
        if self.held is None or self.last_us is not None:
            return ()
        held, self.held, self.last_us = self.held, None, self.held.t_us
        return (held,)
