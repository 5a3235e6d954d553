"""All that a channel has learned at one sample rate."""

import math

import msgspec
import numpy as np

from ...schemas.config.monitoring import AlertSettings
from ...schemas.packing import State
from ...schemas.signals import SECOND, Array
from ..conditions import Conditions
from .baseline import BY_SPEED, Baseline
from .comparison import is_louder, is_uneven
from .deviation import Deviation
from .margins import DOUBTS, SCALES, UNKNOWN_LOAD, new_baselines
from .measures.catalog import GROUPS, LEVEL, LEVELS, MOTION, OF_EVENNESS, OF_LEVELS, OF_PATTERN
from .measures.evenness import JUDGED, allow_for_slipping
from .measures.pattern import Pattern
from .measures.spectrum import SpectrumSum
from .sensor import is_only_noise
from .unknown_load import BY_FIRING, by_group

STANDING_DB, IDLING_DB = -12.0, -6.0  # against the running level
SHAKING_DB = 10.0  # 3 m/s². No standing engine shakes so much.
LOST_SPEED = 0.08  # the least doubt about a speed that no longer arrives, as a share of it
LESSON_US, SURE, YOUNG = 15 * SECOND, 0.1, 60  # between lessons, once the doubt is small and so many were had

SAME_SPEED = 0.02
LIKELY = 0.5  # the share of a new speed's doubt that is likely to be needed
STILL_LIKELY = 0.25  # once it is in question, or one quieter block would have the change learned
UNEVEN = "The cylinders' balance has changed with the speed: compare their exhaust temperatures"
LOUDER = "The level has risen more than is usual for this change of speed: listen to the engine"


class ChannelBaseline(State):
    rate_hz: float
    groups: list[Baseline] = msgspec.field(default_factory=new_baselines)  # one for each of GROUPS
    running_db: float | None = None  # the level that was last normal
    waveforms_us: list[int] = []  # of the window that was kept at each anchor
    questioned_rpm: float | None = None  # the latest new speed that was in question
    accepted_rpm: float | None = None  # one such, after which the engine was normal at another speed
    slipping: Array = msgspec.field(default_factory=lambda: np.zeros(JUDGED))  # in the last block

    @property
    def levels(self) -> Baseline:
        return self.groups[OF_LEVELS]

    def runs_at(self, level_db: float) -> bool:
        """Whether the engine runs at this level, whatever its speed signal says."""
        return level_db > (SHAKING_DB if self.running_db is None else self.running_db + STANDING_DB)

    def is_standing(self, values: Array) -> bool:
        """Whether a block that has no speed is that of a standing engine."""
        return is_only_noise(values) if self.running_db is None else not self.runs_at(values[LEVEL])

    def may_idle_at(self, level_db: float) -> bool:
        return self.running_db is not None and level_db < self.running_db + IDLING_DB

    def admit_load(self, at: Conditions, *, alerting: bool) -> Conditions:
        """A load that begins to arrive replaces the guessed one, once no alert needs its baselines."""
        if at.load is None or self.levels.load is not None:
            return at
        if alerting:
            return msgspec.structs.replace(at, load=None)
        for group in BY_FIRING if self.groups[OF_EVENNESS].count else ():
            self.groups[group] = new_baselines()[group]
        return at

    def complete(self, at: Conditions) -> tuple[Conditions, str | None, float]:
        """Fill in a speed or load that has stopped arriving. Also give its name, and the doubt that adds."""
        last = self.levels.last
        if last and at.load is None and last.load is not None:
            at, lost, doubt = msgspec.structs.replace(at, load=last.load), "load", UNKNOWN_LOAD
        else:
            lost, doubt = None, 0.0
        if last and at.rpm is None and last.rpm is not None:
            speeds = max(LOST_SPEED, float(np.ptp(self.levels.anchors[:, 0])) / 2)
            return msgspec.structs.replace(at, rpm=last.rpm), "speed", math.hypot(doubt, BY_SPEED * speeds)
        return at, lost, doubt

    def template(self, at: Conditions) -> Pattern | None:
        """The pattern to turn a block's cycles to. With the drift in it, it would slowly turn too."""
        baseline = self.groups[OF_PATTERN]
        return baseline.expect(at).normal.astype(np.float32) if baseline.count else None

    def level_and_margin(self, at: Conditions, settings: AlertSettings) -> tuple[float, float] | None:
        if not self.levels.count:
            return None
        normal, doubt, _ = self.levels.expect(at)
        doubt_db = DOUBTS * SCALES[LEVEL] * math.hypot(doubt, UNKNOWN_LOAD * (at.load is None))
        margin = math.hypot(settings.level_db, DOUBTS * self.levels.scatter[LEVEL], doubt_db)
        return float(normal[LEVEL]), margin / settings.sensitivity

    def has_just_learned(self, at: Conditions, block: Deviation) -> bool:
        """A steady stream teaches little from block to block, and each lesson must be written to disk."""
        last, doubt = self.levels.last, block.own_doubts[0]
        return (
            bool(last)
            and abs(at.time_us - last.time_us) < LESSON_US
            and doubt < SURE
            and self.levels.count > YOUNG
        )

    def question(self, at: Conditions, block: Deviation, settings: AlertSettings) -> str | None:
        """What has changed by more than a new speed is likely to explain, in words for the user."""
        if _is_near(at.rpm, self.accepted_rpm):
            return None
        places = by_group(at, block.values)
        share = STILL_LIKELY if _is_near(at.rpm, self.questioned_rpm) else LIKELY
        for group, has_changed, words in (OF_EVENNESS, is_uneven, UNEVEN), (OF_LEVELS, is_louder, LOUDER):
            doubt = block.own_doubts[group]
            if from_speed := self.groups[group].doubt_from_speed(places[group], doubt):
                likely = max(share * doubt, math.sqrt(doubt**2 - from_speed**2))
                if has_changed(block, likely, settings):
                    return words
        return None

    def allow_for_neighbours(self, spectrum: SpectrumSum) -> None:
        """Another machine may start at any time, so this can't wait for a block that is normal."""
        scatter = self.groups[OF_EVENNESS].scatter
        allow_for_slipping(spectrum.harmonics, spectrum.steps[2], spectrum.cycles, self.slipping, scatter)

    def learn_scatter(self, block: Deviation) -> None:
        for baseline, group, doubt in zip(self.groups, GROUPS, block.own_doubts, strict=True):
            baseline.learn_scatter(block.errors[group], doubt)

    def learn(self, at: Conditions, values: Array, *, jump: bool = False) -> None:
        for baseline, group, place in zip(self.groups, GROUPS, by_group(at, values), strict=True):
            if not np.isnan(values[group]).all():
                baseline.learn(place, values[group], jump=jump)
        for baseline, group in zip(self.groups, (LEVELS, MOTION), strict=False):
            baseline.bound_warm_up(SCALES[group])
        self.running_db = float(values[LEVEL])
        if self.questioned_rpm and not _is_near(at.rpm, self.questioned_rpm):
            self.accepted_rpm, self.questioned_rpm = self.questioned_rpm, None

    def waveform_us(self, at: Conditions) -> int | None:
        """The start of the kept window whose speed and load were nearest to these."""
        return (
            self.waveforms_us[min(self.levels.nearest_anchor(at), len(self.waveforms_us) - 1)]
            if self.waveforms_us
            else None
        )


def _is_near(rpm: float | None, other: float | None) -> bool:
    return bool(rpm and other and math.isclose(rpm, other, rel_tol=SAME_SPEED))
