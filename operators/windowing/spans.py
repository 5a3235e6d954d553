"""What a stream has already delivered, so that repeats can be told from news."""

from itertools import pairwise

import msgspec

_MAX_SPANS = 32


class Span(msgspec.Struct, array_like=True, gc=False):
    """Time by the sensor's own stamps, and its sample counter over that time if it has one."""

    start_us: int
    end_us: int
    first_index: int | None = None
    end_index: int | None = None

    def covers(self, t_us: int, index: int | None = None) -> bool:
        if not self.start_us <= t_us <= self.end_us:
            return False
        if index is None or self.first_index is None or self.end_index is None:
            return True
        return self.first_index <= index < self.end_index


def remember(spans: list[Span], span: Span) -> None:
    """Add `span`. Past the bound the two closest merge, which a wildly dated one never is."""
    spans.append(span)
    if len(spans) > _MAX_SPANS:
        spans.sort(key=lambda span: span.start_us)
        first, second = min(pairwise(spans), key=lambda pair: pair[1].start_us - pair[0].end_us)
        at = spans.index(first)
        spans[at : at + 2] = [Span(first.start_us, max(first.end_us, second.end_us))]
