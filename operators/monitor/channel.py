"""One sensor: its windows gathered into blocks, and each block judged."""

import math

import msgspec
import numpy as np

from ...schemas.model import UNKNOWN, is_fault
from ...schemas.monitoring import Limits
from ...schemas.signals import SECOND, Diagnosis, Window
from ...schemas.tables import Row
from ...schemas.tables.alerts import State
from . import measures
from .block import BLOCK_US, Block, accumulate, place_of
from .broadband import Broadband
from .measures import OF_MODEL, OF_WINDOW, Array
from .notes import Condition, Note
from .sampler import Sampler, waveform
from .sensor import Sensor, badly_mounted, spoilt
from .verdict import Verdict
from .watch import Watch

STARTING_S = 10.0
FEWEST_SAMPLES = 8
PAUSE_US = SECOND // 2  # a longer gap ends a burst


class Assessment(msgspec.Struct, gc=False):
    health: float | None  # 1 as the baseline, 0.5 at its margin; None with no baseline for this window
    keep_features: bool


class Channel(msgspec.Struct):
    end_us: int = 0  # of the latest window
    unbroken_s: float = 0.0  # signal that the filters have seen since a gap
    burst_us: int = 0  # the start of the current burst
    burst_windows: int = 0
    short_burst: int = 0  # windows that make a block, if bursts are shorter than one
    started_us: int | None = None
    standing: bool = False
    block: Block | None = None
    memory: Array = msgspec.field(default_factory=measures.new_memory)
    latest: Array = msgspec.field(default_factory=lambda: np.zeros(OF_WINDOW))
    broadband: Broadband = msgspec.field(default_factory=Broadband)
    sensor: Sensor = msgspec.field(default_factory=Sensor)
    watch: Watch = msgspec.field(default_factory=Watch)
    verdict: Verdict = msgspec.field(default_factory=Verdict)
    sampler: Sampler = msgspec.field(default_factory=Sampler)
    condition: Condition = msgspec.field(default_factory=Condition)

    def add(
        self, window: Window, diagnosis: Diagnosis | None, limits: Limits, notes: list[Note], rows: list[Row]
    ) -> Assessment:
        start_us, duration_s = window.start_us, window.duration_s
        if abs(start_us - self.end_us) > duration_s * SECOND / 4:
            self._after_gap(start_us)
        self.end_us = start_us + round(duration_s * SECOND)
        if self.standing or self.condition.state is None:
            self._begin(window, notes)
        block = self.block = self.block or Block(start_us, self.watch.tracing(place_of(window)))
        block.windows += 1
        self.burst_windows += 1
        if window.quality != "ok":
            block.spoilt[window.quality] = block.spoilt.get(window.quality, 0) + 1
        health = self._measure(window, block, duration_s)
        if diagnosis:
            if self.verdict.note(diagnosis):
                self.watch.baselines.forget_model()
                block.labels, block.confidence = [], 0.0
            block.labels.append(diagnosis.label)
            block.confidence += diagnosis.confidence or 0.0
        if self.end_us - block.start_us >= BLOCK_US or self.burst_windows == self.short_burst:
            self._close(block, window, limits, notes, rows)
        return Assessment(health, self.sampler.wants_features(start_us, health is not None and health < 0.5))

    def stop(self) -> None:
        self.standing, self.block, self.unbroken_s = True, None, 0.0
        self.watch.warmth.stood = True
        self.condition = msgspec.structs.replace(self.condition, state="stopped")

    def _after_gap(self, start_us: int) -> None:
        """A burst too short to fill a block makes one, which is judged once it has the usual length."""
        self.unbroken_s = 0.0
        if abs(start_us - self.end_us) <= PAUSE_US:
            return
        if self.end_us - self.burst_us >= BLOCK_US:
            self.short_burst = 0
        elif not self.short_burst <= self.burst_windows <= 2 * self.short_burst:
            self.short_burst = self.burst_windows
        self.block, self.burst_us, self.burst_windows = None, start_us, 0

    def _begin(self, window: Window, notes: list[Note]) -> None:
        if self.standing:
            self.started_us = window.start_us
        self._tell("starting" if self.standing else "learning", self.condition, window, notes)
        self.standing = False

    def _measure(self, window: Window, block: Block, duration_s: float) -> float | None:
        if window.quality in ("flat", "invalid") or len(window.samples) < FEWEST_SAMPLES:
            self.unbroken_s = 0.0
            return None
        rehearsals = 0 if self.unbroken_s else math.ceil(measures.SETTLING_S / duration_s)
        filters = measures.band_filters(math.ceil(window.rate_hz))
        measures.measure(window.samples, rehearsals, filters, self.memory, self.latest)
        if window.cut != "fixed":
            block.tracing.add(window.samples)
        self.broadband.add(window, self.unbroken_s)
        self.unbroken_s += duration_s
        place = place_of(window)
        block.places.append(place)
        health = accumulate(self.latest, block.sums, self.watch.expected, self.watch.is_near(place))
        return None if math.isnan(health) else health

    def _close(
        self, block: Block, window: Window, limits: Limits, notes: list[Note], rows: list[Row]
    ) -> None:
        self.block = None
        running_s = None if self.started_us is None else abs(window.start_us - self.started_us) / SECOND
        starting = running_s is not None and running_s < STARTING_S
        place = None if starting else block.place()
        self.watch.warmth.run(block.start_us, self.end_us)
        trouble, claims, watch = spoilt(block), [], self.watch

        # Vibration that grows until it clips is still the engine's doing.
        if place is not None and (not trouble or (trouble == "clipped" and not watch.drift.calm)):
            values = _values(block)
            point = watch.locate(place, block, values)
            shifts = values - watch.expected[0]
            if watch.stands_still(place, shifts):
                self.started_us, watch.warmth.stood = window.start_us, True
                self._tell("stopped", self.condition, window, notes)
                return
            loose = badly_mounted(shifts)
            if not loose:
                claims += watch.add(point, values, block, window, rows)
            trouble = trouble or loose
        if trouble or place is not None:
            claims += self.sensor.update(trouble, block.start_us)

        steady = place is not None
        over_limits, readings = self.broadband.close_block(
            window, limits, not starting and trouble in (None, "clipped")
        )
        claims += over_limits
        rows += readings
        view = self.condition
        if block.labels and steady and trouble in (None, "clipped"):
            verdict, evidence, faults = self.verdict.add(block.labels, block.start_us, trusted=not trouble)
            view = Condition(None, verdict, evidence) if verdict else view
            claims += faults
        if steady and not trouble and self.sampler.wants_waveform(window.start_us):
            rows.append(waveform(window, "sample"))

        for claim in claims:
            if claim.level:
                claim.waveform = waveform(window, "alert")
                self.sampler.alerted(window.start_us)
            notes.append(Note(window.start_us, window.channel, claim))
        self._tell("starting" if starting else "healthy" if watch.place else "learning", view, window, notes)

    def _tell(self, state: State, view: Condition, window: Window, notes: list[Note]) -> None:
        if (state, view.verdict) != (self.condition.state, self.condition.verdict):
            self.condition = Condition(state, view.verdict, view.evidence)
            notes.append(Note(window.start_us, window.channel, self.condition))


def _values(block: Block) -> Array:
    values = block.sums / len(block.places)
    values[OF_WINDOW:] = np.nan
    if labels := block.labels:
        unknown = labels.count(UNKNOWN)
        faulty = sum(labels.count(label) for label in set(labels) if is_fault(label))
        values[OF_MODEL] = block.confidence, faulty, unknown
        values[OF_MODEL] /= len(labels)
    return values
