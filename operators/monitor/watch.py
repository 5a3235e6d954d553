"""One channel's blocks against its baselines."""

import msgspec
import numpy as np

from ...schemas.config.engine import EngineType
from ...schemas.signals import Window
from ...schemas.tables import Row
from ..alerts.latch import CRITICAL, QUIET
from ..alerts.updates import AlertUpdate
from . import wording
from .baseline import AT_THE_EDGE, WHEN_COLD, Baselines, Point
from .block import ABSENT, Block, Place
from .drift import CALM, Drift, in_margins
from .measures import BANDS, COUNT, IMPULSIVENESS, LEVEL, OF_PATTERN, OF_WINDOW, TIMING, Array
from .pattern import Pattern, Tracing, departures
from .sampler import waveform
from .sensor import SILENT_DB
from .warmth import Warmth

BLOCK_WORTH_S = 10.0  # the most running time that one block stands for
SAME_WARMTH = 0.1
STARTED_DB = 26.0
ROCKING_DB = 1.0  # of the lowest band, against the overall level


class Watch(msgspec.Struct):
    baselines: Baselines = msgspec.field(default_factory=Baselines)
    drift: Drift = msgspec.field(default_factory=Drift)
    warmth: Warmth = msgspec.field(default_factory=Warmth)
    doubts: tuple[float, float] = (1.0, 1.0)  # of the warmth, against the baseline's and its template's
    place: Place | None = None  # of the baseline in use, if it is usable
    expected: Array = msgspec.field(default_factory=lambda: np.full((3, COUNT), np.nan))

    def tracing(self, place: Place) -> Tracing:
        """Begin a block's pattern, to be matched to the template of the operating point that it starts at."""
        index = self.baselines.nearest(np.array(place))
        template = None if index is None else self.baselines.points[index].template
        return Tracing(None if template is None else template.astype(np.float32))

    def locate(self, place: Array, block: Block, values: Array) -> Point:
        """Find a block's baseline, set what is expected until the next, and compare the patterns."""
        point, centre = self.baselines.visit(place, block.start_us)
        if (pattern := _pattern(block, point)) is not None and block.tracing.template is not None:
            values[OF_PATTERN] = departures(pattern, block.tracing.template)
        doubts = self.warmth.doubt(point.warmth), self.warmth.doubt(point.template_warmth)
        # Margins that widened after a restart would clear an alert on an engine that is no better.
        self.doubts = (
            (min(doubts[0], self.doubts[0]), min(doubts[1], self.doubts[1]))
            if self.drift.latch.level
            else doubts
        )
        cold = WHEN_COLD * self.doubts[0]
        cold[OF_PATTERN] = WHEN_COLD[OF_PATTERN] * self.doubts[1]
        if self.place is None:
            self.expected[2] = 0
        self.expected[0], self.expected[1] = point.expected()
        self.expected[1] += cold + AT_THE_EDGE * np.abs(place - centre).max()
        self.place = tuple(centre.tolist()) if point.usable else None
        return point

    def stands_still(self, place: Array, shifts: Array) -> bool:
        """With no speed signal, only the level tells a standing engine from a running one."""
        if place[0] != ABSENT:
            return False
        if shifts[LEVEL] >= STARTED_DB and not self.drift.suspicious:
            self.baselines, self.place = Baselines(), None  # it was learned on a standing engine
        return shifts[LEVEL] <= SILENT_DB

    def add(
        self, point: Point, values: Array, block: Block, window: Window, kind: EngineType, rows: list[Row]
    ) -> list[AlertUpdate]:
        drift, (mean, margins, _) = self.drift, self.expected
        point.learned_s += min(self.warmth.last_s, BLOCK_WORTH_S)
        if not point.usable:
            self._learn(point, values, block)
            if point.usable:
                point.waveform_us = window.start_us
                rows.append(waveform(window, "baseline"))
            return []

        shifts = values - mean
        deviations = in_margins(shifts, margins)
        typical, growth = drift.add(deviations, block.start_us), drift.growth
        self.expected[2, OF_WINDOW:] = typical[OF_WINDOW:]
        level_db, least_db = float(shifts[LEVEL]), CALM * margins[LEVEL]
        growth.add(level_db, shifts[IMPULSIVENESS], least_db, point.lowest_db, self.warmth.last_s)
        point.lowest_db = min(point.lowest_db, max(growth.settled_db, growth.level_db))
        # A baseline begun during an alert describes the sick engine: it can't show that the alert is over.
        changes = drift.judge(typical, may_clear=point.born_us < drift.latch.since_us)
        if not drift.suspicious and np.abs(deviations).max() < CALM:
            self._learn(point, values, block)
        if changes and not drift.latch.level:
            self.baselines.keep([point.born_us < drift.latch.since_us for point in self.baselines.points])
        rocking = shifts[BANDS.start] - level_db > ROCKING_DB
        where = block.tracing.locate(kind, rocking) if changes and window.cut == "angle" else None
        return [self._claim(cause, level, point, values, where) for cause, level in changes]

    def _learn(self, point: Point, values: Array, block: Block) -> None:
        if self.doubts[1] > SAME_WARMTH and np.isfinite(self.expected[0, TIMING]):
            values = values.copy()
            values[OF_PATTERN] = np.nan  # what warming does is allowed for, and is not the usual scatter
        point.learn(values, self.warmth.reading)
        if (pattern := _pattern(block, point)) is not None:
            point.trace(pattern, self.warmth.reading)

    def _claim(self, cause: str, level: int, point: Point, values: Array, where: str | None) -> AlertUpdate:
        since_us, (mean, margins, _) = self.drift.latch.since_us, self.expected
        if level == QUIET:
            return AlertUpdate("drift", cause, QUIET, "", since_us)
        values, baseline_us = values.copy(), point.waveform_us
        values[LEVEL] = mean[LEVEL] + self.drift.growth.level_db
        # Name only what stands out both in this block, whose figures are quoted, and in those before it.
        sizes = np.minimum(abs(in_margins(values - mean, margins)), abs(self.drift.typical(5)))
        message = wording.describe(mean, values, sizes, level >= CRITICAL)
        if where and sizes[OF_PATTERN].max() >= CALM:
            message += f". It is clearest at {where}"
        return AlertUpdate(
            "drift", cause, level, message, since_us, wording.shifts(mean, values), None, baseline_us
        )


def _pattern(block: Block, point: Point) -> Pattern | None:
    """The block's pattern, if it was matched to this baseline's template, or the baseline has none yet."""
    used = block.tracing.template
    return (
        block.tracing.mean()
        if point.template is None or (used is not None and (used == point.template).all())
        else None
    )
