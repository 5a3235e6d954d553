"""When each sample of a series was taken."""

from collections.abc import Iterator
from dataclasses import dataclass
from itertools import pairwise

import numpy as np

from ...common.errors import InputError
from ...schemas.signals import SECOND
from .series import BLOCK, Series, regroup
from .timing import CLOCK_JITTER_S, UNIX_FROM_S, Resumptions, seconds_in, unwrapped


@dataclass(frozen=True)
class Clock:
    """Gives each row of a file its index: the count of samples since the first, lost ones included."""

    rate_hz: float
    resumptions: Resumptions = ()

    def index_of_end(self, length: int) -> int:
        row, seconds = self.resumptions[-1] if self.resumptions else (0, 0.0)
        return round(seconds * self.rate_hz) + length - row

    def indexed(self, series: Series, size: int) -> Iterator[tuple[int, np.ndarray]]:
        """Blocks of at most `size` samples, each with the index of its first. None spans a gap."""
        ahead, row, index = list(reversed(self.resumptions)), 0, 0
        for block in regroup(series.blocks(), size):
            while len(block):
                if ahead and ahead[-1][0] == row:
                    index = max(index, round(ahead.pop()[1] * self.rate_hz))
                count = min(len(block), ahead[-1][0] - row) if ahead else len(block)
                yield index, block[:count]
                block, row, index = block[count:], row + count, index + count


def sample_times(series: Series, time: Series | None) -> Iterator[np.ndarray]:
    """In seconds since 1970, or since the file's own origin. Nothing, if the file doesn't tell."""
    origin_s = (series.start_us or 0) / SECOND
    if time:
        for block in unwrapped(time):
            times_s = block * seconds_in(time, block[0])
            yield times_s + (0 if times_s[0] > UNIX_FROM_S else origin_s)
    elif series.rate_hz:
        for index, block in Clock(series.rate_hz, record_gaps(series, series.rate_hz)).indexed(series, BLOCK):
            yield origin_s + (index + np.arange(len(block))) / series.rate_hz


def record_gaps(series: Series, rate_hz: float) -> Resumptions:
    """The records that start later than the one before them ends."""
    # Some programs write the first record's start again with each further one.
    starts = series.records[:1] + tuple(
        now for before, now in pairwise(series.records) if now[1] != before[1]
    )
    gaps = []
    for (row_before, before_s), (row, start_s) in pairwise(starts):
        if start_s < before_s:
            raise InputError(
                f"the times of {series.name!r} go back at sample {row + 1}: split the file there"
            )
        if start_s - before_s > (row - row_before) / rate_hz * (1 + series.rate_error) + CLOCK_JITTER_S:
            gaps.append((row, start_s))
    return tuple(gaps)
