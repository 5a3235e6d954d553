"""Recordings in time order, and in parts that can be worked on apart."""

import heapq
from collections.abc import Iterator, Sequence
from itertools import chain
from operator import attrgetter
from typing import TYPE_CHECKING, TypeAlias, TypeVar

from ...common.batches import grouped
from ...common.progress import OnProgress, silent
from ...schemas.signals import Frame, Message
from .recording import Recording

if TYPE_CHECKING:
    from .saved import SavedDay

Source: TypeAlias = "Recording | SavedDay"
S = TypeVar("S", bound=Source)

_OPEN_FILES = 200
_PART_S = 300


def duration_s(recordings: Sequence[Source]) -> float:
    return sum(recording.duration_s for recording in recordings)


def by_engine(recordings: Sequence[S]) -> list[list[S]]:
    return list(grouped(recordings, attrgetter("engine")).values())


def in_parts(recordings: Sequence[S], at_least: int) -> list[list[S]]:
    """An engine's recordings stay together, as its baseline runs through them."""
    part_s = min(_PART_S, duration_s(recordings) / at_least)
    parts: list[list[S]] = []
    room_s = 0.0
    for own in by_engine(recordings):
        if room_s <= 0:
            parts.append([])
            room_s = part_s
        parts[-1] += own
        room_s -= duration_s(own)
    return parts


def in_time_order(
    recordings: Sequence[Recording],
    frame_s: float,
    step: str,
    progress: OnProgress = silent,
    at_once: int = _OPEN_FILES,
) -> Iterator[Message]:
    """The recordings' messages, with `at_once` engines side by side."""
    total_s, done_s, engines = duration_s(recordings), 0.0, by_engine(recordings)
    for first in range(0, len(engines), at_once):
        timelines = grouped(chain(*engines[first : first + at_once]), attrgetter("engine", "channel"))
        streams = [
            chain.from_iterable(recording.messages(frame_s) for recording in timeline)
            for timeline in timelines.values()
        ]
        for message in heapq.merge(*streams, key=attrgetter("t_us")):
            yield message
            if isinstance(message, Frame):
                done_s += len(message.samples) / message.rate_hz
                progress(step, done_s / total_s)
