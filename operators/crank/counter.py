"""From crank messages to working cycles, by counting teeth."""

from bisect import bisect_left

import msgspec
import numpy as np

from ...schemas.config.engine import EngineType, Wheel
from ...schemas.packing import State
from ...schemas.signals import SECOND, Crank
from .cam import CamPhase
from .geometry import CycleGeometry, geometry_of
from .teeth import HISTORY, follow, search
from .wheel import MOST_TEETH, find_wheel

MOST_MARKS = 64  # cam marks that are kept, and so in one cycle


class Cycle(msgspec.Struct, gc=False):
    start_us: int
    end_us: int
    rpm: float
    phased: bool  # a cam mark fixed the crank angle, so cylinders have names
    continues: bool  # the one before it ended at its start
    geometry: CycleGeometry
    times_s: np.ndarray | None  # of the geometry's block of teeth; None if any was repaired or not seen


class ToothCounter(State):
    """Times are seconds after `origin_us`."""

    origin_us: int = 0
    wheel: Wheel | None = None
    edges: np.ndarray = msgspec.field(default_factory=lambda: np.empty(0))
    first: int | None = None  # once the count holds, `edges` are teeth, and this is the first one's number
    done: int = 0  # index of the tooth from which no cycle has been given yet
    end_us: int | None = None
    marks: list[float] = []
    repaired: list[float] = []
    phase: CamPhase = msgspec.field(default_factory=CamPhase)

    def push(self, crank: Crank, engine_type: EngineType) -> list[Cycle]:
        cycles: list[Cycle] = []
        if engine_type.wheel and engine_type.wheel != self.wheel:
            self.wheel, self.first = engine_type.wheel, None
        if self.first is None:
            self._move_origin(crank.t_us)
        after_s = (crank.t_us - self.origin_us) / SECOND
        if self.marks and self.marks[-1] > after_s + 1:  # one of the two messages is misdated
            self.marks = []
        if crank.cam_s is not None:
            for mark in crank.cam_s.tolist():
                self.marks.append(after_s + mark)
        edges = np.empty(0) if crank.teeth_s is None else crank.teeth_s
        while True:
            if self.first is None:
                self.edges = np.concatenate((self.edges, edges + after_s))
                if not (known := self._lock(crank, engine_type)):
                    break
                self.edges, edges, after_s = self.edges[:known], self.edges[known:], 0.0
            assert self.wheel is not None and self.first is not None
            geometry, count = geometry_of(self.wheel, engine_type), len(edges)
            times, repaired = np.empty(len(self.edges) + 2 * count), np.empty(count)
            end, repairs, read = follow(
                self.edges, self.first, edges, after_s, geometry.steps, times, repaired
            )
            self.edges = times[:end]
            if repairs:
                self.repaired += repaired[:repairs].tolist()
            self._cut(geometry, cycles, read < count)
            if read == count:
                break
            self.edges, self.first, edges = np.empty(0), None, edges[read:]
        del self.marks[:-MOST_MARKS]
        return cycles

    def finish(self, engine_type: EngineType) -> list[Cycle]:
        """Emit a whole cycle that waits for the teeth after it."""
        cycles: list[Cycle] = []
        if self.wheel and self.first is not None:
            self._cut(geometry_of(self.wheel, engine_type), cycles, last=True)
        return cycles

    def _move_origin(self, t_us: int) -> None:
        shift_s = (t_us - self.origin_us) / SECOND
        self.origin_us, self.edges = t_us, self.edges - shift_s
        self.marks = [mark - shift_s for mark in self.marks]

    def _lock(self, crank: Crank, engine_type: EngineType) -> int:
        """Find the wheel's position, and drop the edges before it. Gives how many are known, or 0."""
        self.wheel = engine_type.wheel or find_wheel(self.edges, crank.rpm, engine_type)
        if self.wheel is None:
            self.edges = self.edges[-5 * MOST_TEETH :]
            return 0
        steps = geometry_of(self.wheel, engine_type).steps
        start, first, known = search(self.edges, steps, np.empty(len(steps) + 7), np.empty(len(self.edges)))
        self.edges = self.edges[start:]
        if first < 0:
            self.edges = self.edges[-8 * len(steps) - 16 :]
            return 0
        self.first, self.done, self.repaired, self.phase = first, 0, [], CamPhase()
        return known

    def _cut(self, geometry: CycleGeometry, cycles: list[Cycle], last: bool) -> None:
        assert self.first is not None
        times, teeth, marks = self.edges.data, geometry.teeth, self.marks  # a view gives floats quickest
        latest = len(times) - teeth - (2 if last else geometry.after)
        while (at := self.done + (geometry.anchor - self.first - self.done) % teeth) <= latest:
            start, end, marked = times[at], times[at + teeth], []
            for mark in marks[bisect_left(marks, start) : bisect_left(marks, end)][:MOST_MARKS]:
                marked.append(self.first + bisect_left(times, mark))
            if shift := self.phase.check(marked, geometry.repeat, teeth):
                self.first = (self.first - shift) % teeth
                continue
            start_us = self.origin_us + round((start + geometry.start * (times[at + 1] - start)) * SECOND)
            end_us = self.origin_us + round((end + geometry.start * (times[at + teeth + 1] - end)) * SECOND)
            if end_us > start_us:
                block = self._block(at - geometry.before, at + teeth + geometry.after)
                rpm = SECOND * geometry.cycle_deg / (6 * (end_us - start_us))
                phased = geometry.has_tdc and self.phase.known
                cycles.append(Cycle(start_us, end_us, rpm, phased, start_us == self.end_us, geometry, block))
            self.done, self.end_us = at + teeth, end_us
        if (spent := self.done - max(geometry.before, HISTORY)) > 0:
            self.edges, self.done = self.edges[spent:], self.done - spent
            self.first = (self.first + spent) % teeth
            del marks[: bisect_left(marks, times[spent])]
            if self.repaired:
                del self.repaired[: bisect_left(self.repaired, times[spent])]

    def _block(self, first: int, end: int) -> np.ndarray | None:
        """These teeth, unless any was repaired or not seen."""
        if first < 0 or end > len(self.edges):
            return None
        block, repaired = self.edges[first:end], self.repaired
        return (
            None if repaired and bisect_left(repaired, block[0]) < bisect_left(repaired, block[-1]) else block
        )
