"""Tells when a live stream has fallen idle."""

from collections.abc import Iterable

Stream = tuple[str, str | None]  # an engine, and one of its channels or None for any of its messages


class Silence:
    """Counts only the time that we spent listening, so that our own delays are not taken for an engine's."""

    def __init__(self, streams: Iterable[Stream]) -> None:
        self._clock_s = 0.0
        self._heard_s = dict.fromkeys(streams, 0.0)

    def __bool__(self) -> bool:
        """Whether any stream has yet to fall idle."""
        return bool(self._heard_s)

    @property
    def has_begun(self) -> bool:
        """Whether any of them has sent nothing since we last counted."""
        return min(self._heard_s.values(), default=self._clock_s) < self._clock_s

    def heard(self, engine: str, channel: str | None) -> None:
        self._heard_s[engine, None] = self._clock_s
        if channel is not None:
            self._heard_s[engine, channel] = self._clock_s

    def excuse(self) -> None:
        """The silence so far was the broker's."""
        self._heard_s = dict.fromkeys(self._heard_s, self._clock_s)

    def listened(self, seconds: float, idle_s: float) -> list[Stream]:
        """The streams that have now been silent for `idle_s`. Each is given once."""
        self._clock_s += seconds
        idle = [stream for stream, heard_s in self._heard_s.items() if self._clock_s - heard_s >= idle_s]
        for stream in idle:
            del self._heard_s[stream]
        return idle
