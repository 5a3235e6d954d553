"""Measures that users add: each is a function of a window, and has a baseline and an alert of its own."""

import math
import statistics

import msgspec
import numpy as np

from ...schemas.config.monitoring import CustomMeasure
from ...schemas.packing import State
from ...schemas.signals import Window
from ...schemas.tables.alerts import MeasureRow
from ..alerts.latch import QUIET, WARNING, Latch
from ..alerts.updates import AlertUpdate
from ..conditions import Conditions
from .baseline import Baseline
from .drift import CALM, CALM_MEDIANS
from .margins import DOUBTS, scatters

LARGEST = 1e30  # that a table can hold


class CustomWatch(State):
    baseline: Baseline | None = None
    recent: list[tuple[float, float]] = []  # the change from normal and the doubt of the last blocks
    latch: Latch = msgspec.field(default_factory=Latch)
    failing: bool = False

    def add(
        self, name: str, measure: CustomMeasure, window: Window, at: Conditions, blocks: int, may_learn: bool
    ) -> tuple[MeasureRow | None, list[AlertUpdate]]:
        """Take the window that stands for a block. A function that fails only raises an alert."""
        try:
            value = float(measure.load()(window.samples.copy(), window.rate_hz, window.rpm))
            if not abs(value) < LARGEST:
                raise ValueError(f"it gave {value}")
        except (Exception, SystemExit) as error:
            message = f"Your measure {name!r} fails with {error!r:.200}: check its function"
            return None, self._note_failure(name, message, at.time_us)
        key = window.engine, window.channel, window.start_us, name
        row = MeasureRow(*key, measure.unit, value, None, None, at.rpm, at.load)
        fixed = self._note_failure(name, "", at.time_us)
        return row, fixed + self._judge(row, measure.change, at, blocks, may_learn)

    def _note_failure(self, name: str, message: str, time_us: int) -> list[AlertUpdate]:
        """No message means that the function works."""
        was_failing, self.failing = self.failing, bool(message)
        update = AlertUpdate("sensor", f"measure {name}", WARNING if message else QUIET, message, time_us)
        return [] if self.failing == was_failing else [update]

    def _judge(
        self, row: MeasureRow, smallest: float, at: Conditions, blocks: int, may_learn: bool
    ) -> list[AlertUpdate]:
        baseline = self.baseline = self.baseline or Baseline.new(np.full(1, smallest / 3))
        normal, doubt, recent_doubt = baseline.expect(at)
        score, updates = 0.0, []
        if baseline.count >= blocks + 2:
            self.recent = [*self.recent, (row.value - float(normal[0]), doubt)][-blocks:]
            change, doubt = map(statistics.median, zip(*self.recent, strict=True))
            sharpest = math.hypot(smallest, scatters(blocks) * baseline.scatter[0])
            row.expected, row.margin = float(normal[0]), math.hypot(sharpest, DOUBTS * smallest * doubt)
            score = abs(change) / row.margin
            level, calm = WARNING if score >= 1 else QUIET, abs(change) < CALM * sharpest
            rise_after, clear_after = blocks // 2 + 1, CALM_MEDIANS * blocks
            if self.latch.update(level, calm, at.time_us, rise_after=rise_after, clear_after=clear_after):
                message = (
                    f"{row.measure} changed from {row.expected:.3g} to {row.expected + change:.3g} {row.unit}"
                )
                updates = [
                    AlertUpdate(
                        "drift", f"measure {row.measure}", level, message.rstrip(), self.latch.since_us
                    )
                ]
        if may_learn and score < 1 and not self.latch.level:
            baseline.learn_scatter(row.value - normal - baseline.drift, recent_doubt)
            if not self.recent or abs(self.recent[-1][0]) < (row.margin or math.inf):
                baseline.learn(at, np.full(1, row.value))
        return updates
