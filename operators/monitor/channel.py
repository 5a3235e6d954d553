"""One sensor: its windows gathered into blocks, and each block judged."""

import math

import msgspec
import numpy as np

from ...schemas.config.fleet_file import TypeSettings
from ...schemas.signals import SECOND, Diagnosis, Window
from ...schemas.tables import Row
from ...schemas.tables.alerts import State
from ..alerts.updates import Condition, Note
from . import measures
from .block import BLOCK_US, Block, accumulate, is_near, place_of
from .broadband import Broadband
from .measures import OF_WINDOW, Array
from .sampler import Sampler, waveform
from .sensor import Sensor, badly_mounted, spoilt
from .verdict import Verdict
from .watch import Watch

STARTING_US = 10 * SECOND
WARMING = 0.3  # of coldness
FEWEST_SAMPLES = 8
PAUSE_US = SECOND // 2  # a longer gap ends a burst
OF_A_BURST = 0.8  # of the last burst's length, which the next is likely to reach


class Assessment(msgspec.Struct, gc=False):
    health: float | None  # 1 as the baseline, 0.5 at its margin; None with no baseline for this window
    keep_features: bool


class Channel(msgspec.Struct):
    end_us: int = 0  # of the latest window
    unbroken_s: float = 0.0  # signal that the filters have seen since a gap
    burst_us: int = 0  # the start of the current burst
    block_us: int = BLOCK_US  # the length of the current block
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
        self,
        window: Window,
        diagnosis: Diagnosis | None,
        settings: TypeSettings,
        notes: list[Note],
        rows: list[Row],
    ) -> Assessment:
        start_us, duration_s = window.start_us, window.duration_s
        if abs(start_us - self.end_us) > duration_s * SECOND / 4:
            self._after_gap(start_us)
        self.end_us = start_us + round(duration_s * SECOND)
        if self.standing or self.condition.state is None:
            self._begin(window, notes)
        block = self.block = self.block or Block(start_us, self.watch.tracing(place_of(window)))
        block.windows += 1
        if window.quality != "ok":
            block.spoilt[window.quality] = block.spoilt.get(window.quality, 0) + 1
        health = self._measure(window, block, duration_s)
        if diagnosis:
            if self.verdict.note(diagnosis):
                self.watch.baselines.forget_model()
                block.tally = {}
            count, confidence = block.tally.get(diagnosis.label, (0, 0.0))
            block.tally[diagnosis.label] = count + 1, confidence + (diagnosis.confidence or 0.0)
        if self.end_us - block.start_us >= self.block_us:
            self._close(block, window, settings, notes, rows)
        return Assessment(health, self.sampler.wants_features(start_us, health is not None and health < 0.5))

    def stop(self) -> None:
        self.standing, self.block, self.unbroken_s = True, None, 0.0
        self.watch.warmth.stood = True
        self.condition = msgspec.structs.replace(self.condition, state="stopped")

    def _after_gap(self, start_us: int) -> None:
        """If bursts are too short to fill a block, each makes one, so that it is judged as it arrives."""
        self.unbroken_s = 0.0
        if abs(start_us - self.end_us) > PAUSE_US:
            self.block_us = min(BLOCK_US, round(OF_A_BURST * (self.end_us - self.burst_us))) or BLOCK_US
            self.block, self.burst_us = None, start_us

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
        near = self.watch.place is not None and is_near(place, self.watch.place)
        health = accumulate(self.latest, block.sums, self.watch.expected, near)
        return None if math.isnan(health) else health

    def _close(
        self, block: Block, window: Window, settings: TypeSettings, notes: list[Note], rows: list[Row]
    ) -> None:
        """Judge a finished block: the sensor first, then drift, the limits and the model's votes."""
        self.block, self.block_us, watch = None, BLOCK_US, self.watch
        starting = self.started_us is not None and abs(window.start_us - self.started_us) < STARTING_US
        place = None if starting else block.place()
        watch.warmth.run(block.start_us, self.end_us)
        # To a model, an engine that is known to be cold looks faulty: it fires late and it rattles.
        coldness = watch.warmth.reading[0]
        warming = self.started_us is not None and coldness > WARMING
        trouble, claims, view = spoilt(block), [], self.condition

        # Vibration that grows until it clips is still the engine's doing.
        if place is not None and (not trouble or (trouble == "clipped" and watch.drift.suspicious)):
            values = block.values(with_model=not warming)
            point = watch.locate(place, block, values)
            shifts = values - watch.expected[0]
            if watch.stands_still(place, shifts):
                self.started_us, watch.warmth.stood = window.start_us, True
                return self._tell("stopped", view, window, notes)
            if loose := badly_mounted(shifts):
                trouble = trouble or loose
            else:
                claims += watch.add(point, values, block, window, settings, rows)
        if trouble or place is not None:
            claims += self.sensor.update(trouble, block.start_us)

        usable = not starting and trouble in (None, "clipped")
        claims += self.broadband.close_block(window, settings.limits, usable, rows)
        if usable and place is not None:
            if block.tally and (votes := self.verdict.add(block.tally, trusted=not trouble)):
                if not trouble:
                    drifted = bool(watch.drift.latch.level)
                    claims += self.verdict.claims(
                        votes, block.places[-1], coldness, warming, drifted, block.start_us
                    )
                view = self.verdict.view(votes)
            if not trouble and self.sampler.wants_waveform(window.start_us):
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
