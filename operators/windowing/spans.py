"""The stretches of time that a stream has already delivered."""

from itertools import pairwise

from ...schemas.packing import State
from ...schemas.signals import SECOND

MAX_SPANS = 256


class Span(State):
    """Time by the sensor's own stamps, and its sample counter over that time if it has one."""

    start_us: int
    end_us: int
    first_index: int | None = None
    end_index: int | None = None
    merged: bool = False  # it stands for several spans and the short gaps between them

    def covers(self, t_us: float, index: int | None = None) -> bool:
        """Whether this time has arrived, and with this count, if both have one."""
        if not self.start_us <= t_us <= self.end_us:
            return False
        if index is None or self.first_index is None or self.end_index is None:
            return True
        if not self.first_index <= index < self.end_index:
            return False
        counted_us = (self.end_us - self.start_us) * (index - self.first_index)
        counted_us /= self.end_index - self.first_index
        return abs(t_us - self.start_us - counted_us) < 2 * SECOND + counted_us / 100


def remember(spans: list[Span], span: Span) -> None:
    """Add `span`. Past the limit, the gap that is shortest for its age is closed to a backlog.

    By length alone, the nights and weekends of past months would crowd out today's outage.
    """
    spans.append(span)
    if len(spans) > MAX_SPANS:
        spans.sort(key=lambda span: span.start_us)
        now_us = spans[-1].end_us + 1
        worth = [(after.start_us - one.end_us) / (now_us - after.start_us) for one, after in pairwise(spans)]
        at = worth.index(min(worth))
        first, second = spans[at : at + 2]
        spans[at : at + 2] = [Span(first.start_us, max(first.end_us, second.end_us), merged=True)]


def length_after(spans: list[Span], t_us: int) -> int:
    return sum(span.end_us - max(span.start_us, t_us) for span in spans if span.end_us > t_us)


def before(spans: list[Span], t_us: int) -> list[Span]:
    """What is left of the spans when a clock is set back to this time."""
    return [
        span if span.end_us < t_us else Span(span.start_us, t_us - 1, merged=span.merged)
        for span in spans
        if span.start_us < t_us
    ]
