"""Chooses the engines whose states a commit saves.

A state takes a hundred times the bytes of a commit's rows. So a steady stream's is held back for a while, and
its messages stay unacknowledged: after a crash the broker sends them again, and they give the same state.
An engine is due at once after anything that they would not repeat, such as an alert or a user's action.
"""

import math
import time
from collections.abc import Collection

# A small fleet writes little in all, so it need not wait long.
HOLD_S_FOR_EACH_ENGINE, LONGEST_HOLD_S = 3.0, 60.0
# A sender may be waiting for a receipt, or a broker for acknowledgements. Answer before it counts as idle.
_QUIET_S = 1.25


class Unsaved:
    def __init__(self) -> None:
        self.due: set[str] = set()
        self._heard_at: dict[str, float] = {}  # the engines that only repeatable messages have changed
        self._since = math.inf  # the arrival of the first unacknowledged message

    def received(self, engines: Collection[str]) -> None:
        now = time.monotonic()
        self._heard_at |= dict.fromkeys(engines, now)
        self._since = min(self._since, now)

    @property
    def any_is_quiet(self) -> bool:
        return time.monotonic() - min(self._heard_at.values(), default=math.inf) > _QUIET_S

    @property
    def engines(self) -> set[str]:
        return self.due | self._heard_at.keys()

    def may_wait(self) -> tuple[set[str], float]:
        """The engines, and the whole wait as a multiple of the wait so far, or 0."""
        now = time.monotonic()
        streaming = {engine for engine, at in self._heard_at.items() if now - at <= _QUIET_S} - self.due
        hold_s, held_s = min(HOLD_S_FOR_EACH_ENGINE * len(streaming), LONGEST_HOLD_S), now - self._since
        return (streaming, hold_s / held_s) if 0 < held_s < hold_s else (set(), 0)

    def saved_all_but(self, held: Collection[str]) -> None:
        self.due.clear()
        self._heard_at = {engine: self._heard_at[engine] for engine in held}
        if not held:
            self._since = math.inf
