"""One channel of one file, as the messages that a sensor would have sent."""

import heapq
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from operator import attrgetter
from pathlib import Path

import numpy as np

from ...schemas.signals import SECOND, Crank, Frame, Message
from .clock import Clock
from .formats.readers import reading
from .series import Series

SpeedSource = Callable[[], Iterator[Crank]]  # with no engine, and times counted from the first sample


@dataclass(frozen=True)
class Recording:
    path: Path
    engine: str
    channel: str
    label: str | None
    simulated: bool
    start_us: int
    series: Series
    clock: Clock
    scale: float  # m/s² in one unit of the file
    rpm: float | None  # where it is one figure for the whole recording
    load: float | None
    window_s: float | None
    notes: tuple[str, ...] = ()  # what was assumed in reading it
    speed: SpeedSource | None = None

    @property
    def rate_hz(self) -> float:
        return self.clock.rate_hz

    @property
    def duration_s(self) -> float:
        return self.clock.index_of_end(self.series.length) / self.rate_hz

    def messages(self, frame_s: float = 0.1) -> Iterator[Message]:
        """Frames and crank messages in time order. The file is read as they are taken."""
        with reading(self.path):
            yield from heapq.merge(self.cranks(), self._frames(frame_s), key=attrgetter("t_us"))

    def blocks(self) -> Iterator[np.ndarray]:
        """The numbers as the file has them."""
        with reading(self.path):
            yield from self.series.blocks()

    def _frames(self, frame_s: float) -> Iterator[Frame]:
        rate_hz, rpm = self.rate_hz, None if self.speed else self.rpm
        for index, block in self.clock.indexed(self.series, max(1, round(frame_s * rate_hz))):
            samples = np.multiply(block, self.scale, dtype=np.float32, casting="unsafe")
            t_us = self.start_us + round(index * SECOND / rate_hz)
            yield Frame(
                self.engine, self.channel, t_us, rate_hz, samples, index, rpm, self.window_s, self.simulated
            )

    def cranks(self) -> Iterator[Crank]:
        for crank in self.speed() if self.speed else ():
            crank.engine, crank.load = self.engine, self.load
            crank.t_us += self.start_us
            yield crank
